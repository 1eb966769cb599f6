"""Sets of time intervals.

A small trace makes hundreds of calls here on short arrays, so this uses the methods of arrays in
place of NumPy's functions, whose wrappers would take longer than the work.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tickline._model.columns import NO_ROWS, Events, Int64s, Mask
from tickline._model.windows import EARLIEST


@dataclass(frozen=True)
class Union:
    """Sorted intervals that do not overlap. `first` is the index of the input that began each."""

    start: Int64s
    end: Int64s
    first: Int64s

    @property
    def length(self) -> int:
        return int((self.end - self.start).sum())

    def overlap(self, start: Int64s, end: Int64s) -> Int64s:
        """How much of each given interval is covered."""
        return self._covered_before(end) - self._covered_before(start)

    def covers(self, times: Int64s) -> Mask:
        """Which of these instants lie inside an interval. An interval does not include its end."""
        latest_end = np.concatenate([[EARLIEST], self.end])[self.start.searchsorted(times, "right")]
        is_covered: Mask = times < latest_end
        return is_covered

    def __or__(self, other: "Union") -> "Union":
        start = np.concatenate([self.start, other.start])
        return unsorted_union(start, np.concatenate([self.end, other.end]))

    def __and__(self, other: "Union") -> "Union":
        return self._where(other, inside=True)

    def __sub__(self, other: "Union") -> "Union":
        return self._where(other, inside=False)

    def _where(self, other: "Union", *, inside: bool) -> "Union":
        if not len(self.start):
            return self
        edges = np.concatenate([self.start, self.end, other.start, other.end])
        edges.sort()
        edges = edges[_starts_run(edges[1:] != edges[:-1])]
        kept = self.covers(edges[:-1]) & (other.covers(edges[:-1]) == inside)
        return union_of(edges[:-1][kept], edges[1:][kept])

    def shared_with(self, other: "Union") -> int:
        return int(self.overlap(other.start, other.end).sum())

    def _covered_before(self, times: Int64s) -> Int64s:
        if not len(self.start):
            return np.zeros(times.shape, times.dtype)
        latest = np.maximum(self.start.searchsorted(times, "right") - 1, 0)
        lengths = self.end - self.start
        earlier = lengths.cumsum() - lengths
        within = np.minimum(np.maximum(times - self.start[latest], 0), lengths[latest])
        covered: Int64s = earlier[latest] + within
        return covered


def interval(start: int, end: int) -> Union:
    return union_of(np.array([start]), np.array([end]))


def union_of_all(parts: Iterable[Union]) -> Union:
    edges = [(NO_ROWS, NO_ROWS), *((part.start, part.end) for part in parts)]
    return unsorted_union(*map(np.concatenate, zip(*edges, strict=True)))


def union_of(start: Int64s, end: Int64s) -> Union:
    """The union of intervals that are sorted by start."""
    if not len(start):
        return Union(start, end, start)
    reach = np.maximum.accumulate(end)
    first = _starts_run(start[1:] > reach[:-1]).nonzero()[0]
    return Union(start[first], np.concatenate([reach[first[1:] - 1], reach[-1:]]), first)


def _starts_run(differs_from_previous: Mask) -> Mask:
    return np.concatenate([[True], differs_from_previous])


def unsorted_union(start: Int64s, end: Int64s) -> Union:
    order = start.argsort(kind="stable")
    return union_of(start[order], end[order])


def overlaps_of(start: Int64s, end: Int64s) -> Union:
    """The time that two or more of these intervals cover."""
    order = start.argsort(kind="stable")
    start, end = start[order], end[order]
    start, end = start[1:], np.minimum(end[1:], np.maximum.accumulate(end)[:-1])
    return union_of(start[start < end], end[start < end])


def union_of_rows(events: Events, rows: Int64s) -> Union:
    return unsorted_union(events.start[rows], events.end(rows))
