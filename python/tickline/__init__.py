"""A tracing profiler for Python and PyTorch."""

import os as _os

from tickline import _recorder
from tickline._capture import compiled as _compiled
from tickline._capture import family as _family
from tickline._capture.annotations import dequeue, enqueue, memcpy
from tickline._model.errors import TicklineError, TicklineWarning
from tickline._model.kinds import CPU_DEVICE
from tickline._recorder import counter, instant, record_function, span

# Not imported from `typing`, which would take longer to load than all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from tickline import profiler
    from tickline._analysis.optimizable import get_optimizable_events
    from tickline._export import export
    from tickline._gate.api import diff
    from tickline._load import load
    from tickline._model.enums import DeviceType, ProfilerAction, ProfilerActivity
    from tickline._model.trace import Trace
    from tickline._ranks.api import copies, idle_time, queue_depth, steps, summarize
    from tickline.profiler import (
        CuspyConfig,
        ExecutionTraceObserver,
        PerformanceMetricsConfig,
        ProfilerActivityConfig,
        kineto_available,
        profile,
        schedule,
        supported_activities,
        tensorboard_trace_handler,
    )
    from tickline.profiler._patch import patch_torch
del TYPE_CHECKING

__version__ = "0.1.0"

# Loaded on first use, so that marking spans costs neither NumPy's import nor torch's.
_LAZY = {
    "CuspyConfig": "profiler",
    "DeviceType": "profiler",
    "ExecutionTraceObserver": "profiler",
    "PerformanceMetricsConfig": "profiler",
    "ProfilerAction": "profiler",
    "ProfilerActivity": "profiler",
    "ProfilerActivityConfig": "profiler",
    "Trace": "_model.trace",
    "copies": "_ranks.api",
    "diff": "_gate.api",
    "export": "_export",
    "get_optimizable_events": "_analysis.optimizable",
    "idle_time": "_ranks.api",
    "kineto_available": "profiler",
    "load": "_load",
    "patch_torch": "profiler._patch",
    "profile": "profiler",
    "queue_depth": "_ranks.api",
    "schedule": "profiler",
    "steps": "_ranks.api",
    "summarize": "_ranks.api",
    "supported_activities": "profiler",
    "tensorboard_trace_handler": "profiler",
}

__all__ = [
    "CPU_DEVICE",
    "CuspyConfig",
    "DeviceType",
    "ExecutionTraceObserver",
    "PerformanceMetricsConfig",
    "ProfilerAction",
    "ProfilerActivity",
    "ProfilerActivityConfig",
    "TicklineError",
    "TicklineWarning",
    "Trace",
    "copies",
    "counter",
    "dequeue",
    "diff",
    "enqueue",
    "export",
    "get_include",
    "get_optimizable_events",
    "idle_time",
    "instant",
    "kineto_available",
    "load",
    "memcpy",
    "patch_torch",
    "profile",
    "profiler",
    "queue_depth",
    "record_function",
    "schedule",
    "span",
    "steps",
    "summarize",
    "supported_activities",
    "tensorboard_trace_handler",
]


def get_include() -> str:
    """The folder that holds tickline.h, for an extension that records spans from C or C++."""
    # Beside the extension, which an editable install keeps apart from the Python files.
    return _os.path.join(_os.path.dirname(_recorder.__file__), "include")


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name == "profiler":
        return import_module("tickline.profiler")
    if name not in _LAZY:
        raise AttributeError(f"module 'tickline' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"tickline.{_LAZY[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__


_family.set_up()
_compiled.set_up()
