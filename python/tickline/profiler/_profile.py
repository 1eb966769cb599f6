"""The profile object: torch.profiler.profile's arguments and methods, and ours."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from tickline._model.enums import ProfilerActivity
from tickline._model.errors import ArgumentError
from tickline._model.paths import StrPath
from tickline._record.facts import warn
from tickline._record.settings import Settings, checked_threshold
from tickline.profiler._activities import (
    activity_of,
    chosen_activities,
    cupti_use,
    devices_left_to_torch,
)
from tickline.profiler._cycles import Cycles
from tickline.profiler._execution_trace import ExecutionTraceObserver
from tickline.profiler._torch_options import (
    shows_python_functions,
    wants_overload_names,
    warn_of_export_options,
    warn_without_torch,
)

if TYPE_CHECKING:
    from tickline._analysis.summary.totals import Summary
    from tickline._model.trace import Trace
    from tickline.profiler._autograd_profile import AutogradProfile
    from tickline.profiler._events import EventList


class profile(Cycles):
    """Records every thread between `start()` and `stop()`, or inside a `with` block.

    It takes torch.profiler.profile's arguments, and these:

    calls: trace Python calls: "own" (outside the standard library and site-packages) or "all".
    executors: treat each `concurrent.futures` executor as a queue.
    children: record forked and multiprocessing children; "all" adds other Python subprocesses.
    thread_time: also record each span's time on the CPU.
    max_bytes: each process's budget. In memory it is 1 GiB, or an eighth of the memory that the
        process may use if that is less; with a `capture_dir` there is none.
    on_full: "drop" later events, or "overwrite" earlier ones. Either way they are counted.
    capture_dir: record into files here, which outlive a crash and which `tickline.load` opens.
    max_overhead: the share of the run that recording calls and operators may cost, such as 0.02.
        To keep to it, the functions that are called most and last least are muted, and operators
        are recorded in only some steps. Their rows are then partial.
    sample_hz: sample each thread's line and state this many times a second, such as 200.
    keep_slow: a time such as "200ms". The profile is then a flight recorder, which saves in
        `capture_dir` only the stretch around each request or step that takes longer.
    """

    __module__ = "tickline.profiler"

    def __init__(
        self,
        *,
        activities: Iterable[Any] | None = None,
        schedule: Callable[[int], Any] | None = None,
        on_trace_ready: Callable[[profile], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: Any = None,
        execution_trace_observer: Any = None,
        acc_events: bool = False,
        use_cuda: bool | None = None,
        custom_trace_id_callback: Callable[[], str] | None = None,
        post_processing_timeout_s: float | None = None,
        calls: Literal["none", "own", "all"] = "none",
        executors: bool = False,
        children: bool | Literal["all"] = True,
        thread_time: bool = False,
        max_bytes: int | None = None,
        on_full: Literal["drop", "overwrite"] = "drop",
        capture_dir: StrPath | None = None,
        max_overhead: float | None = None,
        sample_hz: float = 0,
        keep_slow: str | None = None,
    ) -> None:
        self.activities = chosen_activities(activities, use_cuda)
        self.record_shapes = bool(record_shapes)
        self.profile_memory = bool(profile_memory)
        self.with_stack = bool(with_stack)
        self.with_flops = bool(with_flops)
        self.with_modules = bool(with_modules)
        self.custom_trace_id_callback = custom_trace_id_callback
        self._experimental_config = experimental_config
        self._events: tuple[Trace, EventList] | None = None
        self._profiler: AutogradProfile | None = None
        needing_torch = {
            name: getattr(self, name)
            for name in ("record_shapes", "profile_memory", "with_flops", "with_modules")
        }
        warn_without_torch(**needing_torch)
        if post_processing_timeout_s is not None:
            warn("post_processing_timeout_s has no effect: tickline never cuts its work short")
        if execution_trace_observer is None:
            execution_trace_observer = ExecutionTraceObserver.build_execution_trace_obs_from_env()
        torch_devices = devices_left_to_torch(self.activities)
        wants_cuda = use_cuda if activities is None else ProfilerActivity.CUDA in self.activities
        settings = Settings(
            *(calls, bool(executors), children, bool(thread_time), max_bytes, on_full, capture_dir),
            operators=ProfilerActivity.CPU in self.activities or bool(execution_trace_observer),
            with_stack=self.with_stack,
            overload_names=wants_overload_names(experimental_config),
            torch_devices=torch_devices,
            cuda=cupti_use(wants_cuda, torch_devices),
            max_overhead=max_overhead,
            sample_hz=sample_hz,
            **needing_torch,
        )
        if keep_slow is not None:
            if schedule:
                raise ArgumentError("keep_slow records all the time, so leave out the schedule")
            settings = settings.keeping_slow(checked_threshold(keep_slow))
        settings = settings.checked()
        super().__init__(settings, schedule, on_trace_ready, acc_events, execution_trace_observer)
        for name in (*needing_torch, "with_stack", "thread_time"):
            if getattr(settings, name):
                self._metadata[name] = 1
        if calls != "none":
            self._metadata["traced_calls"] = "all" if with_stack else calls

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_events": None, "_profiler": None}

    @property
    def profiler(self) -> AutogradProfile | None:
        """The latest cycle with the members of torch's `prof.profiler`. None before the first."""
        from tickline.profiler._autograd_profile import AutogradProfile

        with self._lock:
            if self._profiler is None and (self._began_ns or self._warming_up):
                self._profiler = AutogradProfile(self)
            return self._profiler

    def key_averages(
        self,
        group_by_input_shape: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
        include_python_functions: bool | None = None,
    ) -> Summary:
        """Count and time per name; `.table()` prints it.

        By default the functions that `with_stack` records have rows if they have in the program's
        torch, which is before 2.14. Those that `calls` asks for always have.
        """
        rows = self._averages(group_by_input_shape, group_by_stack_n, group_by_overload_name)
        if include_python_functions is None:
            include_python_functions = shows_python_functions(self._settings)
        return rows if include_python_functions else rows._without_python_functions()

    def _averages(
        self, group_by_input_shape: bool, group_by_stack_n: int, group_by_overload_name: bool
    ) -> Summary:
        from tickline._analysis.slices import Slice
        from tickline._analysis.summary.totals import summarize
        from tickline._model.trace import timeline_of

        if not (group_by_input_shape or group_by_stack_n or group_by_overload_name):
            return summarize([Slice(timeline_of(self.trace))])
        from tickline._analysis.summary.regrouping import summarize_by

        if group_by_input_shape and not (self.record_shapes or self.with_flops):
            warn("group_by_input_shape needs profile(record_shapes=True)")
        if group_by_stack_n and not (self.with_stack or self._settings.calls != "none"):
            warn("group_by_stack_n needs profile(with_stack=True)")
        if group_by_overload_name and not self._settings.overload_names:
            warn("group_by_overload_name needs experimental_config's capture_overload_names")
        return summarize_by(
            self.trace, group_by_input_shape, group_by_stack_n, group_by_overload_name
        )

    def events(self) -> EventList:
        """An object for each span, with its parent and children, made on the first call."""
        from tickline.profiler._events import list_events

        trace = self.trace
        if self._events is None or self._events[0] is not trace:
            self._events = trace, list_events(trace, shows_python_functions(self._settings))
        return self._events[1]

    def export_chrome_trace(
        self,
        path: StrPath,
        use_python_export: bool = False,
        cuda_graph_annotations: Mapping[int, Any] | None = None,
        graph_lanes: str = "none",
        default_stream: int = 7,
    ) -> None:
        """Write the last cycle as Chrome trace JSON, gzipped if `path` ends in `.gz`.

        `use_python_export` picks between torch's two writers; tickline has one. The options for
        CUDA graphs warn.
        """
        from tickline._io.export import export_chrome_trace

        warn_of_export_options(path, cuda_graph_annotations, graph_lanes)
        export_chrome_trace(self._latest_trace(), path)

    def wait_for_exports(self) -> None:
        """Returns at once, since an export is whole by the time that its call returns."""

    def take_pending_cuspy_export(self) -> None:
        """torch hands over an export that is still being written. tickline never has one."""

    take_pending_cupti_export = take_pending_cuspy_export

    def export_stacks(self, path: StrPath, metric: str = "self_cpu_time_total") -> None:
        """Write folded stacks, in microseconds, for a flame graph."""
        from tickline.profiler._torch_exports import export_stacks

        export_stacks(self.trace, path, metric)

    def export_memory_timeline(self, path: StrPath, device: str | None = None) -> None:
        """Write `[times, sizes]` as JSON. Deprecated, as in torch."""
        from tickline.profiler._torch_exports import export_memory_timeline

        message = "export_memory_timeline is deprecated, and tickline puts all memory under Unknown"
        warnings.warn(message, FutureWarning, stacklevel=2)
        if not self.profile_memory:
            raise ArgumentError("export_memory_timeline needs profile(profile_memory=True)")
        export_memory_timeline(self.trace, path, device)

    def toggle_collection_dynamic(self, enable: bool, activities: Iterable[Any]) -> None:
        """Pause or resume these activities in this process, for the rest of the cycle."""
        with self._lock:
            for activity in map(activity_of, activities):
                if self._session:
                    self._session.set_paused(activity._name_, not enable)

    def add_metadata(self, key: str, value: str) -> None:
        """Add a string to `trace.metadata` and to the top level of an export."""
        self._set_metadata(key, str(value))

    def add_metadata_json(self, key: str, value: str) -> None:
        """As `add_metadata`, for a value given as JSON."""
        try:
            parsed = json.loads(value)
        except ValueError as error:
            message = f"the value for {key!r} is not JSON ({error}); add_metadata takes plain text"
            raise ArgumentError(message) from None
        self._set_metadata(key, parsed)

    preset_metadata_json = add_metadata_json

    def get_trace_id(self) -> str | None:
        """That of the latest cycle, or None before the first."""
        return self._metadata.get("trace_id")

    def set_custom_trace_id_callback(self, callback: Callable[[], str]) -> None:
        self.custom_trace_id_callback = callback

    def _before_cycle(self) -> None:
        if self._profiler and self._began_ns and not self.acc_events:
            self._profiler._keep_cycle()
            self._profiler = None
        self._metadata["trace_id"] = self._new_trace_id()

    def _new_trace_id(self) -> str:
        callback = self.custom_trace_id_callback
        return str(callback()) if callback else self._random_trace_id()

    @staticmethod
    def _random_trace_id() -> str:
        return os.urandom(16).hex().upper()
