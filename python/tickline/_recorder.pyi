"""The recorder and the decoder of its records, from csrc/core and csrc/capture."""

from collections.abc import Callable, Mapping, Sequence
from types import FrameType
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
def prepare_calls(all: bool, ours: bytes, libraries: Sequence[bytes], /) -> bool: ...
def on_collection(phase: str, info: dict[str, int], /) -> None: ...

# From Python 3.12, by the name of the event.
monitoring_callbacks: dict[str, Callable[..., object]]

# On Python 3.11.
def adopt_thread(frame: FrameType, event: str, argument: object, /) -> None: ...
def hook_threads(on: bool, /) -> int: ...

class OpenScope:
    def close(self) -> None: ...

def open_scope(name: str, /) -> OpenScope: ...

class Recording:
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
def uses_cycle_counter() -> bool: ...
def family_address() -> str: ...
def join_family(address: str, /) -> bool: ...
def followed_settings() -> str | None: ...
def resume_after_fork() -> None: ...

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
    def cut_at(self, ticks: int, /) -> None: ...
    def mark_stopped(self, path: _Bytes, stop: int, /) -> None: ...

_Bytes = bytes

class Decoder:
    done: bool
    unmatched_ends: int
    damaged: int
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
