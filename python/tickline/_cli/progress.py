"""A progress bar that appears only on a terminal, and only once the wait is long."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from tickline._text.cells import printable

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


class ProgressBar:
    def __init__(self) -> None:
        self._enabled = sys.stderr.isatty()
        self._next_draw = time.monotonic() + PATIENCE_SECONDS
        self._display: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._display:
            self._display.stop()

    def for_file(self, path: str) -> Callable[[int], None]:
        """Takes the number of bytes read."""
        size = 0  # unknown, as for a pipe
        with suppress(OSError):
            size = os.path.getsize(path)
        return lambda done: self.update(f"Reading {os.path.basename(path)}", done, size)

    def update(self, description: str, done: int, total: int) -> None:
        if not self._enabled or time.monotonic() < self._next_draw:
            return
        display = self._display = self._display or _start_display()
        (task,) = display.task_ids
        display.update(
            task, description=printable(description), completed=done, total=total or None
        )
        display.refresh()
        self._next_draw = time.monotonic() + _REDRAW_SECONDS


def _start_display() -> Progress:
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        # Workers are forked while the bar is shown, so it must not start a thread or wrap the
        # streams.
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    display.add_task("", total=None)
    display.start()
    return display
