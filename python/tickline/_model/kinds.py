"""What an event can be."""

from enum import IntEnum

CPU_DEVICE = -1

# torch's RecordScope.
BACKWARD_SCOPE = 1
USER_SCOPE = 7


class Kind(IntEnum):
    """Capture files store these numbers; `Kind` in csrc/core/record.h has the same ones."""

    # Host spans.
    SPAN = 0
    SCOPE = 1  # record_function
    OPERATOR = 2
    CALL = 3  # a Python function
    GC = 4
    TASK = 5  # a task that a worker took from a queue on the host
    HOST_COPY = 6
    RUNTIME = 7  # a call to a device's runtime, which may launch tasks
    DRIVER = 8
    IMPORT = 9
    REQUEST = 10  # of a server; named by its method and route
    CLIENT_CALL = 11  # a query or a call to another service, as OpenTelemetry reports it
    # Device spans.
    KERNEL = 16
    DEVICE_COPY = 17
    MEMSET = 18
    # An overlay is drawn on the timeline but is in no total. One example is a device's own record
    # of a synchronisation.
    OVERLAY = 24
    TURN = 25  # an overlay: a thread worked for a request; _model/requests.py has its names
    AWAIT = 26  # an overlay: the coroutine of this name was suspended, and its calls not traced
    # Marks.
    INSTANT = 32
    COUNTER = 33
    ENQUEUE = 34  # named after its queue
    STEP = 35  # the start of a step that has no ProfilerStep span
    ALLOCATION = 36
    FOREIGN = 37  # another tool's event that no analysis reads, kept only for exports
    WAIT = 38  # says what a thread waited for; its name is one of _model/waits.py


DEVICE_KINDS = (Kind.KERNEL, Kind.DEVICE_COPY, Kind.MEMSET)
LAUNCH_KINDS = (Kind.RUNTIME, Kind.DRIVER)
OVERLAY_KINDS = (Kind.OVERLAY, Kind.TURN, Kind.AWAIT)
COPY_KINDS = (Kind.HOST_COPY, Kind.DEVICE_COPY)

# The `cat` of our own events in a Chrome trace. Where Kineto has a word for it, we use that word.
CATEGORIES = {
    Kind.SPAN: "span",
    Kind.SCOPE: "user_annotation",
    Kind.OPERATOR: "cpu_op",
    Kind.CALL: "python_function",
    Kind.GC: "python_gc",
    Kind.TASK: "queue_task",
    Kind.HOST_COPY: "host_memcpy",
    Kind.RUNTIME: "cuda_runtime",
    Kind.DRIVER: "cuda_driver",
    Kind.IMPORT: "python_import",
    Kind.REQUEST: "server_request",
    Kind.CLIENT_CALL: "client_call",
    Kind.KERNEL: "kernel",
    Kind.DEVICE_COPY: "gpu_memcpy",
    Kind.MEMSET: "gpu_memset",
    Kind.OVERLAY: "cuda_sync",
    Kind.TURN: "request_turn",
    Kind.AWAIT: "python_await",
    Kind.INSTANT: "instant",
    Kind.COUNTER: "counter",
    Kind.ENQUEUE: "queue_enqueue",
    Kind.STEP: "profiler_step",
    Kind.ALLOCATION: "cpu_instant_event",
    Kind.FOREIGN: "",
    Kind.WAIT: "python_wait",
}

# The category of an overlay with which a device marks a step. Its name ends in the step's number.
DEVICE_STEP_CATEGORY = "device_step"
# The category of an overlay during which an overhead budget let every operator be recorded.
DETAIL_CATEGORY = "operator_budget"


class Extra(IntEnum):
    """The sparse columns; `Extra` in csrc/kernels/event_columns.h has the same numbers."""

    ARGS = 0  # row of the trace's argument table
    CORRELATION = 1  # ties a task to its launch; unique within the trace
    # Of a REQUEST and its TURNs, that is the request's number, which is unique within its process.
    BYTES = 2  # copied, set or, with a sign, allocated
    QUEUE = 3  # of a TASK: the label that names its queue
    THREAD_TIME = 4  # nanoseconds on the CPU
    VALUE = 5  # of a COUNTER or a WAIT; the only column of floats
    CLIPPED = 6  # 1: still open when the recording ended
    ASYNC = 7  # 1: ended on another thread, so it has no place in its track's tree
    DEVICE = 8  # of an ALLOCATION on an accelerator
    SEQUENCE = 9  # autograd's sequence number
    EXTERNAL_ID = 10  # Kineto's link from a launch or a device span to its operator
    ADDRESS = 11  # of an ALLOCATION
    TOTAL_ALLOCATED = 12  # of an ALLOCATION: its device's allocated bytes after it
    EVENT_INDEX = 13  # of an ALLOCATION: Kineto's order for events with equal times
    RESUMED = 14  # 1: a generator or coroutine went on, so this span is not a further call
    RECORD_ID = 15  # the "Record function id" that an export adds; only Python has this column
