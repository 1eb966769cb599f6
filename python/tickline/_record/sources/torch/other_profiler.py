"""Knows when the program starts and stops a torch.profiler of its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tickline._record.guard import Guard

watched: Any = None  # torch.autograd.profiler
is_running = False
runs_for_us = False  # while tickline itself runs torch's profiler, as its fallback

_listeners: list[Callable[[bool], None]] = []


def watch(profiler: Any, listener: Callable[[bool], None]) -> None:
    """Call `listener(True)` before each start of torch's profiler, and `False` after each stop.

    `profiler` is torch.autograd.profiler. This is never undone, as both listeners are needed
    between our profiles too.
    """
    global watched, is_running
    if watched is not profiler:
        start, stop = profiler._run_on_profiler_start, profiler._run_on_profiler_stop
        watched, is_running = profiler, profiler._is_profiler_enabled is True and not runs_for_us
        profiler._run_on_profiler_start = _followed_by_listeners(start, True)
        profiler._run_on_profiler_stop = _followed_by_listeners(stop, False)
    if listener not in _listeners:
        _listeners.append(listener)


def _followed_by_listeners(original: Callable[..., Any], running: bool) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        global is_running
        result = original(*args, **kwargs)
        is_running = running and not runs_for_us
        for listener in _listeners:
            with Guard("tickline could not share torch with a running torch.profiler"):
                listener(running)
        return result

    return run
