"""When a queue or a device had nothing running, and why."""

from dataclasses import dataclass

import numpy as np

from tickline._analysis.tasks import UNKNOWN_LAUNCH, Tasks
from tickline._model.columns import Events, Int32s, Int64s


@dataclass(frozen=True)
class Union:
    """Disjoint intervals in order. `first` is the row of the interval that opened each."""

    start: Int64s
    end: Int64s
    first: Int64s

    @property
    def length(self) -> int:
        return int((self.end - self.start).sum())

    def overlap(self, start: Int64s, end: Int64s) -> Int64s:
        """How much of each given interval is covered."""
        return self._covered_before(end) - self._covered_before(start)

    def shared_with(self, other: "Union") -> int:
        return int(self.overlap(other.start, other.end).sum())

    def _covered_before(self, times: Int64s) -> Int64s:
        if not len(self.start):
            return np.zeros_like(times)
        latest = np.maximum(np.searchsorted(self.start, times, side="right") - 1, 0)
        lengths = self.end - self.start
        earlier = np.cumsum(lengths) - lengths
        covered: Int64s = earlier[latest] + np.clip(times - self.start[latest], 0, lengths[latest])
        return covered


def union_of(start: Int64s, end: Int64s) -> Union:
    """The union of intervals that are sorted by start."""
    if not len(start):
        return Union(start, end, start)
    reach = np.maximum.accumulate(end)
    first = np.flatnonzero(np.append(True, start[1:] > reach[:-1]))
    return Union(start[first], reach[np.append(first[1:], len(start)) - 1], first)


def union_of_rows(events: Events, rows: Int64s) -> Union:
    rows = rows[np.argsort(events.start[rows], kind="stable")]
    return union_of(events.start[rows], events.end(rows))


@dataclass(frozen=True)
class Gaps:
    """The gaps between busy intervals. Each is starved from `start` to `fed`."""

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
    def latency_ns(self) -> int:
        return self.idle_ns - self.starved_ns - self.unknown_ns


def gaps_of(tasks: Tasks) -> Gaps:
    busy = union_of(tasks.start, tasks.end)
    start, end, next_task = busy.end[:-1], busy.start[1:], busy.first[1:]
    launch = tasks.launch[next_task]
    fed = np.where(launch == UNKNOWN_LAUNCH, start, np.clip(launch, start, end))
    return Gaps(busy, start, fed, end, tasks.launch_track[next_task])
