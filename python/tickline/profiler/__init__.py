"""torch.profiler's names. Changing the import is the whole migration."""

import typing as _typing

from tickline._model.enums import DeviceType, ProfilerAction, ProfilerActivity
from tickline._recorder import record_function
from tickline.profiler._activities import kineto_available, supported_activities
from tickline.profiler._execution_trace import ExecutionTraceObserver
from tickline.profiler._profile import profile
from tickline.profiler._schedule import schedule, tensorboard_trace_handler

if _typing.TYPE_CHECKING:
    from tickline.profiler._activity_configs import (
        CuspyConfig,
        PerformanceMetricsConfig,
        ProfilerActivityConfig,
    )

__all__ = [
    "CuspyConfig",
    "DeviceType",
    "ExecutionTraceObserver",
    "PerformanceMetricsConfig",
    "ProfilerAction",
    "ProfilerActivity",
    "ProfilerActivityConfig",
    "kineto_available",
    "profile",
    "record_function",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]


def __getattr__(name: str) -> object:
    """The configs are loaded on first use, since dataclasses bring in a dozen more modules."""
    if name not in __all__:
        raise AttributeError(f"module 'tickline.profiler' has no attribute {name!r}")
    from tickline.profiler import _activity_configs

    return getattr(_activity_configs, name)


def __dir__() -> list[str]:
    return __all__
