"""Runs ranks on a Dask cluster, whose workers must have tickline and see the same files."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from types import ModuleType
from typing import Any

from tickline._analysis.base import Analysis
from tickline._io.opening import open_path
from tickline._model.errors import ClusterError, MissingExtraError
from tickline._model.stored import StoredTrace
from tickline._ranks.worker import Failure, Outcome, analyse_rank

_CONNECT_SECONDS = 10
# A worker that was killed takes some seconds to be started again.
_SECONDS_WITHOUT_WORKERS = 15
_SECONDS_BETWEEN_CHECKS = 0.5
_USE_LOCAL = "or leave the cluster out to use local processes"
_CLOSED = (
    "the Dask cluster has closed, stopped answering or cancelled the work; "
    f"start it again, {_USE_LOCAL}"
)


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client that is closed afterwards. The cluster is left running."""
    distributed = _import_distributed()
    with _without_dasks_log():
        try:
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise ClusterError(
                f"cannot reach a Dask scheduler at {address!r} ({error}); check the address, "
                "or leave it out to use local processes"
            ) from error
        try:
            yield client
        finally:
            with suppress(OSError):  # the scheduler may no longer answer
                client.close(timeout=_CONNECT_SECONDS)


@contextmanager
def _without_dasks_log() -> Iterator[None]:
    """Dask logs tracebacks when it loses its scheduler, which our own error already reports."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(before)


def run_on_cluster(
    traces: Sequence[StoredTrace], analysis: Analysis, client: Any
) -> Iterator[Outcome]:
    """Yields outcomes as they come. Raises ClusterError if the cluster cannot give them all."""
    distributed = _import_distributed()
    if not isinstance(client, distributed.Client):
        raise TypeError(f"client must be a distributed.Client, not {type(client).__name__}")
    if client.status != "running":
        raise ClusterError(_CLOSED)
    # Turn off Dask's cache of results, since a file may have changed under the same name.
    files = [stored.path for stored in traces]
    paths = list(map(os.path.abspath, files))
    graphs = [stored.graphs and os.path.abspath(stored.graphs) for stored in traces]
    futures = client.map(_analyse_path, paths, graphs, analysis=analysis, pure=False)
    file_of = {future.key: file for future, file in zip(futures, files, strict=True)}
    outcomes: SimpleQueue[Outcome | None] = SimpleQueue()

    def collect() -> None:
        try:
            for future in distributed.as_completed(futures, loop=client.loop):
                outcomes.put(_outcome(future, file_of[future.key]))
        except Exception:
            outcomes.put(None)

    # Dask waits for ever for a task, or for a result whose worker has gone, so that wait is left to
    # another thread while this one watches the cluster.
    threading.Thread(target=collect, name="tickline Dask results", daemon=True).start()
    try:
        for _ in futures:
            yield _next_outcome(outcomes, client)
    finally:
        # This cancels what has not run. Unlike `cancel`, it does not wait for the scheduler.
        for future in futures:
            with suppress(RuntimeError):  # the client's loop may have closed
                future.release()


def _next_outcome(outcomes: SimpleQueue[Outcome | None], client: Any) -> Outcome:
    deadline = time.monotonic() + _SECONDS_WITHOUT_WORKERS
    while True:
        with suppress(Empty):
            if (outcome := outcomes.get(timeout=_SECONDS_BETWEEN_CHECKS)) is None:
                raise ClusterError(_CLOSED)
            return outcome
        if client.status != "running":
            raise ClusterError(_CLOSED)
        try:
            workers = client.nthreads(callback_timeout=_CONNECT_SECONDS)
        except Exception as error:
            if time.monotonic() > deadline:
                raise ClusterError(_CLOSED) from error
            continue
        if workers:
            deadline = time.monotonic() + _SECONDS_WITHOUT_WORKERS
        elif time.monotonic() > deadline:
            raise ClusterError(
                f"the Dask cluster has had no workers for {_SECONDS_WITHOUT_WORKERS} s; "
                f"start some and wait until they have joined, {_USE_LOCAL}"
            )


def _analyse_path(path: str, graphs: str | None, analysis: Analysis) -> Outcome:
    """This runs on a worker, which has to open the rank for itself."""
    stored = next(each for each in open_path(path).with_graphs(graphs).traces if each.path == path)
    return analyse_rank(stored, analysis)


def _outcome(future: Any, file: str) -> Outcome | None:
    """None if the cluster, and not this file, is at fault."""
    try:
        outcome: Outcome = future.result()
    except Exception as error:
        is_own = future.status == "error"
        return Failure.of(file, f"its Dask task failed with {error!r}") if is_own else None
    return outcome._replace(file=file)


def _import_distributed() -> ModuleType:
    try:
        import distributed
    except ImportError as error:
        raise MissingExtraError("a Dask cluster", "dask") from error
    module: ModuleType = distributed
    return module
