"""How each producer of Chrome traces writes a device's work.

Kineto's present categories are tickline's own, and are in `_model/kinds.py`.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from tickline._model.kinds import DETAIL_CATEGORY, DEVICE_STEP_CATEGORY, Kind

MTIA_TASKS = "mtia_ccp_events"
# XProf writes the traces of JAX and TensorFlow 2. It ends each with `{}`, which is no lost event.
XPROF_PROCESS = re.compile(r"/host:CPU|/device:[A-Z]+:\d")


class Tracks(NamedTuple):
    """Patterns that match the start of a process's name and of a thread's name."""

    process: str
    thread: str = ""


class Dialect(NamedTuple):
    """A producer is recognised by its `categories`, or by spans on its `streams`.

    The other fields apply only in the second case, and only to spans of no known category.
    """

    categories: Mapping[Kind, tuple[str, ...]] = {}
    # Where the tasks are. The patterns capture `stream`, and may capture `device` and `machine`.
    streams: Tracks | None = None
    restating: tuple[Tracks, ...] = ()  # these show the same work again, so they are in no total
    # If so, a track with an id that no task has restates nothing: it is a stream of another name.
    only_tasks_have_ids: bool = False
    # Spans here show that some of the tasks, which cannot be told from the rest, are communication.
    collectives: Tracks | None = None
    steps: Tracks | None = None  # spans here that are named like `step_names` are the steps
    step_names: str = ""
    host: Tracks | None = None  # these are host work, though they may be named after a device
    # A host span launched the tasks that have its id; chrome_event.cpp lists the arguments that
    # hold one. A span with an id and a name like this is a runtime call even if it has no task.
    calls: str | None = None


KINETO = Dialect(
    categories={
        Kind.RUNTIME: ("privateuse1_runtime",),
        Kind.DRIVER: ("privateuse1_driver",),
        Kind.OVERLAY: (
            *("gpu_user_annotation", "Trace", "overhead", "cuda_profiler_range", "cuda_event"),
            *(DEVICE_STEP_CATEGORY, DETAIL_CATEGORY),
        ),
    }
)
KINETO_UNTIL_2022 = Dialect(
    categories={
        Kind.OPERATOR: ("Operator",),
        Kind.RUNTIME: ("Runtime",),
        Kind.KERNEL: ("Kernel",),
        Kind.DEVICE_COPY: ("Memcpy",),
        Kind.MEMSET: ("Memset",),
    }
)
KINETO_ON_MTIA = Dialect(categories={Kind.RUNTIME: ("mtia_runtime",), Kind.KERNEL: (MTIA_TASKS,)})
# Its tasks have Kineto's usual categories, and the scanner takes their "sycl queue" for a stream.
KINETO_ON_XPU = Dialect(
    categories={
        Kind.RUNTIME: ("xpu_runtime",),
        Kind.DRIVER: ("xpu_driver",),
        Kind.OVERLAY: ("xpu_sync", "xpu_scope_profiler"),
    }
)
VIZTRACER = Dialect(categories={Kind.CALL: ("FEE", "fee")})

# JAX, and TensorFlow 2.
_XLA_GPU = r"(?P<machine>.*)/device:GPU:(?P<device>\d{1,9})(?: |$)"
XLA = Dialect(
    streams=Tracks(_XLA_GPU, r"Stream #(?P<stream>\d{1,18})"),
    restating=(Tracks(_XLA_GPU, r"(?!Stream)."),),
    only_tasks_have_ids=True,
    calls="",
)

_TENSORFLOW_GPU = r"(?P<machine>.*)/(?:gpu|device:GPU):(?P<device>\d{1,9})"
TENSORFLOW_1 = Dialect(
    streams=Tracks(_TENSORFLOW_GPU + r"/stream:(?P<stream>\d{1,18}) Compute"),
    restating=(Tracks(_TENSORFLOW_GPU + "/(?:stream:all|memcpy) Compute"),),
    host=Tracks(_TENSORFLOW_GPU + " Compute"),  # where the executor launches each operator
)

_HCCL = Tracks(r"(?:HCCL|Communication)(?: \(NPU|$)")
_STEP_TRACE = Tracks("Ascend Hardware", "Step Trace")
ASCEND = Dialect(
    streams=Tracks(
        r"Ascend Hardware(?: \(NPU (?P<device>\d{1,9})\))?", r"Stream (?P<stream>\d{1,18})"
    ),
    restating=(Tracks("Overlap Analysis"), _HCCL, _STEP_TRACE),
    collectives=_HCCL,
    steps=_STEP_TRACE,
    step_names=r"Iteration \d{1,18}$",
    calls="Node@launch|.*Synchronize",
)

DIALECTS = (
    *(KINETO, KINETO_UNTIL_2022, KINETO_ON_MTIA, KINETO_ON_XPU, VIZTRACER),
    *(XLA, TENSORFLOW_1, ASCEND),
)
