"""Whatever records on the program's behalf. A process has one set, for its active recording."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING

from tickline import _recorder
from tickline._capture.guard import Guard
from tickline._capture.imports import imported, when_imported
from tickline._capture.replacement import note_replacement
from tickline._capture.settings import Settings
from tickline._capture.thread_names import name_threads_as_they_end

if TYPE_CHECKING:
    from tickline._capture.cuda_source import WarmUp


def prepare(settings: Settings) -> None:
    """Do the slow and the fallible ahead of a recording, where it is already known to be needed."""
    torch = imported("torch")
    if torch is not None and (settings.operators or settings.torch_devices):
        from tickline._capture.torch_source import prepare_operators

        prepare_operators(torch, settings)


def warm_up(settings: Settings) -> WarmUp | None:
    """For a schedule's warm-up steps. Only CUDA has anything to warm."""
    if settings.cuda == "no" or not (settings.cuda == "yes" or _recorder.cuda_is_initialised()):
        return None
    with Guard("CUDA was not warmed up"):
        from tickline._capture.cuda_source import WarmUp

        return WarmUp(settings)
    return None


class Hooks:
    """Each source is imported only when it is wanted."""

    current: Hooks | None = None

    def __init__(self, run: int) -> None:
        self.run = run
        self.undo = ExitStack()
        # Each turns a device's collection on or off, given its activity's name.
        self.toggles: list[Callable[[bool, str], None]] = []
        self._stop_calls: Callable[[], None] | None = None
        Hooks.current = self

    def install(self, settings: Settings) -> None:
        note_replacement(self.undo)
        name_threads_as_they_end(self.undo)
        if settings.operators or settings.torch_devices:
            attach = partial(self._attach, settings)
            self.undo.callback(when_imported("torch", attach, "torch's operators are missing"))
        if settings.cuda != "no":
            with Guard("CUDA is not recorded", warns=True):
                from tickline._capture.cuda_source import CudaSource

                self.toggles.append(CudaSource(settings.cuda == "yes", self.undo).toggle)
        if settings.executors:
            with Guard("executors are not recorded"):
                from tickline._capture.executors import watch_executors

                watch_executors(self.undo, settings)
        if settings.thread_time:
            with Guard("tasks have no time on the CPU of their own"):
                from tickline._capture.task_time import separate_task_times

                separate_task_times(self.undo)
        # Last in and first out, so that setting up the others is not traced.
        if settings.calls != "none" or settings.with_stack or settings.with_modules:
            with Guard("calls are not traced", warns=True):
                from tickline._capture.calls import trace_calls

                self._stop_calls = trace_calls(settings, self.undo)

    def _attach(self, settings: Settings, torch: ModuleType) -> None:
        # The program may import torch late, with its calls already being traced.
        _recorder.mute_calls(True)
        try:
            from tickline._capture.torch_source import record_operators

            if toggle := record_operators(torch, settings, self.undo):
                self.toggles.append(toggle)
        finally:
            _recorder.mute_calls(False)

    def remove(self) -> None:
        if Hooks.current is self:
            Hooks.current = None
        stop_calls, self._stop_calls = self._stop_calls, None
        guard = Guard("tickline could not undo one of its hooks", warns=True)
        try:
            with guard:
                if stop_calls:
                    stop_calls()
        finally:
            with guard:
                self.undo.close()
