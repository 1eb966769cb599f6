"""The table of sources. Each is imported only by a profile that wants it."""

from collections.abc import Callable
from typing import NamedTuple

from tickline._record.settings import Settings


class Entry(NamedTuple):
    location: str  # of the Source subclass
    loss: str  # what a note says if the source fails
    is_wanted: Callable[[Settings], bool]
    title: str = ""  # of its line in `tickline doctor`, if it has one
    library: str = ""  # the source starts only once the program has imported this module
    # It starts after the others and stops before them, so that it does not record their work.
    is_innermost: bool = False


# They start in this order, and stop in the opposite one.
SOURCES = (
    Entry(
        "_record.sources.exec_calls:ExecCalls",
        "a process that replaces itself with exec will not be noted",
        lambda settings: True,
    ),
    Entry(
        "_record.sources.thread_names:ThreadNames",
        "some threads may have the wrong names",
        lambda settings: True,
    ),
    Entry(
        "_record.sources.torch.rank:Rank",
        "this process's rank is missing",
        lambda settings: True,
    ),
    Entry(
        "_record.sources.sampling:Sampling",
        "samples are missing",
        lambda settings: settings.sample_hz > 0,
        title="Samples",
    ),
    Entry(
        "_record.sources.calls:Calls",
        "calls are not traced",
        lambda settings: settings.asks_for_calls or bool(settings.named_calls),
        title="Python calls",
        is_innermost=True,
    ),
    Entry(
        "_record.sources.unused_imports:UnusedImports",
        "unused imports are not known",
        lambda settings: settings.imports and settings.calls != "none",
    ),
    Entry(
        "_record.sources.torch.source:Operators",
        "torch's operators are missing",
        lambda settings: settings.operators or bool(settings.torch_devices),
        title="PyTorch",
        library="torch",
    ),
    Entry(
        "_record.sources.torch.gpus:Gpus",
        "the GPUs are not named",
        lambda settings: (
            settings.operators or settings.cuda != "no" or bool(settings.torch_devices)
        ),
        library="torch",
    ),
    # After torch, because it uses the copy of libcupti that torch loads.
    Entry(
        "_record.sources.cuda.source:Cuda",
        "CUDA is not recorded",
        lambda settings: settings.cuda != "no",
        title="CUDA",
    ),
    Entry(
        "_record.sources.executors:Executors",
        "executors are not recorded",
        lambda settings: settings.executors,
    ),
    Entry(
        "_record.sources.servers:Servers",
        "requests are not recorded",
        lambda settings: settings.servers,
    ),
    Entry(
        "_record.sources.request_work:RequestWork",
        "the tasks and pool work of requests are missing",
        lambda settings: True,
        library="tickline._record.serving.apps",
    ),
    Entry(
        "_record.sources.keep_slow:KeepSlow",
        "slow requests and steps are not saved",
        lambda settings: settings.keep_slow_ns > 0,
    ),
    Entry(
        "_record.sources.waits:Waits",
        "waits between threads are not recorded",
        lambda settings: settings.executors,
    ),
    Entry(
        "_record.sources.task_clocks:TaskClocks",
        "a task's time on the CPU may include that of other tasks",
        lambda settings: settings.thread_time,
    ),
)
