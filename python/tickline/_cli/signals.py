"""How a command ends when a signal tells it to."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

_REQUESTS_TO_END = signal.SIGTERM, signal.SIGHUP


class Terminated(SystemExit):
    """It is a SystemExit so that a forked worker, which inherits the handler, ends quietly."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.number = number


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into Terminated, so that temporary files are removed on the way out.

    The process then dies by that signal, as it would have at once.
    """
    handled = []
    with suppress(ValueError):  # only the main thread can handle signals
        for number in _REQUESTS_TO_END:
            if signal.getsignal(number) is signal.SIG_DFL:  # nohup ignores SIGHUP
                signal.signal(number, _raise_terminated)
                handled.append(number)
    try:
        yield
    except Terminated as request:
        die_by(request.number)
        raise
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)


def die_by(number: int) -> None:
    """Returns if the signal does not end this process, as when that is a container's first."""
    with suppress(OSError):
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])


def _raise_terminated(number: int, frame: object) -> NoReturn:
    raise Terminated(number)
