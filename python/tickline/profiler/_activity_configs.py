"""torch.profiler's settings for one activity, as in `activities=[{activity: config}]`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class ProfilerActivityConfig:
    """tickline records all types of an activity, and warns if `activity_types` names some."""

    activity_types: list[str] | None = None
    profiler_configs: list[Any] = field(default_factory=list)


@dataclass(frozen=True)
class CuspyConfig:
    """tickline reads CUPTI itself and always records synchronisation. The other options warn."""

    enable_cuda_sync_events: bool = False
    enable_environment_counters: bool = False
    enable_graph_dependencies: bool = False


@dataclass
class PerformanceMetricsConfig:
    """tickline samples no hardware counters, so a profile that is given this warns."""

    metric_names: list[str]
    sampling_interval_ms: float | None = None
    lookback_window_ms: float | None = None
