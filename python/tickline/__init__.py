"""A tracing profiler for Python and PyTorch."""

import os as _os

from tickline import _recorder
from tickline._capture import family as _family
from tickline._capture.annotations import dequeue, enqueue, memcpy
from tickline._model.errors import TicklineError, TicklineWarning
from tickline._model.kinds import CPU_DEVICE
from tickline._recorder import counter, instant, record_function, span

# Not imported from `typing`, which would take longer to load than all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from tickline import profiler
    from tickline._analysis.copy_totals import copies
    from tickline._analysis.queues import idle_time, queue_depth
    from tickline._analysis.summary import summarize
    from tickline._export import export
    from tickline._model.enums import DeviceType, ProfilerAction, ProfilerActivity
    from tickline._model.trace import Trace
    from tickline.profiler import profile, schedule, tensorboard_trace_handler
del TYPE_CHECKING

# Loaded on first use, so that marking spans costs neither NumPy's import nor torch's.
_LAZY = {
    "DeviceType": "_model.enums",
    "ProfilerAction": "_model.enums",
    "ProfilerActivity": "_model.enums",
    "Trace": "_model.trace",
    "copies": "_analysis.copy_totals",
    "export": "_export",
    "get_optimizable_events": "_analysis.optimizable",
    "idle_time": "_analysis.queues",
    "load": "_load",
    "profile": "profiler",
    "queue_depth": "_analysis.queues",
    "schedule": "profiler",
    "steps": "_analysis.step_split",
    "summarize": "_analysis.summary",
    "tensorboard_trace_handler": "profiler",
}

__all__ = [
    "CPU_DEVICE",
    "DeviceType",
    "ProfilerAction",
    "ProfilerActivity",
    "TicklineError",
    "TicklineWarning",
    "Trace",
    "copies",
    "counter",
    "dequeue",
    "enqueue",
    "export",
    "get_include",
    "idle_time",
    "instant",
    "memcpy",
    "profile",
    "profiler",
    "queue_depth",
    "record_function",
    "schedule",
    "span",
    "summarize",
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
