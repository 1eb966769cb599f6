"""A trace that can be read one window of time at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from tickline._model.columns import Events, Mask
from tickline._model.trace import Timeline

EARLIEST, LATEST = -(2**63) + 1, 2**63 - 1
# With this many, every command stays under 1 GB (benchmarks/large_captures.py).
EVENTS_PER_WINDOW = 1_000_000


class Windows(ABC):
    cuts: Sequence[int]  # the times at which to cut it, in order; a small trace has none

    @property
    @abstractmethod
    def head(self) -> Timeline:
        """Its labels, tracks, samples, metadata and notes. Do not rely on its having events."""

    @abstractmethod
    def between(self, start: int, end: int, tracks: Mask | None) -> Timeline:
        """The head, with the events of these tracks that overlap the window, unclipped."""


@dataclass
class InMemory(Windows):
    timeline: Timeline
    cuts: Sequence[int] = ()

    @property
    def head(self) -> Timeline:
        return self.timeline

    def between(self, start: int, end: int, tracks: Mask | None) -> Timeline:
        part = on_tracks(self.timeline, tracks)
        if (start, end) == (EARLIEST, LATEST):
            return part
        return part.with_events(lambda table: table.where(overlapping(table, start, end)))


def overlapping(events: Events, start: int, end: int) -> Mask:
    return (events.start < end) & ((events.start >= start) | (events.end() > start))


def on_tracks(timeline: Timeline, tracks: Mask | None) -> Timeline:
    if tracks is None:
        return timeline
    return timeline.with_events(lambda table: table.where(tracks[table.track]))
