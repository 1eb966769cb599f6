"""The recorder and the decoder of its records, from csrc/core and csrc/capture."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from types import CodeType
from typing import Any, Literal, Self, SupportsFloat, TypeAlias, TypeVar, final, overload

import numpy as np
from numpy.typing import NDArray

from tickline._kernels import EventColumns

_Function = TypeVar("_Function", bound=Callable[..., Any])

SMALLEST_BUDGET: int
bridge_api: int
c_api: object

def _python_imports() -> list[tuple[str, str]]:
    """For tests: the module and attribute of everything that the C++ code imports by name."""

def _shared_enums() -> dict[str, dict[str, int]]:
    """For tests: the enumerators of each C++ enum that the Python code has a copy of."""

def _shared_constants() -> dict[str, object]:
    """For tests: each C++ constant that the Python code has a copy of, by its C++ name."""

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

class record_function:
    name: str
    args: str | None
    def __init__(self, name: str, args: str | None = None) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, exc_type: Any, exc_value: Any, traceback: Any, /) -> None: ...
    def __call__(self, function: _Function, /) -> _Function: ...

def add_scope_attribute(name: str, value: object, /) -> None:
    """Set an attribute of the class `record_function`, which is otherwise immutable."""

def count_scope_args_as_inputs(wanted: bool, /) -> None: ...
def instant(name: str, /, **arguments: object) -> None: ...
def counter(name: str, value: SupportsFloat) -> None: ...
def make_span(
    kind: int, name: str, number: int, queue: str, json: bytes, is_resumed: bool = False, /
) -> Span: ...
def resumption_of(span: Span, /) -> Span:
    """A span like this one, which does not count as a further call."""

def mark_enqueue(queue: str, ticket: int, /) -> None: ...
def mark_wait(role: str, key: int, value: float, /) -> None:
    """Record a mark of the kind WAIT. A key or a value of 0 stands for none."""

def mark_step(name: str, /) -> None: ...
def note_step(ticks_before: int, /) -> None:
    """Tell the operators' budget that a step has just been marked."""

def start_operator_budget(share: float, operator_ns: float, switcher: int, /) -> None:
    """`switcher` is the address of the bridge's function that switches operators off and on."""

def stop_operator_budget() -> None: ...
def flush_operator_budget() -> None: ...
def set_code_roots(ours: bytes, libraries: Sequence[bytes], /) -> None:
    """The folders that decide whose code a file is. Call it before the next two functions."""

def is_library_file(path: bytes, /) -> bool: ...
def own_file_of(code: CodeType, /) -> bytes:
    """The file as spans and samples name it, or b"" if the code is not the user's."""

def prepare_calls(
    program: bool, library: bool, modules: bool, imports: bool, named: Sequence[str], /
) -> bool: ...
def record_frames(begin: bool, /) -> None: ...
def hide_calls(hide: bool, /) -> None: ...
def watch_calls(max_overhead: float, call_ns: float, open_frames: bool, /) -> None:
    """Set up the watching hooks, which keep to a budget, or record frames that were open already.

    `call_ns` is what recording one call costs. A `max_overhead` of 0 is no budget.
    """

def record_idle_thread(tid: int, codes: Sequence[CodeType], /) -> None:
    """Give these frames spans from `watch_calls` until now, unless the thread has made a call."""

def start_quiet_thread(function: Callable[[], object], /) -> None:
    """Run `function` on a real thread that takes no signals, whatever `_thread` has become."""

def on_collection(phase: str, info: dict[str, int], /) -> None: ...

# Only on Python 3.12 and later: the sys.monitoring callback for each event, by the event's name.
monitoring_callbacks: dict[str, Callable[..., object]]
watching_callbacks: dict[str, Callable[..., object]]

# The next six functions exist only on Python 3.11.
def hook_threads(watching: bool, share: float, call_ns: float, step_ns: float, /) -> bool:
    """Install the profile hook on every thread. Returns False if another tool held it on any.

    Unless `share` is 0, the hook removes itself once it has cost more than that share of the time.
    """

def take_names_read() -> dict[str, set[str]]:
    """For each of the program's modules that imported another: the names in its code that ran."""

def hook_was_removed() -> bool: ...
def unhook_threads() -> bool:
    """Remove the profile hook. Returns False if another tool had replaced it on any thread."""

def hook_this_thread() -> bool: ...
def unhook_this_thread() -> None: ...
def check_ending_thread() -> None: ...

class Request:
    """Its methods do nothing once it has finished, or its recording has stopped."""

    def branch(self) -> int:
        """The number of a new strand, which is a task or a piece of pool work."""

    def record_turn(self, name: str, start: int, strand: int, parent: int, /) -> None:
        """The calling thread has worked on this strand from `start`, in ticks, until now."""

# Pool work sets this to the request and the strand that it is for.
strand_on_thread: ContextVar[tuple[Request, int]]

def current_strand() -> tuple[Request, int] | None:
    """The request and the strand for which this thread is working."""

def serve_wsgi(app: Any, environ: Any, start_response: Any, /) -> Any:
    """Call the application, and record the request until its result has been sent."""

def serve_asgi(app: Any, scope: Any, receive: Any, send: Any, /) -> Any:
    """Call the application, and record the request as its result is awaited."""

def with_arrival(arguments: tuple[Any, ...], /) -> tuple[Any, ...] | None:
    """A method's arguments, with the ASGI application after `self` wrapped for one request."""

def with_followed_task(arguments: tuple[Any, ...], /) -> tuple[Any, ...] | None:
    """Those of `create_task`, so that the task counts for the ASGI request that is running."""

def following_tasks(create_task: Callable[..., Any], /) -> Any:
    """A native method that calls this one through `with_followed_task`."""

ROUTE_KEY: str

def set_route_namers(
    names: dict[tuple[str | None, str | None], str],
    new_name: Callable[[str | None, str | None], str],
    under_mounts: Callable[[Any, Any, str | None], str | None],
    /,
) -> None: ...
def set_await_namer(
    namer: Callable[[list[tuple[CodeType, int]], CodeType | None], str], /
) -> None: ...
def record_finished(kind: int, name: str, start: int, json: str, /) -> None:
    """Record a span from `start`, in ticks, until now."""

def keep_slow(folder: bytes, threshold_ns: int, max_bytes: int, /) -> None: ...
def stop_keeping_slow() -> None: ...

class OpenScope:
    def close(self) -> None: ...

def open_scope(name: str, /) -> OpenScope: ...

class Tally:
    """Counts what happened to the child processes that tried to record for a profile."""

    joined: int  # capture files that were created
    removed: int  # capture files that were deleted to make room
    refused: int  # children that could not create their file
    cause: int  # the errno of the latest such failure
    def count_removed(self) -> None: ...
    def count_bytes(self, change: int, /) -> None:
        """Change the total that is set against a budget which the processes share."""

class Recording:
    path: bytes
    def descriptor(self) -> int: ...
    def children(self) -> Tally | None: ...
    @property
    def run(self) -> int: ...
    def add_fact(self, json: str, /) -> bool: ...
    def name_live_threads(self, names_by_tid: Mapping[int, bytes], /) -> list[int]:
        """Returns the tids of the threads that have recorded nothing, so no log names them."""

    def set_paused(self, paused: bool, /) -> None: ...
    # Both return None once the recording has stopped, and in a forked child.
    def snapshot(self) -> Capture | None: ...
    def stop(self) -> Capture | None: ...

def start(
    max_bytes: int,
    overwrite: bool,
    thread_time: bool,
    max_run_bytes: int,
    sample_bytes: int,
    folder: bytes,
    children_folder: bytes,
    settings: str,
    records_children: bool,
    /,
) -> Recording | None:
    """Start recording. Returns None if another recording is already active."""

def active() -> Recording | None: ...

class Sampler:
    """The state of a run's sampler, which all its processes share."""

    pid: int
    is_alive: bool
    unreadable: int  # processes whose memory it may not read
    unwritable: int  # processes for whose samples it could not create a file
    cause: int  # the errno of the latest such failure
    def launch(
        self, command: Sequence[bytes], environment: Sequence[bytes], parent_reaps: bool, /
    ) -> None: ...
    def await_answer(self, seconds: float, /) -> bool:
        """Wait until it has seen every enrolment, and has ended this thread's samples."""

    def retry_with_permission(self) -> None:
        """From now on, a process that enrols names the sampler as one that may read it."""

def sampler_of(recording: Recording, /) -> Sampler | None: ...
def enrol_with_sampler(recording: Recording, main_file: str, /) -> bool:
    """Ask to be sampled. Returns False if this interpreter is not laid out as expected."""

def leave_sampler() -> None: ...
def pause_sampler(paused: bool, /) -> None: ...
def show_sampler_tasks(tasks_by_loop: dict[Any, Any], /) -> None: ...
def give_record_ids(wanted: bool, /) -> None: ...
def relay_scopes(wanted: bool, /) -> None: ...
def uses_cycle_counter() -> bool: ...

# Holds at most one callback. With `thread_time`, it is called whenever a thread runs a task for the
# first time, with the name of the task's library: "asyncio", "trio" or "greenlet".
on_new_task: list[Callable[[str], None]]

def switch_task_clock(task: object, /) -> None:
    """Charge this thread's CPU time to `task` from now on, or to no task if it is None."""

def attributes_of(value: object, /) -> dict[str, Any]:
    """Like vars(), but runs none of the object's code, and returns {} if it has no __dict__."""

# The program may have frozen or mocked the `time` module, so we read the clocks ourselves.
def monotonic_ns() -> int: ...
def thread_time_ns() -> int: ...
def ticks() -> int: ...
def skip_since(ticks: int, /) -> None:
    """Subtract the time since `ticks` from the spans that are open on this thread."""

class Importer:
    """Adds events that another profiler recorded after this object was created.

    Times are Unix nanoseconds. An id of -1 means that the event has none.
    """

    def host(self, kind: int, name: str, args: str, start: int, end: int, /, *ids: int) -> None:
        """`ids` are a correlation id, a tid and a sequence number."""

    def device(self, kind: int, name: str, args: str, start: int, end: int, /, *ids: int) -> None:
        """`ids` are a correlation id, a device, a stream and the bytes moved."""

    def allocation(self, name: str, time: int, tid: int, nbytes: int, device: int, /) -> None: ...

class CudaUnavailable(Exception): ...

class CudaWatch:
    def wait(self) -> bool:
        """Block until CUDA has been initialised. Returns False if cancelled first."""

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
def process_tree_address() -> str:
    """What a spawned child needs to find the process tree's control block. Empty if it cannot."""

def join_process_tree(address: str, /) -> bool:
    """Switch to an ancestor's control block. Returns whether that succeeded."""

def followed_settings() -> str | None:
    """The published settings of the ancestor that this process is recording for, if any."""

def resume_after_fork() -> None: ...
def is_of_ended_child(path: bytes, /) -> bool:
    """Whether this is the capture file of a child process that is no longer writing to it."""

class CaptureError(Exception): ...
class EmptyCapture(CaptureError): ...

class Capture:
    """One process's recording. `start`, `stop`, `cutoff` and `calibrated` are in ticks."""

    version: int
    run: int
    boot: int
    pid: int
    is_child: int
    is_excerpt: int  # it is a stretch that `keep_slow` saved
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
    samples: Capture | None  # the file of the process's samples
    samples_problem: str  # why that cannot be read
    def __init__(self, path: _Bytes, /) -> None: ...
    def facts(self) -> list[str]: ...
    def lost_stretches(self) -> list[tuple[int, int, int]]:
        """Each has a tid, and the ticks from and to which that thread's events are missing."""

    def count_events(self) -> tuple[int, int]:
        """Returns the number of spans and the number of marks."""

    def cut_at(self, ticks: int, /) -> None: ...
    def cut_at_present(self, ns_per_tick: float, /) -> None: ...
    def mark_stopped(self, path: _Bytes, stop: int, /) -> None: ...

_Bytes = bytes

_Decoded: TypeAlias = tuple[
    EventColumns, EventColumns, EventColumns, tuple[NDArray[np.uint8], NDArray[np.int64]]
]

class Decoder:
    """csrc/capture/decoder.h describes these. Events come as spans, marks, overlays, arguments."""

    unmatched_ends: int
    damaged: int
    vanished: int
    abandoned: int
    unnamed: int
    cuts: list[int]
    estimated_labels: set[int]  # of the functions whose later calls are known only from samples
    def __init__(
        self, captures: Sequence[Capture], origin: int, ns_per_tick: float, keep_args: bool, /
    ) -> None: ...
    def decode_all(self) -> _Decoded: ...
    def index(self, events_per_window: int, /) -> _Decoded: ...
    def between(self, start: int, end: int, is_chosen: Sequence[bool], /) -> _Decoded: ...
    def samples(self) -> dict[str, Any]:
        """The fields of `Samples`, with a `capture` and a `tid` in place of `track`."""

    def own_files(self) -> list[str]: ...
    def coroutines(self) -> list[str]: ...
    def labels(self) -> list[tuple[str, int]]: ...
    def tracks(self) -> list[tuple[int, Literal["thread", "task", "stream"], int, int, str]]:
        """Returns each track's capture index, type, tid or stream id, device and name."""
