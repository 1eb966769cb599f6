"""Drives torch's own profiler, and puts its events into our recording when it stops."""

from __future__ import annotations

import json
import os
import threading
from typing import Any

from tickline import _recorder
from tickline._capture.facts import publish_note, warn_and_note
from tickline._capture.settings import Settings
from tickline._model.kinds import Kind
from tickline._model.notes import Note

_KINDS = {
    "cpu_op": Kind.OPERATOR,
    "user_annotation": Kind.SCOPE,
    "cuda_driver": Kind.DRIVER,
    "kernel": Kind.KERNEL,
    "mtia_ccp_events": Kind.KERNEL,
    "gpu_memcpy": Kind.DEVICE_COPY,
    "gpu_memset": Kind.MEMSET,
    "gpu_user_annotation": Kind.OVERLAY,
    "cuda_sync": Kind.OVERLAY,
}
_ALLOCATIONS = ("[memory]", "[OutOfMemory]")
_SYNCHRONISATIONS = ("event_record", "event_wait")  # which MTIA files among its work


class TorchProfiler:
    running = False

    def __init__(self, torch: Any, settings: Settings) -> None:
        self._torch = torch
        self._overload_names = settings.overload_names
        self._owner = os.getpid(), threading.get_ident()
        self._importer = _recorder.Importer()
        devices = {name.lower() for name in settings.torch_devices}
        if "privateuse1" in devices:
            devices = {torch._C._get_privateuse1_backend_name()}
        self._profiler = torch.autograd.profiler.profile(
            use_kineto=True,
            use_cpu=settings.operators,
            use_device=min(devices, default=None),
            record_shapes=settings.record_shapes,
            profile_memory=settings.profile_memory,
            with_flops=settings.with_flops,
            experimental_config=torch._C._profiler._ExperimentalConfig(
                capture_overload_names=settings.overload_names
            ),
        )
        self._profiler.__enter__()
        TorchProfiler.running = True

    def toggle(self, enable: bool, activity: str) -> None:
        torchs = getattr(self._torch.profiler.ProfilerActivity, activity)
        self._profiler.toggle_collection_dynamic(enable, [torchs])

    def stop(self) -> None:
        if self._owner[0] != os.getpid():
            return  # a forked child's copy, which has only the parent's events
        TorchProfiler.running = False
        if self._owner[1] != threading.get_ident():
            message = "operators are missing: torch's profiler only stops on the thread it began on"
            warn_and_note("operators_missing", message)
            return
        self._profiler.__exit__(None, None, None)
        if recording := _recorder.active():
            recording.set_paused(False)
        for event in self._profiler.kineto_results.events():
            self._add(event)
        message = "operators come from torch's own profiler, which misses other Python threads"
        publish_note(Note("torch_profiler_used", 1, message))

    def _add(self, event: Any) -> None:
        name, start, category = event.name(), event.start_ns(), event.activity_type()
        on_host = event.device_type().name == "CPU"
        if name in _ALLOCATIONS:
            device = -1 if on_host else max(event.device_index(), 0)
            return self._importer.allocation(
                name, start, event.device_resource_id(), event.nbytes(), device
            )
        kind = Kind.RUNTIME if category.endswith("_runtime") else _KINDS.get(category)
        if kind is None:
            return None
        if name in _SYNCHRONISATIONS and not on_host:
            kind = Kind.OVERLAY
        end, correlation = start + event.duration_ns(), event.correlation_id()
        place = event.device_resource_id()
        if kind in (Kind.OPERATOR, Kind.SCOPE):
            ids = -1, place, event.sequence_nr()
            return self._importer.host(kind, name, self._arguments(event), start, end, *ids)
        if kind in (Kind.RUNTIME, Kind.DRIVER):
            return self._importer.host(kind, name, "", start, end, correlation, place, -1)
        stream = event.device_index(), place, _bytes_moved(event)
        return self._importer.device(kind, name, "", start, end, correlation, *stream)

    def _arguments(self, event: Any) -> str:
        arguments = {
            "Input Dims": event.structured_input_shapes(),
            "Input type": event.dtypes(),
            "flops": event.flops(),
            "Overload Name": self._overload_names and event.overload_name(),
            "Fwd thread id": event.fwd_thread_id(),
        }
        return json.dumps({key: value for key, value in arguments.items() if value})[1:-1]


def _bytes_moved(event: Any) -> int:
    try:
        return int(json.loads(f"{{{event.metadata_json()}}}")["bytes"])
    except (ValueError, KeyError, TypeError):
        return -1
