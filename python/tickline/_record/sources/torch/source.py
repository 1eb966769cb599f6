"""PyTorch's operators, which come through our bridge or from torch's own profiler, never both."""

from __future__ import annotations

import importlib.util
import sys
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from tickline import _recorder
from tickline._model.errors import StateError
from tickline._record.facts import publish_note, warn
from tickline._record.guard import describe
from tickline._record.import_hooks import imported
from tickline._record.settings import Settings
from tickline._record.sources.base import Source, Trial
from tickline._record.sources.call_cost import operator_ns
from tickline._record.sources.torch import other_profiler
from tickline._record.sources.torch.bridge import Bridge
from tickline._record.sources.torch.bridge_build import BridgeError
from tickline._record.sources.torch.fallback import TorchProfiler

# Each of the two warnings is given once: False for the fallback, and True for no route at all.
_warned: set[bool] = set()


class Route(NamedTuple):
    """How operators are recorded: by the bridge, or else by torch's own profiler, or not at all."""

    bridge: Bridge | None
    bridge_problem: str = ""
    fallback_problem: str | None = None

    @property
    def why_none_works(self) -> str:
        return (
            f"{self.bridge_problem}, and torch's own profiler cannot stand in "
            f"({self.fallback_problem}); tickline supports torch 2.4 to 2.16"
        )

    def explain(self) -> str:
        if self.fallback_problem is not None:
            return f"operators are not recorded, only spans: {self.why_none_works}"
        return f"torch's own, slower profiler records the operators, because {self.bridge_problem}"


class Operators(Source):
    _fallback: TorchProfiler | None = None
    _budgeted: Bridge | None = None

    @classmethod
    def describe(cls, trial: Trial) -> str:
        if importlib.util.find_spec("torch") is None:
            return "not installed; everything else works without it"
        try:
            import torch
        except Exception as error:
            return f"installed, but it cannot be imported: {error!r}"
        release = getattr(torch, "__version__", "unknown release")
        route = choose_route(torch, Settings(), retry=True)
        if route.fallback_problem is not None:
            return f"{release}; {route.explain()}"
        way = f"its own, slower profiler, because {route.bridge_problem}"
        if route.bridge:
            way = f"the bridge at {route.bridge.path}"
        if problem := _why_trial_fails(torch, trial):
            return f"{release}; operators are not recorded ({problem}) when tried through {way}"
        return f"{release}, through {way}"

    def prepare(self) -> None:
        """Compile the bridge now, so that the wait is not part of the recording."""
        torch = imported("torch")
        # _is_ours is asked twice, since another thread may be starting or stopping our profile.
        if not _is_ours() and _torch_is_profiling(torch) and not _is_ours():
            raise StateError(
                "torch.profiler is already running, and only one of the two can record operators; "
                "stop it first, or use tickline.profiler in its place"
            )
        _warn_once(choose_route(torch, self.settings))

    def start(self) -> None:
        torch = sys.modules["torch"]
        # This can only be so in a child process, which joins a profile without `prepare`.
        if _torch_is_profiling(torch) and not TorchProfiler.stranded:
            cause = "a child process was running torch.profiler, which has them"
            publish_note("operators_missing", cause=cause)
            return
        if self.settings.record_shapes or self.settings.with_flops:
            _recorder.count_scope_args_as_inputs(True)
            self.undo.callback(_recorder.count_scope_args_as_inputs, False)
        route = choose_route(torch, self.settings)
        if route.bridge:
            _attach(torch, route.bridge, self.settings, self.undo)
            # Allocations are of use only with the operators that made them.
            if self.settings.max_overhead and not self.settings.profile_memory:
                self._budgeted = route.bridge
                self.undo.callback(_recorder.stop_operator_budget)
                self._start_budget()
        elif route.fallback_problem is None:
            try:
                self._fallback = TorchProfiler(torch, self.settings)
                self.undo.callback(self._fallback.stop)
            except Exception as error:
                route = route._replace(fallback_problem=describe(error))
        if route.fallback_problem is not None:
            publish_note("operators_missing", cause=route.why_none_works)
        _warn_once(route)

    def _start_budget(self) -> None:
        if self._budgeted and (share := self.settings.max_overhead):
            with_inputs = self.settings.record_shapes or self.settings.with_flops
            self._budgeted.start_budget(share, operator_ns(with_inputs=with_inputs))

    def continue_in_child(self) -> None:
        self._start_budget()  # the child has one of its own

    def flush(self) -> None:
        _recorder.flush_operator_budget()

    def set_paused(self, activity: str, paused: bool) -> None:
        # The bridge needs no telling, because the recording itself ignores events while paused.
        if self._fallback:
            self._fallback.toggle(not paused, activity)


def _why_trial_fails(torch: Any, trial: Trial) -> str | None:
    try:
        trace = trial(lambda: torch.ones(1))
    except Exception as error:
        return describe(error)
    if any(label.name == "aten::ones" for label in trace._timeline.labels):
        return None
    return "; ".join(note.message for note in trace.notes if note.code != "empty") or "none came"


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
    none_works = route.fallback_problem is not None
    if not route.bridge and none_works not in _warned and _recorder.followed_settings() is None:
        _warned.add(none_works)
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
    """Lend torch's per-thread profiler slot to torch.profiler while that runs.

    The bridge occupies the slot, and may still do so after another thread has stopped our profile.
    """
    if not (bridge := Bridge.loaded):
        return
    bridge.lend_slot(lent)
    if lent and bridge.reports_memory:
        publish_note("allocations_missing")
    if not lent and bridge.is_attached:
        other_profiler.watched._is_profiler_enabled = True
