"""Runs ranks in processes on this machine."""

from __future__ import annotations

import gc
import multiprocessing
import os
import resource
import signal
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import cast

from tickline._analysis.base import Analysis
from tickline._model.stored import StoredTrace
from tickline._ranks.worker import Failure, Outcome, analyse_rank

# A fork takes milliseconds and, unlike a spawn, never runs the user's script again.
_CONTEXT = multiprocessing.get_context("fork")

# A worker grows by about 10 MB over any number of the small ranks of benchmarks/bulk.py, mostly by
# touching NumPy's code. A rank that needs much more than that takes far longer than a fork does.
_MOST_GROWTH_KIB = 24 << 10


def run_locally(
    traces: Sequence[StoredTrace], analysis: Analysis, workers: int | None
) -> Iterator[Outcome]:
    """Yields outcomes as they come.

    A worker is given one rank at a time, so a rank that is killed for its size takes no other with
    it. A worker that has grown is replaced, so memory cannot build up from rank to rank.
    """
    if multiprocessing.current_process().daemon:
        # A daemonic process, such as a pool's worker, is not allowed to have children.
        yield from (analyse_rank(stored, analysis) for stored in traces)
        return
    most = workers or len(os.sched_getaffinity(0))
    waiting = deque(range(len(traces)))
    running: dict[Connection, _Worker] = {}
    try:
        while waiting or running:
            while waiting and len(running) < most:
                worker = _Worker(traces, analysis, others=running)
                running[worker.connection] = worker
                worker.give(waiting.popleft())
            for ready in cast("list[Connection]", wait(running)):
                outcome, can_go_on = running[ready].collect()
                if can_go_on and waiting:
                    running[ready].give(waiting.popleft())
                else:
                    running.pop(ready).end()
                yield outcome
    finally:
        for worker in running.values():
            worker.end()


class _Worker:
    def __init__(
        self, traces: Sequence[StoredTrace], analysis: Analysis, others: Iterable[Connection]
    ) -> None:
        self._traces = traces
        self._file = ""
        self.connection, theirs = _CONTEXT.Pipe()
        with theirs:
            arguments = traces, analysis, theirs, [self.connection, *others]
            self._process = _CONTEXT.Process(target=_serve, args=arguments, daemon=True)
            self._process.start()

    def give(self, index: int) -> None:
        self._file = self._traces[index].path
        with suppress(OSError):  # `collect` reports a worker that has died
            self.connection.send(index)

    def collect(self) -> tuple[Outcome, bool]:
        """The outcome of the rank that it was given, and whether it can be given another."""
        with suppress(EOFError, OSError):
            return cast("tuple[Outcome, bool]", self.connection.recv())
        self._process.join()
        cause = f"its worker ended with status {self._process.exitcode}"
        if self._process.exitcode == -signal.SIGKILL:
            cause = "its worker was killed, perhaps for memory; try fewer workers"
        return Failure.of(self._file, cause), False

    def end(self) -> None:
        self._process.kill()
        self._process.join()
        self.connection.close()


def _serve(
    traces: Sequence[StoredTrace],
    analysis: Analysis,
    connection: Connection,
    parents_ends: Iterable[Connection],
) -> None:
    # The parent handles Ctrl-C, and kills its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # With these open, a worker whose parent was killed would wait for another rank for ever.
    for end in parents_ends:
        end.close()
    # A collection that visited the parent's objects would copy all their pages.
    gc.freeze()
    limit = _peak_kib() + _MOST_GROWTH_KIB
    with suppress(EOFError, ConnectionError):
        while True:
            outcome = analyse_rank(traces[connection.recv()], analysis)
            connection.send((outcome, _peak_kib() <= limit))


def _peak_kib() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
