"""When a queue or a device had nothing running, and why."""

from dataclasses import dataclass

import numpy as np

from tickline._analysis.intervals import Union, union_of
from tickline._analysis.tasks import UNKNOWN_LAUNCH, Tasks
from tickline._model.columns import Int32s, Int64s, Mask

# An idle device starts a task within some microseconds of its launch.
LONGEST_LATENCY_NS = 1_000_000


@dataclass(frozen=True)
class Gaps:
    """The gaps between busy intervals.

    In each gap, the queue is starved from `start` until its next task is launched at `fed`. It then
    waits for that task to start at `end`.
    """

    busy: Union
    start: Int64s
    fed: Int64s
    end: Int64s
    launch_track: Int32s  # of the task that ended the gap, or -1

    @property
    def idle_ns(self) -> int:
        return int((self.end - self.start).sum())

    @property
    def starved_ns(self) -> int:
        return int((self.fed - self.start).sum())

    @property
    def unknown_ns(self) -> int:
        return int((self.end - self.start)[self.launch_track < 0].sum())

    @property
    def is_stall(self) -> Mask:
        """The gaps in which a task that had been launched took far too long to start."""
        return np.logical_and(self.launch_track >= 0, self.end - self.fed > LONGEST_LATENCY_NS)

    @property
    def stalled_ns(self) -> int:
        return int((self.end - self.fed)[self.is_stall].sum())

    @property
    def latency_ns(self) -> int:
        return self.idle_ns - self.starved_ns - self.unknown_ns


def gaps_of(tasks: Tasks) -> Gaps:
    busy = union_of(tasks.start, tasks.end)
    start, end, next_task = busy.end[:-1], busy.start[1:], busy.first[1:]
    launch = tasks.launch[next_task]
    fed = np.where(launch == UNKNOWN_LAUNCH, start, np.clip(launch, start, end))
    return Gaps(busy, start, fed, end, tasks.launch_track[next_task])
