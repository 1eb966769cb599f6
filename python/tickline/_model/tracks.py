"""Where events happen."""

from typing import NamedTuple

from tickline._model.kinds import CPU_DEVICE


class Process(NamedTuple):
    """A process or a device, as a viewer groups tracks.

    `source` tells apart the recorded processes or merged files of one trace, whose pids and
    stream numbers may repeat.
    """

    pid: int | str
    name: str = ""
    source: int = 0
    rank: int | None = None


class Track(NamedTuple):
    """A thread, an asyncio task or a device stream. Two tracks may have equal fields."""

    process: Process
    tid: int | str | None
    name: str = ""
    device: int | str = CPU_DEVICE
    stream: int | str | None = None
    is_task: bool = False  # it takes turns with others on a thread; `tid` is not that thread's

    @property
    def is_first_thread(self) -> bool:
        return self.tid == self.process.pid
