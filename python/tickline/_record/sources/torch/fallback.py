"""Drives torch's own profiler, and puts its events into our recording when it stops."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from tickline import _recorder
from tickline._model.kinds import BACKWARD_SCOPE, USER_SCOPE, Kind
from tickline._record.facts import note_once, publish_note, warn_and_note
from tickline._record.guard import describe
from tickline._record.settings import Settings
from tickline._record.sources.torch import other_profiler
from tickline._record.sources.torch.fallback_flops import flops_of
from tickline._record.sources.torch.versions import (
    event_category,
    event_detail,
    event_metadata,
    overload_name_options,
)

_KINDS = {
    "cpu_op": Kind.OPERATOR,
    "user_annotation": Kind.SCOPE,
    "kernel": Kind.KERNEL,
    "mtia_ccp_events": Kind.KERNEL,
    "gpu_memcpy": Kind.DEVICE_COPY,
    "gpu_memset": Kind.MEMSET,
    "gpu_user_annotation": Kind.OVERLAY,
    "cuda_sync": Kind.OVERLAY,
    "xpu_sync": Kind.OVERLAY,
}
# Each backend has its own categories of calls, such as cuda_runtime and xpu_driver.
_CALL_KINDS = {"runtime": Kind.RUNTIME, "driver": Kind.DRIVER}
_ALLOCATIONS = ("[memory]", "[OutOfMemory]")
_SYNCHRONISATIONS = ("event_record", "event_wait")  # MTIA gives these the category of its kernels
# These have columns of their own.
_TASK_COLUMNS = (
    "device",
    "stream",
    "sycl queue",
    "correlation",
    "bytes",
    "memory bandwidth (GB/s)",
)
_TRIAL = "tickline trial"

# A method of the importer, and its arguments.
_Entry = tuple[Callable[..., None], tuple[Any, ...]]


class TorchProfiler:
    """Starts when it is made."""

    running: TorchProfiler | None = None
    # A profiler that could not be stopped. While it runs, torch cannot start another.
    stranded: TorchProfiler | None = None
    _has_passed_trial = False

    @classmethod
    def problem(cls, torch: Any) -> str | None:
        """Why torch's profiler cannot be used now, or None. The first call runs a trial profile."""
        if cls.stranded and cls.stranded._is_on_own_thread:
            cls.stranded._force_stop()
        if cls.stranded:
            return "an earlier profile left it running"
        if cls._has_passed_trial or cls.running:
            return None
        try:
            trial = cls(torch, Settings(record_shapes=True))
            try:
                handle = torch.autograd._record_function_with_args_enter(_TRIAL)
                torch.autograd._record_function_with_args_exit(handle)
            finally:
                entries = list(trial._finish())
        except Exception as error:
            return describe(error)
        cls._has_passed_trial = any(_TRIAL in arguments for _, arguments in entries)
        return None if cls._has_passed_trial else "it records nothing"

    def __init__(self, torch: Any, settings: Settings) -> None:
        self._torch = torch
        self._settings = settings
        self._owner = os.getpid(), threading.get_native_id()
        self._importer = _recorder.Importer()
        self.device = _device_for(torch, settings)
        self._profiler = torch.autograd.profiler.profile(
            use_kineto=True,
            use_cpu=settings.operators,
            use_device=self.device,
            record_shapes=settings.record_shapes or settings.with_flops,
            profile_memory=settings.profile_memory,
            **(overload_name_options(torch) if settings.overload_names else {}),
        )
        TorchProfiler.running, other_profiler.runs_for_us = self, True
        try:
            self._profiler.__enter__()
        except BaseException:
            self._force_stop()
            raise

    def toggle(self, enable: bool, activity: str) -> None:
        if not hasattr(self._profiler, "toggle_collection_dynamic"):
            note_once("not_paused")
        elif activity == "CPU" or self.device:
            torchs = getattr(self._torch.autograd.ProfilerActivity, activity)
            self._profiler.toggle_collection_dynamic(enable, [torchs])

    def stop(self) -> None:
        if self._owner[0] != os.getpid():
            return  # a forked child's copy, which has only the parent's events
        if not self._is_on_own_thread:
            TorchProfiler.running, TorchProfiler.stranded = None, self
            cause = "torch's profiler can only be stopped on the thread that started it"
            warn_and_note("operators_missing", cause=cause)
            return
        if recording := _recorder.active():
            recording.set_paused(False)
        try:
            for add, arguments in self._finish():
                add(*arguments)
        except Exception as error:
            cause = f"torch's profiler failed at stop ({describe(error)})"
            warn_and_note("operators_missing", cause=cause)
            return
        publish_note("torch_profiler_used")

    @property
    def _is_on_own_thread(self) -> bool:
        return self._owner == (os.getpid(), threading.get_native_id())

    def _finish(self) -> Iterator[_Entry]:
        try:
            if self.device == "cuda" and not self._torch.cuda.is_initialized():
                # Otherwise torch would synchronise with the device, and so create a context on it.
                self._profiler.use_device = None
            self._profiler.__exit__(None, None, None)
        except BaseException:
            self._force_stop()
            raise
        TorchProfiler.running, other_profiler.runs_for_us = None, False
        return self._entries(self._profiler.kineto_results.events())

    def _force_stop(self) -> None:
        """Leave torch able to start again, however much of a start or a stop has happened."""
        autograd = self._torch.autograd
        TorchProfiler.running, TorchProfiler.stranded = None, self
        with suppress(Exception):
            if autograd._profiler_enabled():
                autograd._disable_profiler()
            autograd.profiler._run_on_profiler_stop()
            TorchProfiler.stranded, other_profiler.runs_for_us = None, False

    def _entries(self, events: list[Any]) -> Iterator[_Entry]:
        scope_names = {event.name() for event in events if event.scope() == USER_SCOPE}
        tids: dict[int, int] = {}  # the system's, by torch's number for the thread
        for event in events:
            name, start, place = event.name(), event.start_ns(), event.device_resource_id()
            on_host = event.device_type().name == "CPU"
            if name in _ALLOCATIONS:
                device = -1 if on_host else max(event.device_index(), 0)
                yield self._importer.allocation, (name, start, place, event.nbytes(), device)
                continue
            category = event_category(event, scope_names)
            kind = _KINDS.get(category, _CALL_KINDS.get(category.rpartition("_")[2]))
            if name in _SYNCHRONISATIONS and not on_host:
                kind = Kind.OVERLAY
            times, correlation = (start, start + event.duration_ns()), event.correlation_id()
            if kind in (Kind.OPERATOR, Kind.SCOPE):
                tids[event.start_thread_id()] = place
                ids = -1, place, event.sequence_nr()
                yield self._importer.host, (kind, name, self._arguments(event, tids), *times, *ids)
            elif kind in (Kind.RUNTIME, Kind.DRIVER):
                yield self._importer.host, (kind, name, "", *times, correlation, place, -1)
            elif kind is not None:
                details = event_metadata(event)
                # An XPU's stream is its SYCL queue, as it is when Kineto's own file is read.
                queue = int(details.get("sycl queue", place))
                stream = event.device_index(), queue, int(details.get("bytes", -1))
                columns = ("correlation",) if kind is Kind.OVERLAY else _TASK_COLUMNS
                text = _members({key: details[key] for key in details if key not in columns})
                yield self._importer.device, (kind, name, text, *times, correlation, *stream)

    def _arguments(self, event: Any, tids: dict[int, int]) -> str:
        arguments = {
            "flops": self._settings.with_flops and flops_of(event.name(), event),
            "Overload Name": self._settings.overload_names and event_detail(event, "overload_name"),
            "Fwd thread id": event.fwd_thread_id(),
        }
        if event.scope() == BACKWARD_SCOPE:
            # Backward nodes are recognised by their forward thread. torch gives AccumulateGrad
            # none, so it gets its own thread.
            arguments["Fwd thread id"] = event.fwd_thread_id() or event.start_thread_id()
            arguments["Fwd tid"] = tids.get(event.fwd_thread_id())
        keywords: dict[str, Any] = {}
        if self._settings.record_shapes or self._settings.with_flops:
            keywords = event_detail(event, "kwinputs") or {}
            arguments |= {
                "Input Dims": event_detail(event, "structured_input_shapes", "shapes"),
                "Input Strides": event_detail(event, "structured_input_strides"),
                "Input type": event.dtypes(),
                "Concrete Inputs": ["" if x is None else str(x) for x in event.concrete_inputs()],
            }
        if event.name() == "record_param_comms":
            keywords |= event_metadata(event)
        return _members(keywords | {key: value for key, value in arguments.items() if value})


def _device_for(torch: Any, settings: Settings) -> str | None:
    devices = {name.lower() for name in settings.torch_devices}
    if "privateuse1" in devices:
        return str(torch._C._get_privateuse1_backend_name())
    # Kineto takes CUPTI even to record the CPU alone, so it has to record CUDA in our place.
    if settings.cuda != "no" and torch.version.cuda and torch.cuda.is_available():
        return "cuda"
    return min(devices, default=None)


def _members(arguments: dict[str, Any]) -> str:
    """The inside of a strict JSON object, in which inf and nan are strings."""
    plain = json.loads(json.dumps(arguments, default=str), parse_constant=lambda x: str(float(x)))
    return json.dumps(plain)[1:-1]
