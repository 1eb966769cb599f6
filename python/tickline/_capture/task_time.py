"""Gives each asyncio task a CPU clock of its own, which stands still while the task awaits."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from tickline import _recorder
from tickline._capture.patching import wrap_method

_CLOCK = "_tickline_cpu_ns"


def separate_task_times(undo: ExitStack, asyncio: Any) -> None:
    # A task that starts the profile is already in a step, on the thread's own clock.
    starters = []
    with suppress(RuntimeError):
        starters.append(asyncio.current_task())

    def run_step(original: Callable[..., Any], handle: Any) -> Any:
        if starters and starters[0] and starters[0].get_loop() is handle._loop:
            setattr(starters.pop(), _CLOCK, time.thread_time_ns())
        task = getattr(handle._callback, "__self__", None)
        if not isinstance(task, asyncio.Task):
            return original(handle)
        offset = time.thread_time_ns() - getattr(task, _CLOCK, 0)
        _recorder.set_task_time_offset(offset)
        try:
            return original(handle)
        finally:
            setattr(task, _CLOCK, time.thread_time_ns() - offset)

    wrap_method(undo, "asyncio.events", "Handle._run", run_step)
