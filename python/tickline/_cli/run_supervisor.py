"""Runs the program in a child process, standing in for it towards signals and the shell."""

from __future__ import annotations

import os
import resource
import shutil
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

_PASSED_ON = frozenset(
    {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
)
_WATCHED = _PASSED_ON | {signal.SIGCHLD}
_PROGRAM_ENDED = 0


@contextmanager
def supervise(program: Callable[[], NoReturn], temporary: str | None) -> Iterator[tuple[int, int]]:
    """Gives the program's pid and wait status once it has ended, then removes `temporary`."""
    sys.stdout.flush()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if (pid := os.fork()) == 0:
        signal.signal(signal.SIGCHLD, on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        program()

    witness = _Witness(pid, temporary)
    try:
        while (ended := os.waitpid(pid, os.WNOHANG))[0] == 0:
            number = signal.sigwait(_WATCHED)
            if number in _PASSED_ON and not witness.also_got(number):
                os.kill(pid, number)
        witness.also_got(_PROGRAM_ENDED)
        # Whatever ended the program must not cut off the report. A later Ctrl-C still can.
        while signal.sigtimedwait(_WATCHED, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield ended
    finally:
        witness.dismiss()


def exit_like(status: int) -> int:
    """The program's exit status or, if a signal killed it, death by that same signal."""
    if not os.WIFSIGNALED(status):
        return os.WEXITSTATUS(status)
    number = os.WTERMSIG(status)
    sys.stderr.flush()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # leave the program's core dump alone
    with suppress(OSError):
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    return 128 + number


class _Witness:
    """A third, idle process in the same process group.

    A signal that reached it was sent to the whole group, as Ctrl-C is, so the program has it too
    and must not get it twice. It also cleans up, even if the supervisor is killed.
    """

    def __init__(self, program: int, temporary: str | None) -> None:
        questions, self._ask = os.pipe()
        self._answers, answer = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            try:
                os.close(self._ask)
                self._serve(questions, answer, program)
            finally:
                if temporary:
                    shutil.rmtree(temporary, ignore_errors=True)
                os._exit(0)
        os.close(questions)
        os.close(answer)

    def also_got(self, number: int) -> bool:
        with suppress(OSError):
            os.write(self._ask, bytes([number]))
            return os.read(self._answers, 1) == b"\1"
        return False

    def dismiss(self) -> None:
        os.close(self._ask)
        os.close(self._answers)
        os.waitpid(self._pid, 0)

    @staticmethod
    def _serve(questions: int, answer: int, program: int) -> None:
        running = True
        while question := os.read(questions, 1):
            running = question[0] != _PROGRAM_ENDED
            # A signal to a group reaches its members one after another.
            pending = running and signal.sigtimedwait(list(question), 0.01) is not None
            os.write(answer, bytes([pending]))
        if running:
            os.kill(program, signal.SIGKILL)
