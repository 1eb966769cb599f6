"""Turns on whatever records on the program's behalf."""

from contextlib import ExitStack

from tickline._capture.settings import Settings


def install_hooks(settings: Settings, undo: ExitStack) -> None:
    """Each source is imported only when it is wanted."""
    if settings.executors:
        from tickline._capture.executors import watch_executors

        watch_executors(undo)
