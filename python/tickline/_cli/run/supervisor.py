"""Runs the program in a child process, and makes the pair look like one process to the shell.

Signals are passed on to the program, and its stops and its exit status are mirrored.
"""

from __future__ import annotations

import os
import resource
import select
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from tickline._cli.run.capture_folder import CaptureFolder
from tickline._cli.signals import die_by

_CATCHABLE = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_STOPS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}

# The supervisor sends the helper one byte: either a signal's number, or one of these states of the
# program and its report.
_ENDED, _REPORTED, _STOPPED, _CONTINUED = 0, 253, 254, 255


class Supervisor:
    """Starts the program when it is made. From then on, this process blocks all signals."""

    def __init__(self, program: Callable[[], NoReturn], folder: CaptureFolder) -> None:
        self.blocked_at_start = signal.pthread_sigmask(signal.SIG_BLOCK, _CATCHABLE)
        self.was_terminated = False  # whether this process has been sent SIGTERM
        on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self.pid = os.fork()
        if self.pid == 0:
            signal.signal(signal.SIGCHLD, on_child)
            signal.pthread_sigmask(signal.SIG_SETMASK, self.blocked_at_start)
            program()
        _close_inherited_files()
        self._helper = _Helper(self.pid, folder)

    def wait(self) -> int:
        """Passes signals on until the program has ended, and gives its wait status."""
        while True:
            changed, status = os.waitpid(self.pid, os.WNOHANG | os.WUNTRACED)
            if not changed:
                self._reap_samplers()
                self._pass_on(signal.sigwaitinfo(_CATCHABLE))
            elif os.WIFSTOPPED(status):
                self._stop_too(os.WSTOPSIG(status))
            else:
                self._helper.ask(_ENDED)
                self.was_terminated |= signal.SIGTERM in signal.sigpending()
                return status

    def finish(self) -> None:
        """Call once the capture folder has been removed, or the user has been told of it."""
        self._helper.ask(_REPORTED)
        self._helper.dismiss()
        self._reap_samplers()

    def _reap_samplers(self) -> None:
        """The program makes each sampler that it starts a child of this process."""
        with suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if ended.si_pid in (self.pid, self._helper.pid):
                    return
                os.waitpid(ended.si_pid, 0)

    def _pass_on(self, sent: signal.struct_siginfo) -> None:
        number, is_from_kernel = sent.si_signo, sent.si_code > 0
        self.was_terminated |= number == signal.SIGTERM
        if sent.si_pid == self._helper.pid or (number == signal.SIGCHLD and is_from_kernel):
            return
        with suppress(OSError):
            if self._helper.ask(number):
                # The signal was sent to our group. If the program has made a group of its own, it
                # did not get the signal, though under plain `python` the two groups would have been
                # one.
                if not is_from_kernel and os.getpgid(self.pid) != os.getpgrp() == os.getpid():
                    os.kill(self.pid, number)
            elif sent.si_pid == self.pid:
                os.kill(os.getppid(), number)  # it is meant for whoever started the program
            else:
                os.kill(self.pid, number)

    def _stop_too(self, number: int) -> None:
        """Stop this process with the signal that stopped the program, so that the shell notices."""
        # Whatever is pending is passed on first, since this may be stopped for long.
        while sent := signal.sigtimedwait(_CATCHABLE - {signal.SIGCONT}, 0):
            self._pass_on(sent)
        if signal.SIGCONT in signal.sigpending():
            return
        self._helper.ask(_STOPPED)
        signal.raise_signal(number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        signal.pthread_sigmask(signal.SIG_BLOCK, [number])
        self._helper.ask(_CONTINUED)


def exit_like(status: int) -> int:
    """The program's exit status or, if a signal killed it, death by that same signal."""
    if not os.WIFSIGNALED(status):
        return os.WEXITSTATUS(status)
    number = os.WTERMSIG(status)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # leave the program's core dump alone
    die_by(number)
    return 128 + number


def _close_inherited_files() -> None:
    """Close our copies of the program's files, so that a pipe ends when the program closes it.

    Only stderr is kept, for the report.
    """
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    nowhere = os.open(os.devnull, os.O_RDWR)
    for number in (0, 1) if sys.stderr else (0, 1, 2):
        os.dup2(nowhere, number)


class _Helper:
    """A third, idle process in the same process group, which has three jobs.

    If a signal reached it too, that was sent to the whole group, as Ctrl-C is. The program then has
    the signal already, and the supervisor must not pass it on. It also wakes the supervisor if
    someone continues the program alone, and it stands in if the supervisor is killed: while the
    program runs, it ends that and cleans up, and during the report it says where the recording is.
    """

    def __init__(self, program: int, folder: CaptureFolder) -> None:
        questions, self._ask = os.pipe()
        self._answers, answer = os.pipe()
        supervisor = os.getpid()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.close(self._ask)
                last = self._serve(questions, answer, program, supervisor)
                if last == _ENDED:
                    folder.keep(unsaved=None)
                elif last != _REPORTED:
                    with suppress(OSError):
                        os.kill(program, signal.SIGKILL)
                    folder.discard()
            finally:
                os._exit(0)
        os.close(questions)
        os.close(answer)

    def ask(self, number: int) -> bool:
        """Send a signal's number or a state. Returns whether the helper has that signal pending."""
        with suppress(OSError):
            os.write(self._ask, bytes([number]))
            return os.read(self._answers, 1) == b"\1"
        return False

    def dismiss(self) -> None:
        os.close(self._ask)
        os.close(self._answers)
        os.waitpid(self.pid, 0)

    @staticmethod
    def _serve(questions: int, answer: int, program: int, supervisor: int) -> int | None:
        """Answers until the supervisor has gone, and returns the last thing that it was sent."""
        number = None
        while question := os.read(questions, 1):
            number = question[0]
            # A signal to a group reaches its members one after another.
            pending = number in _CATCHABLE and signal.sigtimedwait([number], 0.01) is not None
            # SIGCONT has cleared the supervisor's pending stop signals, so clear ours too.
            while number == _CONTINUED and signal.sigtimedwait(_STOPS, 0):
                pass
            with suppress(OSError):
                os.write(answer, bytes([pending]))
            while number == _STOPPED and not select.select([questions], [], [], 0.1)[0]:
                if not _is_stopped(program):
                    with suppress(OSError):
                        os.kill(supervisor, signal.SIGCONT)
        return number


def _is_stopped(pid: int) -> bool:
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()[0] in b"Tt"
    return False
