"""Whatever records on the program's behalf. A process has one set, for its active recording."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack

from tickline._capture.settings import Settings


class Hooks:
    """Each source is imported only when it is wanted."""

    current: Hooks | None = None

    def __init__(self, run: int) -> None:
        self.run = run
        self.undo = ExitStack()
        self._installed = False
        self._stop_calls: Callable[[], None] | None = None
        Hooks.current = self

    def install(self, settings: Settings) -> None:
        """Does nothing for a forked child, which has its parent's."""
        if self._installed:
            return
        self._installed = True
        if settings.executors:
            from tickline._capture.executors import watch_executors

            watch_executors(self.undo)
        # Last in and first out, so that setting up the others is not traced.
        if settings.calls != "none":
            from tickline._capture.calls import trace_calls

            self._stop_calls = trace_calls(everywhere=settings.calls == "all")

    def remove(self) -> None:
        if Hooks.current is self:
            Hooks.current = None
        stop_calls, self._stop_calls = self._stop_calls, None
        try:
            if stop_calls:
                stop_calls()
        finally:
            self.undo.close()
