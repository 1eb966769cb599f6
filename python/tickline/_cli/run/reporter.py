"""Makes the report of `run` or `attach` in a child process.

However that child fails, even if the kernel kills it for its memory, this process is left to say
so and to keep the recording.
"""

from __future__ import annotations

import argparse
import os
import select
import signal
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NoReturn, TextIO

from tickline._cli.run.capture_folder import CaptureFolder, say
from tickline._io.output import remove_partial_file
from tickline._model.errors import TicklineError
from tickline._record.guard import describe
from tickline._text.cells import printable

_INTERRUPTS = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}


class Reporter:
    """Create one as soon as the recording ends. From then on, an interrupt ends only the report.

    `blocked` are the signals that were blocked when the command started.
    """

    def __init__(
        self, arguments: argparse.Namespace, output: str | None, blocked: Collection[int] = ()
    ) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, {*_INTERRUPTS, signal.SIGCHLD})
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._interrupts = {
            number
            for number in _INTERRUPTS
            if number not in blocked and signal.getsignal(number) is not signal.SIG_IGN
        }
        self._arguments = arguments
        self._output = output
        self._ended_ns = time.monotonic_ns()
        self.is_saved = not output

    def report(self, folder: CaptureFolder, pid: int, stream: TextIO | None) -> bool:
        """Returns whether the report is whole. Only then is a temporary folder removed."""

        def show() -> None:
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
            from tickline._cli.run.report import Report

            report = Report(stream, self._arguments.calls, self._arguments.max_overhead)
            report.show(folder.path, pid, self._ended_ns, self._output)

        earlier = _version_of(self._output)
        try:
            problem = self._in_child(show)
        except OSError as error:
            problem = f"cannot start a process for the report: {error.strerror}"
        self.is_saved |= not problem or _version_of(self._output) != earlier
        if problem:
            folder.keep(unsaved=None if self.is_saved else self._output)
            say(f"tickline: {printable(problem)}")
        else:
            folder.discard()
        return not problem

    def _in_child(self, work: Callable[[], None]) -> str:
        """Returns what went wrong, if anything did."""
        # The signal that ended the recording must not end the report too. A later one still does.
        while signal.sigtimedwait(_INTERRUPTS, 0):
            pass
        receive, send = os.pipe()
        if (child := os.fork()) == 0:
            self._be_child(work, send)
        os.close(send)
        while (ended := os.waitpid(child, os.WNOHANG))[0] == 0:
            if (number := signal.sigwait({*self._interrupts, signal.SIGCHLD})) != signal.SIGCHLD:
                os.kill(child, number)
        with open(receive, "rb") as pipe:
            problem = pipe.read().decode(errors="replace")
        if self._output:
            remove_partial_file(self._output, child)
        return problem or _cause_of_death(os.waitstatus_to_exitcode(ended[1]))

    def _be_child(self, work: Callable[[], None], problems: int) -> NoReturn:
        try:
            # An interrupt ends this at once, even in the middle of a long native call.
            for number in self._interrupts:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, self._interrupts)
            problem = _problem_in(work).encode(errors="backslashreplace")
            os.write(problems, problem[: select.PIPE_BUF])
            os._exit(0)
        finally:
            os._exit(1)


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
