"""Operators come through the bridge or from torch's own profiler, never both."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from tickline import _recorder
from tickline._capture import other_profiler
from tickline._capture.facts import publish_note, warn
from tickline._capture.guard import describe
from tickline._capture.settings import Settings
from tickline._capture.torch_bridge import Bridge
from tickline._capture.torch_build import BridgeError
from tickline._capture.torch_fallback import TorchProfiler
from tickline._model.errors import StateError

_warned: set[bool] = set()  # whether the warning was that no route works


class Route(NamedTuple):
    """The bridge or, failing that, torch's own profiler, unless that has a problem too."""

    bridge: Bridge | None
    bridge_problem: str = ""
    fallback_problem: str | None = None

    def explain(self) -> str:
        if self.fallback_problem is None:
            return (
                f"torch's own, slower profiler records the operators, because {self.bridge_problem}"
            )
        return (
            f"operators are not recorded, only spans: {self.bridge_problem}, and torch's own "
            f"profiler cannot stand in ({self.fallback_problem}); "
            "tickline supports torch 2.4 to 2.16"
        )


def prepare_operators(torch: Any, settings: Settings) -> None:
    """Before a recording starts, so that it does not hold the compiling."""
    # Asked twice, since another thread may be starting or stopping a profile of ours.
    if not _is_ours() and _torch_is_profiling(torch) and not _is_ours():
        raise StateError(
            "torch.profiler is already running, and only one of the two can record operators; "
            "stop it first, or use tickline.profiler in its place"
        )
    _warn_once(choose_route(torch, settings))


def record_operators(
    torch: Any, settings: Settings, undo: ExitStack
) -> Callable[[bool, str], None] | None:
    """Returns what turns an activity's collection on and off, if the route needs telling."""
    # In a child that an ancestor's profile has just reached.
    if _torch_is_profiling(torch) and not TorchProfiler.stranded:
        publish_note("operators_missing", "a child's own torch.profiler has its operators")
        return None
    route, toggle = choose_route(torch, settings), None
    if route.bridge:
        _attach(torch, route.bridge, settings, undo)
    elif route.fallback_problem is None:
        try:
            profiler = TorchProfiler(torch, settings)
            undo.callback(profiler.stop)
            toggle = profiler.toggle
        except Exception as error:
            route = route._replace(fallback_problem=describe(error))
    if route.fallback_problem is not None:
        publish_note("operators_missing", route.explain())
    _warn_once(route)
    return toggle


def choose_route(torch: Any, settings: Settings, *, retry: bool = False) -> Route:
    """`retry` compiles the bridge again, even if that has failed before."""
    if settings.torch_devices:
        problem = f"tickline does not record {' or '.join(settings.torch_devices)} devices itself"
    else:
        try:
            other_profiler.watch(torch.autograd.profiler, _share_slot)
            return Route(Bridge.get(torch, retry=retry))
        except Exception as error:
            cause = str(error) if isinstance(error, BridgeError) else describe(error)
            problem = f"tickline's bridge to it is missing ({cause}; `tickline doctor` tries again)"
    return Route(None, problem, TorchProfiler.problem(torch))


def _warn_once(route: Route) -> None:
    sort = route.fallback_problem is not None
    if not route.bridge and sort not in _warned and _recorder.followed_settings() is None:
        _warned.add(sort)
        warn(route.explain())


def _is_ours() -> bool:
    is_bridged = Bridge.loaded and Bridge.loaded.is_attached
    return bool(is_bridged or TorchProfiler.running or TorchProfiler.stranded)


def _torch_is_profiling(torch: Any) -> bool:
    with suppress(Exception):
        autograd = torch.autograd
        return (
            autograd._profiler_enabled() is True or autograd.profiler._is_profiler_enabled is True
        )
    return False


def _attach(torch: Any, bridge: Bridge, settings: Settings, undo: ExitStack) -> None:
    # Inductor and AOT autograd only annotate their work while this flag is set.
    profiler = torch.autograd.profiler

    def detach() -> None:
        bridge.detach()
        profiler._is_profiler_enabled = bridge.slot_is_lent

    undo.callback(detach)
    bridge.attach(settings)
    profiler._is_profiler_enabled = True


def _share_slot(lent: bool) -> None:
    """Lets torch.profiler start on a thread whose slot we hold, or held when another stopped us."""
    if not (bridge := Bridge.loaded):
        return
    bridge.lend_slot(lent)
    if lent and bridge.reports_memory:
        message = "allocations are missing from while torch.profiler was running too"
        publish_note("allocations_missing", message)
    if not lent and bridge.is_attached:
        other_profiler.watched._is_profiler_enabled = True
