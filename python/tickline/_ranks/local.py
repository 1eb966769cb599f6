"""Runs ranks in processes on this machine."""

from __future__ import annotations

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import cast

from tickline._ranks.questions import Question
from tickline._ranks.worker import Failure, Outcome, analyse_rank

# A fork takes milliseconds and, unlike a spawn, never runs the user's script again.
_CONTEXT = multiprocessing.get_context("fork")


def run_locally(files: Sequence[str], question: Question, workers: int | None) -> Iterator[Outcome]:
    """Yields outcomes as they come.

    Each rank gets a process of its own, so memory cannot build up from rank to rank, and a rank
    that is killed for its size takes no other with it.
    """
    if multiprocessing.current_process().daemon:
        # Such a process, a pool's worker for one, may not have children.
        yield from (analyse_rank(file, question) for file in files)
        return
    waiting = deque(files)
    running: dict[Connection, tuple[str, BaseProcess]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < (workers or len(os.sched_getaffinity(0))):
                file = waiting.popleft()
                receiver, process = _start(file, question)
                running[receiver] = file, process
            for ready in cast("list[Connection]", wait(running)):
                yield _collect(ready, *running.pop(ready))
    finally:
        for receiver, (_, process) in running.items():
            process.kill()
            process.join()
            receiver.close()


def _start(file: str, question: Question) -> tuple[Connection, BaseProcess]:
    receiver, sender = _CONTEXT.Pipe(duplex=False)
    with sender:
        process = _CONTEXT.Process(target=_serve, args=(file, question, sender), daemon=True)
        process.start()
    return receiver, process


def _serve(file: str, question: Question, sender: Connection) -> None:
    # Ctrl-C is the parent's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sender.send(analyse_rank(file, question))


def _collect(receiver: Connection, file: str, process: BaseProcess) -> Outcome:
    outcome: Outcome | None = None
    with receiver, suppress(EOFError, OSError):
        outcome = cast("Outcome", receiver.recv())
    process.join()
    if outcome is not None:
        return outcome
    if process.exitcode == -signal.SIGKILL:
        return Failure.of(file, "its worker was killed, perhaps for memory; try fewer workers")
    return Failure.of(file, f"its worker ended with status {process.exitcode}")
