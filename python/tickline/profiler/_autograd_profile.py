"""`prof.profiler`, which in torch is the torch.autograd.profiler.profile of the latest cycle."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from tickline._model.enums import ProfilerActivity
from tickline._model.errors import NoSuchMemberError
from tickline._model.paths import StrPath

if TYPE_CHECKING:
    from tickline._analysis.summary.rows import Row
    from tickline._analysis.summary.totals import Summary
    from tickline.profiler._events import EventList
    from tickline.profiler._profile import profile


class AutogradProfile:
    """Answers from the profile. As in torch, it keeps its cycle once the next one has begun."""

    enabled = True
    entered = True
    post_processing_timeout_s = None  # a profile that is given one warns, and ignores it
    use_cuda = use_mtia = False  # torch.profiler leaves these off too, and sets `use_device`

    def __init__(self, owner: profile) -> None:
        self._owner = owner
        self.record_shapes = owner.record_shapes or owner.with_flops
        self.profile_memory = owner.profile_memory
        self.with_stack = owner.with_stack
        self.with_flops = owner.with_flops
        self.with_modules = owner.with_modules
        self.acc_events = owner.acc_events
        self.custom_trace_id_callback = owner.custom_trace_id_callback
        self.kineto_activities = set(owner.activities)
        self.activity_filters: dict[ProfilerActivity, set[str]] = {}
        self.use_cpu = ProfilerActivity.CPU in owner.activities
        devices = owner.activities - {ProfilerActivity.CPU}
        self.use_device = min((device.name.lower() for device in devices), default=None)

    def _keep_cycle(self) -> None:
        self._owner = copy.copy(self._owner)

    @property
    def function_events(self) -> EventList:
        return self._owner.events()

    @property
    def self_cpu_time_total(self) -> float:
        return self._every_row().self_cpu_time_total

    def total_average(self) -> Row:
        return self._every_row().total_average()

    def _every_row(self) -> Summary:
        """These add up to the same as the events, and need no object for each."""
        return self._owner.key_averages(include_python_functions=True)

    def key_averages(self, *args: Any, **kwargs: Any) -> Summary:
        return self._owner.key_averages(*args, **kwargs)

    def table(self, *args: Any, **kwargs: Any) -> str:
        """A line for each event."""
        return self.function_events.table(*args, **kwargs)

    def export_chrome_trace(
        self, path: StrPath, metadata: Mapping[str, str] | None = None, *args: Any, **kwargs: Any
    ) -> None:
        """The values of `metadata` are JSON, and are added to this file alone."""
        described = copy.copy(self._owner) if metadata else self._owner
        for key, value in (metadata or {}).items():
            described.add_metadata_json(key, value)
        described.export_chrome_trace(path, *args, **kwargs)

    def export_stacks(self, path: StrPath, metric: str = "self_cpu_time_total") -> None:
        self._owner.export_stacks(path, metric)

    def toggle_collection_dynamic(self, enabled: bool, activities: Iterable[Any]) -> None:
        self._owner.toggle_collection_dynamic(enabled, activities)

    @property
    def profiling_start_time_ns(self) -> int:
        return self._owner._began_ns

    @property
    def profiling_end_time_ns(self) -> int:
        return self._owner._ended_ns

    @property
    def trace_id(self) -> str:
        return self._owner.get_trace_id() or ""

    def create_trace_id(self) -> str:
        return self._owner._new_trace_id()

    def default_trace_id(self) -> str:
        return self._owner._random_trace_id()

    @property
    def kineto_results(self) -> NoReturn:
        raise NoSuchMemberError(
            "tickline records without Kineto, so there are no kineto_results; use prof.events() "
            "for the events, prof.trace.to_pandas() for a table of them, or "
            "prof.export_chrome_trace(path) to save them"
        )

    # The values of the next three have torch's own types, so torch makes them.

    @property
    def experimental_config(self) -> Any:
        return self._torchs().experimental_config

    @property
    def profiler_kind(self) -> Any:
        return self._torchs().profiler_kind

    def config(self, *args: Any, **kwargs: Any) -> Any:
        return self._torchs().config(*args, **kwargs)

    def _torchs(self) -> Any:
        """A profile of torch's with the same options, which is never started."""
        try:
            from torch.autograd.profiler import profile
        except ImportError:
            raise NoSuchMemberError("this member needs torch, which is not installed") from None
        options = "record_shapes", "profile_memory", "with_stack", "with_flops"
        return profile(
            use_kineto=True,
            experimental_config=self._owner._experimental_config,
            **{option: getattr(self, option) for option in options},
        )

    def __str__(self) -> str:
        return self.table() if self.profiling_end_time_ns else "<unfinished tickline profile>"
