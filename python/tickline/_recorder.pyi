"""The recorder and the decoder of its records, from csrc/core and csrc/capture."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self, SupportsFloat, TypeVar, final, overload

import numpy as np
from numpy.typing import NDArray

from tickline._kernels import EventColumns

_Function = TypeVar("_Function", bound=Callable[..., Any])

SMALLEST_BUDGET: int
bridge_api: int
c_api: object

@final
class Span:
    @property
    def name(self) -> str: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...
    def __call__(self, function: _Function, /) -> _Function: ...

@overload
def span(name: str, /, **arguments: object) -> Span: ...
@overload
def span(function: _Function, /) -> _Function: ...
def record_function(name: str, args: str | None = None) -> Span: ...
def instant(name: str, /, **arguments: object) -> None: ...
def counter(name: str, value: SupportsFloat) -> None: ...
def make_span(kind: int, name: str, number: int, queue: str, json: bytes, /) -> Span: ...
def mark_enqueue(queue: str, ticket: int, /) -> None: ...
def mark_step(name: str, /) -> None: ...
def prepare_calls(
    program: bool, library: bool, modules: bool, ours: bytes, libraries: Sequence[bytes], /
) -> bool: ...
def record_frames(begin: bool, /) -> None: ...
def mute_calls(mute: bool, /) -> None: ...
def on_collection(phase: str, info: dict[str, int], /) -> None: ...

# From Python 3.12, by the name of the event.
monitoring_callbacks: dict[str, Callable[..., object]]

# On Python 3.11.
def hook_threads() -> bool:
    """Whether every thread's hook was free."""

def unhook_threads() -> bool:
    """Whether every thread kept the hook throughout."""

def hook_new_thread() -> bool: ...
def check_ending_thread() -> None: ...

class OpenScope:
    def close(self) -> None: ...

def open_scope(name: str, /) -> OpenScope: ...

class Tally:
    """Of the children of a run: files made, files removed for room, and files refused, with why."""

    joined: int
    made_way: int
    refused: int
    cause: int
    def count_made_way(self) -> None: ...

class Recording:
    path: bytes
    def descriptor(self) -> int: ...
    def children(self) -> Tally | None: ...
    @property
    def run(self) -> int: ...
    def add_fact(self, json: str, /) -> None: ...
    def name_live_threads(self, names_by_tid: Mapping[int, bytes], /) -> None: ...
    def set_paused(self, paused: bool, /) -> None: ...
    # Both give None once the recording has stopped, and in a forked child.
    def snapshot(self) -> Capture | None: ...
    def stop(self) -> Capture | None: ...

def start(
    max_bytes: int,
    overwrite: bool,
    thread_time: bool,
    folder: bytes,
    children_folder: bytes,
    settings: str,
    /,
) -> Recording | None:
    """None if another recording is active."""

def active() -> Recording | None: ...
def give_record_ids(wanted: bool, /) -> None: ...
def relay_scopes(wanted: bool, /) -> None: ...
def uses_cycle_counter() -> bool: ...

# Under `thread_time`, its one item is told the library of each task that is new to a thread.
on_new_task: list[Callable[[str], None]]

def switch_task_clock(task: object, /) -> None:
    """From now this thread's time on the CPU is that task's, or with None no task's."""

def attributes_of(value: object, /) -> dict[str, Any]:
    """As vars(), but it runs none of the object's code, and is empty if there are none."""

def ticks() -> int: ...
def skip_since(ticks: int, /) -> None:
    """Take the time since then out of the spans that this thread is in."""

class Importer:
    """Adds events that another profiler timed, in Unix time, since this was made. -1 is none."""

    def host(self, kind: int, name: str, args: str, start: int, end: int, /, *ids: int) -> None:
        """`ids` are a correlation, a tid and a sequence number."""

    def device(self, kind: int, name: str, args: str, start: int, end: int, /, *ids: int) -> None:
        """`ids` are a correlation, a device, a stream and the bytes moved."""

    def allocation(self, name: str, time: int, tid: int, nbytes: int, device: int, /) -> None: ...

class CudaUnavailable(Exception): ...

class CudaWatch:
    def wait(self) -> bool:
        """Until CUDA has been initialised; False if cancelled first."""

    def cancel(self) -> None: ...

def loaded_library(prefix: str, /) -> bytes: ...
def cuda_driver_version() -> int: ...
def cuda_driver_is_loaded() -> bool: ...
def cuda_is_initialised() -> bool: ...
def cuda_has_context() -> bool: ...
def start_cuda(library: bytes, /) -> int:
    """Returns CUPTI's version."""

def warm_up_cuda(library: bytes, max_bytes: int, /) -> None: ...
def end_cuda_warm_up() -> None: ...
def enable_cuda(enabled: bool, /) -> None: ...
def flush_cuda() -> None: ...
def stop_cuda() -> None: ...
def family_address() -> str: ...
def join_family(address: str, /) -> bool: ...
def followed_settings() -> str | None: ...
def resume_after_fork() -> None: ...
def is_of_ended_child(path: bytes, /) -> bool:
    """Whether this capture file is a child process's, and no longer written."""

class CaptureError(Exception): ...
class EmptyCapture(CaptureError): ...

class Capture:
    """`start`, `stop`, `cutoff` and `calibrated` are in ticks."""

    run: int
    boot: int
    pid: int
    is_child: int
    clock: int
    max_bytes: int
    start: int
    start_ns: int
    start_unix_ns: int
    ns_per_tick: float
    calibrated: int
    stop: int
    cutoff: int
    dropped_spans: int
    dropped_marks: int
    overwritten_spans: int
    overwritten_marks: int
    lost_ends: int
    failure: int
    is_live: bool
    is_cut_short: bool
    bytes: int
    unreadable_bytes: int
    def __init__(self, path: _Bytes, /) -> None: ...
    def facts(self) -> list[str]: ...
    def kinds(self) -> set[int]: ...
    def count_events(self) -> tuple[int, int]:
        """Its spans and its marks."""

    def cut_at(self, ticks: int, /) -> None: ...
    def mark_stopped(self, path: _Bytes, stop: int, /) -> None: ...

_Bytes = bytes

class Decoder:
    done: bool
    unmatched_ends: int
    damaged: int
    vanished: int
    def __init__(
        self, captures: Sequence[Capture], origin: int, ns_per_tick: float, keep_args: bool, /
    ) -> None: ...
    def next(
        self, max_bytes: int, /
    ) -> tuple[
        EventColumns,
        EventColumns,
        EventColumns,
        tuple[NDArray[np.uint8], NDArray[np.int64]],
        int,
    ]:
        """Spans, marks, overlays, arguments, and how many spans last -1."""

    def labels_from(self, first: int, /) -> list[tuple[str, int]]: ...
    def tracks_from(
        self, first: int, /
    ) -> list[tuple[int, Literal["thread", "task", "stream"], int, int, str]]:
        """Capture, type, tid or stream, device and name."""
