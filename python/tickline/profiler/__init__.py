"""torch.profiler's names. Changing the import is the whole migration."""

from tickline._model.enums import DeviceType, ProfilerAction, ProfilerActivity
from tickline._recorder import record_function
from tickline.profiler._activities import kineto_available, supported_activities
from tickline.profiler._activity_configs import (
    CuspyConfig,
    PerformanceMetricsConfig,
    ProfilerActivityConfig,
)
from tickline.profiler._execution_trace import ExecutionTraceObserver
from tickline.profiler._profile import profile
from tickline.profiler._schedule import schedule, tensorboard_trace_handler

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
