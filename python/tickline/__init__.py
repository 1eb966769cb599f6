"""A tracing profiler for Python and PyTorch."""

import os as _os

from tickline import _recorder
from tickline._model.errors import TicklineError, TicklineWarning
from tickline._model.kinds import CPU_DEVICE
from tickline._record.annotations import dequeue, enqueue, memcpy
from tickline._record.processes import process_tree as _process_tree
from tickline._record.sources.torch import compiled as _compiled
from tickline._record.sources.torch import scripted as _scripted
from tickline._recorder import counter, instant, record_function, span

# Not imported from `typing`, which would take longer to load than all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from tickline import profiler
    from tickline._api import (
        collectives,
        copies,
        diff,
        explain,
        export,
        get_optimizable_events,
        idle_time,
        load,
        memory,
        queue_depth,
        requests,
        steps,
        summarize,
        what_if,
    )
    from tickline._model.enums import DeviceType, ProfilerAction, ProfilerActivity
    from tickline._model.trace import Trace
    from tickline._record.attaching.listener import listen
    from tickline._record.serving.apps import asgi, wsgi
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

__version__ = "0.2.0"

# The other public names are loaded on first use, so that marking spans imports neither NumPy nor
# torch. This says where they are. Those that it lacks are in `profiler`.
_LAZY = {"Trace": "_model.trace", "patch_torch": "profiler._patch"}
_LAZY["listen"] = "_record.attaching.listener"
_LAZY |= dict.fromkeys(("asgi", "wsgi"), "_record.serving.apps")
_LAZY |= dict.fromkeys(
    (
        *("what_if", "requests"),
        *("load", "export", "summarize", "queue_depth", "idle_time", "copies", "steps"),
        *("get_optimizable_events", "diff", "explain", "memory", "collectives"),
    ),
    "_api",
)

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
    "asgi",
    "collectives",
    "copies",
    "counter",
    "dequeue",
    "diff",
    "enqueue",
    "explain",
    "export",
    "get_include",
    "get_optimizable_events",
    "idle_time",
    "instant",
    "kineto_available",
    "listen",
    "load",
    "memcpy",
    "memory",
    "patch_torch",
    "profile",
    "profiler",
    "queue_depth",
    "record_function",
    "requests",
    "schedule",
    "span",
    "steps",
    "summarize",
    "supported_activities",
    "tensorboard_trace_handler",
    "what_if",
    "wsgi",
]


def get_include() -> str:
    """The folder that holds tickline.h, for an extension that records spans from C or C++."""
    # Beside the extension, which an editable install keeps apart from the Python files.
    return _os.path.join(_os.path.dirname(_recorder.__file__), "include")


def __getattr__(name: str) -> object:
    from importlib import import_module

    # `opentelemetry` is not in __all__, since importing it needs an extra.
    if name in ("profiler", "opentelemetry"):
        return import_module(f"tickline.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'tickline' has no attribute {name!r}")
    module = import_module(f"tickline.{_LAZY.get(name, 'profiler')}")
    value = globals()[name] = getattr(module, name)
    return value


def __dir__() -> list[str]:
    return __all__


_process_tree.set_up()
_compiled.set_up()
_scripted.set_up()
