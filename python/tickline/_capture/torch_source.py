"""Operators come through the bridge or from torch's own profiler, never both."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from tickline import _recorder
from tickline._capture.facts import publish_note, warn
from tickline._capture.settings import Settings
from tickline._capture.torch_bridge import Bridge
from tickline._capture.torch_build import BridgeError
from tickline._capture.torch_fallback import TorchProfiler
from tickline._model.errors import StateError
from tickline._model.notes import Note

_warned = False


def prepare_operators(torch: Any, settings: Settings) -> None:
    """Before a recording starts, so that it does not hold the compiling."""
    # Asked twice, since another thread may be starting or stopping a profile of ours.
    if not _is_ours() and _torch_is_profiling(torch) and not _is_ours():
        raise StateError(
            "torch.profiler is already running, and only one of the two can record operators; "
            "stop it first, or use tickline.profiler in its place"
        )
    _bridge_for(torch, settings)


def record_operators(
    torch: Any, settings: Settings, undo: ExitStack
) -> Callable[[bool, str], None]:
    """Returns what turns an activity's collection on and off."""
    if _torch_is_profiling(torch):  # in a child that an ancestor's profile has just reached
        publish_note(Note("operators_missing", 1, "a child's own torch.profiler has its operators"))
    elif bridge := _bridge_for(torch, settings):
        _attach(torch, bridge, settings, undo)
    else:
        profiler = TorchProfiler(torch, settings)
        undo.callback(profiler.stop)
        return profiler.toggle
    return lambda enable, activity: None


def _is_ours() -> bool:
    return bool(TorchProfiler.running or (Bridge.loaded and Bridge.loaded.is_attached))


def _torch_is_profiling(torch: Any) -> bool:
    return bool(torch.autograd.profiler._is_profiler_enabled or torch.autograd._profiler_enabled())


def _bridge_for(torch: Any, settings: Settings) -> Bridge | None:
    global _warned
    if settings.torch_devices:
        reason = f"tickline does not record {' or '.join(settings.torch_devices)} devices itself"
    else:
        try:
            return Bridge.get(torch)
        except BridgeError as error:
            reason = f"tickline's bridge to it is missing ({error}; `tickline doctor` tries again)"
    if not _warned and _recorder.followed_settings() is None:
        _warned = True
        warn(f"torch's own, slower profiler records the operators, because {reason}")
    return None


def _attach(torch: Any, bridge: Bridge, settings: Settings, undo: ExitStack) -> None:
    # Inductor and AOT autograd only annotate their work while this flag is set.
    set_flag = torch.autograd.profiler._set_is_profiler_enabled

    def detach() -> None:
        set_flag(bridge.slot_is_lent)
        bridge.detach()

    _share_slot(torch.autograd.profiler, bridge)
    bridge.attach(settings)
    set_flag(True)
    undo.callback(detach)


@functools.cache
def _share_slot(profiler: Any, bridge: Bridge) -> None:
    """Lets torch.profiler start on a thread whose slot we hold, or held when another stopped us.

    That can be long after our profile, so this is never undone.
    """
    enable, after_stop = profiler._enable_profiler, profiler._run_on_profiler_stop

    def lend_and_enable(*args: Any, **kwargs: Any) -> Any:
        bridge.lend_slot(True)
        if bridge.reports_memory:
            message = "allocations are missing from while torch.profiler was running too"
            publish_note(Note("allocations_missing", 1, message))
        return enable(*args, **kwargs)

    def take_back() -> None:
        after_stop()
        bridge.lend_slot(False)
        profiler._set_is_profiler_enabled(bridge.is_attached)

    profiler._enable_profiler, profiler._run_on_profiler_stop = lend_and_enable, take_back
