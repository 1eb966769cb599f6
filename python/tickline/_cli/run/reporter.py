"""Makes the report of `run` or `attach` in a child process.

However that child fails, even if the kernel kills it for its memory, this process is left to say
so and to keep the recording.
"""

from __future__ import annotations

import argparse
import gc
import os
import select
import signal
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple, TextIO

from tickline._cli.run.capture_folder import CaptureFolder, say
from tickline._io.output import remove_partial_file
from tickline._model.errors import TicklineError
from tickline._record.guard import describe
from tickline._text.cells import printable

_INTERRUPTS = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
_HAS_BEGUN = b"."


class Reporter:
    """`blocked` are the signals that were blocked when the command started."""

    def __init__(
        self,
        arguments: argparse.Namespace,
        output: str | None,
        stream: TextIO | None,
        blocked: Collection[int] = (),
    ) -> None:
        self._interrupts = {
            number
            for number in _INTERRUPTS
            if number not in blocked and signal.getsignal(number) is not signal.SIG_IGN
        }
        self._arguments, self._output, self._stream = arguments, output, stream
        self._waiting: _Child | None = None
        self._ended_ns = 0
        self.is_saved = not output

    def prepare(self, folder: CaptureFolder, pid: int) -> None:
        """Have NumPy load on another core while the program's interpreter starts.

        All signals must be blocked.
        """
        with suppress(OSError):
            if len(os.sched_getaffinity(0)) > 1:
                self._waiting = self._start_child(folder, pid)

    def note_end(self) -> None:
        """Call as soon as the recording ends. From then on, an interrupt ends only the report."""
        signal.pthread_sigmask(signal.SIG_BLOCK, {*_INTERRUPTS, signal.SIGCHLD})
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._ended_ns = time.monotonic_ns()

    def report(self, folder: CaptureFolder, pid: int) -> bool:
        """Returns whether the report is whole. Only then is a temporary folder removed."""
        earlier = _version_of(self._output)
        try:
            problem = self._in_child(folder, pid)
        except OSError as error:
            problem = f"cannot start a process for the report: {error.strerror}"
        self.is_saved |= not problem or _version_of(self._output) != earlier
        if problem:
            folder.keep(unsaved=None if self.is_saved else self._output)
            say(f"tickline: {printable(problem)}")
        else:
            folder.discard()
        return not problem

    def _in_child(self, folder: CaptureFolder, pid: int) -> str:
        """Returns what went wrong, if anything did."""
        _forget_interrupts()
        child = self._waiting
        if child is None or not child.begin(
            self._ended_ns
        ):  # something may have ended it meanwhile
            child = self._start_child(folder, pid)
            child.begin(self._ended_ns)
        while (ended := os.waitpid(child.pid, os.WNOHANG))[0] == 0:
            if (number := signal.sigwait({*self._interrupts, signal.SIGCHLD})) != signal.SIGCHLD:
                os.kill(child.pid, number)
        with open(child.answers, "rb") as pipe:
            problem = pipe.read().decode(errors="replace")
        if self._output:
            remove_partial_file(self._output, child.pid)
        return problem or _cause_of_death(os.waitstatus_to_exitcode(ended[1]))

    def _start_child(self, folder: CaptureFolder, pid: int) -> _Child:
        (orders, order), (answers, answer) = os.pipe(), os.pipe()
        if (child := os.fork()) == 0:
            try:
                os.close(order)
                self._be_child(folder, pid, orders, answer)
                os._exit(0)
            finally:
                os._exit(1)
        os.close(orders)
        os.close(answer)
        return _Child(child, order, answers)

    def _be_child(self, folder: CaptureFolder, pid: int, orders: int, answer: int) -> None:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        gc.disable()  # loading modules makes many objects, and no garbage
        with suppress(Exception):  # which the report meets again, and tells of
            import_module("numpy")
        if not (ended_ns := os.read(orders, select.PIPE_BUF)):
            return
        _forget_interrupts()
        os.write(answer, _HAS_BEGUN)
        # An interrupt ends this at once, even in the middle of a long native call.
        for number in self._interrupts:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, self._interrupts)

        def show() -> None:
            from tickline._cli.run.report import Report

            gc.freeze()
            gc.enable()
            given = self._arguments
            report = Report(
                self._stream, given.calls, given.max_overhead, given.tables, given.capture_dir
            )
            report.show(folder.path, pid, int(ended_ns), self._output)

        os.write(answer, _problem_in(show).encode(errors="backslashreplace")[: select.PIPE_BUF])


class _Child(NamedTuple):
    pid: int
    order: int  # the ends of two pipes
    answers: int

    def begin(self, ended_ns: int) -> bool:
        """Returns False if it has died."""
        with suppress(BrokenPipeError):
            os.write(self.order, b"%d" % ended_ns)
        return os.read(self.answers, len(_HAS_BEGUN)) == _HAS_BEGUN


def _forget_interrupts() -> None:
    """The signal that ended the recording must not end the report too. A later one still does."""
    while signal.sigtimedwait(_INTERRUPTS, 0):
        pass


def _problem_in(work: Callable[[], None]) -> str:
    try:
        work()
    except TicklineError as error:
        return str(error)
    except MemoryError:
        return "the report ran out of memory; allow more when you read the recording"
    except Exception as error:
        return f"cannot report on this run: {describe(error)}"
    return ""


def _cause_of_death(code: int) -> str:
    if code >= 0:
        return f"the process that made the report ended with status {code}" if code else ""
    if code == -signal.SIGKILL:
        return "the report was killed, perhaps for lack of memory"
    return f"the report was ended by a signal ({signal.strsignal(-code)})"


def _version_of(path: str | None) -> tuple[int, int] | None:
    """Identifies the file at `path`. An export is renamed into place, so a change means success."""
    with suppress(OSError):
        if path and os.path.isfile(path):
            return (status := os.stat(path)).st_ino, status.st_mtime_ns
    return None
