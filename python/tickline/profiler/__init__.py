"""torch.profiler's names. Changing the import is the whole migration."""

from tickline._model.enums import DeviceType, ProfilerAction, ProfilerActivity
from tickline._recorder import record_function
from tickline.profiler._profile import profile
from tickline.profiler._schedule import schedule, tensorboard_trace_handler

__all__ = [
    "DeviceType",
    "ProfilerAction",
    "ProfilerActivity",
    "profile",
    "record_function",
    "schedule",
    "tensorboard_trace_handler",
]
