"""Runs ranks on a Dask cluster, whose workers must have tickline and see the same files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from tickline._analysis.base import Analysis
from tickline._io.opening import open_path
from tickline._model.errors import ClusterError, MissingExtraError
from tickline._ranks.worker import Failure, Outcome, analyse_rank

_CONNECT_SECONDS = 10


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client that is closed afterwards. The cluster is left running."""
    distributed = _import_distributed()
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise ClusterError(
            f"cannot reach a Dask scheduler at {address!r} ({error}); check the address, "
            "or leave it out to use local processes"
        ) from error
    with client:
        yield client


def run_on_cluster(files: Sequence[str], analysis: Analysis, client: Any) -> Iterator[Outcome]:
    """Yields outcomes as they come."""
    distributed = _import_distributed()
    if not isinstance(client, distributed.Client):
        raise TypeError(f"client must be a distributed.Client, not {type(client).__name__}")
    # Turn off Dask's cache of results, since a file may have changed under the same name.
    paths = list(map(os.path.abspath, files))
    futures = client.map(_analyse_path, paths, analysis=analysis, pure=False)
    file_of = {future.key: file for future, file in zip(futures, files, strict=True)}
    try:
        for future in distributed.as_completed(futures, loop=client.loop):
            yield _outcome(future, file_of[future.key])
    finally:
        client.cancel(futures)


def _analyse_path(path: str, analysis: Analysis) -> Outcome:
    """This runs on a worker, which has to open the rank for itself."""
    stored = next(each for each in open_path(path).traces if each.path == path)
    return analyse_rank(stored, analysis)


def _outcome(future: Any, file: str) -> Outcome:
    try:
        outcome: Outcome = future.result()
    except Exception as error:
        return Failure.of(file, f"its Dask task failed with {error!r}")
    return outcome._replace(file=file)


def _import_distributed() -> ModuleType:
    try:
        import distributed
    except ImportError as error:
        raise MissingExtraError("a Dask cluster", "dask") from error
    module: ModuleType = distributed
    return module
