"""torch.profiler's options that need a word from us. None is passed over in silence."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any

from tickline._capture.facts import warn
from tickline._capture.imports import when_imported
from tickline._model.enums import make_equality_mutual

when_imported("torch", make_equality_mutual)

# The fields of torch's _ExperimentalConfig, which shows them only as it is pickled.
_EXPERIMENTAL_FIELDS = (
    "profiler_metrics",
    "profiler_measure_per_kernel",
    "verbose",
    "performance_events",
    "enable_cuda_sync_events",
    "adjust_profiler_step",
    "disable_external_correlation",
    "profile_all_threads",
    "capture_overload_names",
    "record_python_gc_info",
    "expose_kineto_event_metadata",
    "custom_profiler_config",
    "adjust_timestamps",
    "trace_only",
)
# What tickline does anyway, or on request.
_HONOURED = {"verbose", "profile_all_threads", "enable_cuda_sync_events", "capture_overload_names"}


def wants_overload_names(config: Any) -> bool:
    """Also warns of whatever else in an experimental config cannot be honoured."""
    if config is None:
        return False
    values = config.__getstate__()
    if not isinstance(values, tuple) or len(values) != len(_EXPERIMENTAL_FIELDS):
        warn("tickline does not know this experimental_config, and ignores it")
        return False
    asked = {name for name, value in zip(_EXPERIMENTAL_FIELDS, values, strict=True) if value}
    if ignored := asked - _HONOURED:
        warn(f"tickline cannot honour experimental_config's {', '.join(sorted(ignored))}")
    return "capture_overload_names" in asked


def warn_without_torch(**options: object) -> None:
    asked = [name for name, value in options.items() if value]
    if asked and sys.modules.get("torch") is None and importlib.util.find_spec("torch") is None:
        warn(f"torch is not installed, so {' and '.join(asked)} can have no effect")
