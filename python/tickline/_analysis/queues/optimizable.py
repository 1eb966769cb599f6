"""The spans most worth making faster, ranked by torch's formula from our idle time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

from tickline._analysis.intervals import Union
from tickline._analysis.queues.consumers import Consumer
from tickline._analysis.queues.depth import Depth, depth_of
from tickline._analysis.result import Record, Result
from tickline._analysis.run import Run
from tickline._model.columns import Events, Int64s, Mask
from tickline._model.errors import ArgumentError
from tickline._model.kinds import LAUNCH_KINDS
from tickline._model.notes import Note
from tickline._text.grid import Grid
from tickline._text.units import format_share, format_time

# These two constants are the ones that torch's ranking uses.
_DEEP_QUEUE = 4
_SELF_TIME_WEIGHT = 0.6


@dataclass(frozen=True)
class OptimizableEvent:
    name: str
    start_ns: int
    duration_ns: int
    self_ns: int
    idle_ns: int
    idle_fraction: float
    score: float


class OptimizableEvents(Result, list[OptimizableEvent]):
    """A list, best candidate first."""

    _main_table = "events"

    def __init__(self, events: Iterable[OptimizableEvent], notes: Sequence[Note]) -> None:
        super().__init__(events)
        self.notes = notes

    def _tables(self) -> dict[str, list[Record]]:
        return {"events": [asdict(event) for event in self]}

    def _blocks(self) -> Sequence[Grid | str]:
        if not self:
            return [f"No events to optimize: no queue ran dry from a depth of {_DEEP_QUEUE}."]
        rows = [
            [
                event.name,
                *map(format_time, (event.duration_ns, event.self_ns, event.idle_ns)),
                format_share(event.idle_fraction, 1),
                f"{event.score:.2f}",
            ]
            for event in self
        ]
        headers = ["Span", "Duration", "Self", "Queue idle", "Share", "Score"]
        return [Grid("Optimizable events", headers, rows)]


def optimizable_events(run: Run, length: int) -> OptimizableEvents:
    """The `length` spans that did most to let a deep queue run dry. The run is in memory."""
    if length < 0:
        raise ArgumentError(f"length is a number of events, so it cannot be {length}")
    (whole,) = run.slices()
    timeline = whole.timeline
    spans = timeline.spans
    # A call to the runtime is not the user's to change, so it counts as part of its caller.
    tree = whole.tree_without(timeline.labels_of(*LAUNCH_KINDS))
    idle = np.full(len(spans), -1)
    for consumer in run.consumers:
        rows = _while_draining(spans, ~tree.outside, consumer)
        gaps = Union(consumer.gaps.start, consumer.gaps.end, consumer.gaps.start[:0])
        idle[rows] = np.maximum(idle[rows], gaps.overlap(spans.start[rows], spans.end(rows)))

    rows = np.flatnonzero(idle >= 0)
    fraction = idle[rows] / np.maximum(spans.duration[rows], 1)
    score = _standardised(fraction) + _SELF_TIME_WEIGHT * _standardised(tree.self_ns[rows])
    best = np.lexsort((spans.start[rows], -score))[:length]
    events = (
        OptimizableEvent(
            name=timeline.labels[spans.label[row]].name,
            start_ns=int(spans.start[row]),
            duration_ns=int(spans.duration[row]),
            self_ns=int(tree.self_ns[row]),
            idle_ns=int(idle[row]),
            idle_fraction=float(fraction[at]),
            score=float(score[at]),
        )
        for at, row in zip(best, rows[best], strict=True)
    )
    return OptimizableEvents(events, timeline.notes)


def _while_draining(spans: Events, eligible: Mask, consumer: Consumer) -> Int64s:
    """The spans of its launching threads that overlap a fall in its depth."""
    start, end = _falls(depth_of(consumer.tasks))
    if not len(start):
        return start
    rows = np.flatnonzero(eligible & np.isin(spans.track, np.unique(consumer.tasks.launch_track)))
    return rows[Union(start, end, start[:0]).overlap(spans.start[rows], spans.end(rows)) > 0]


def _falls(depth: Depth) -> tuple[Int64s, Int64s]:
    """The periods in which a deep queue drains.

    Each runs from a peak of at least _DEEP_QUEUE to the last time that the queue is empty before
    the next such peak.
    """
    if depth.peak < _DEEP_QUEUE:
        return depth.times[:0], depth.times[:0]
    emptied = np.flatnonzero(depth.depths == 0)
    first = np.append(0, emptied[:-1] + 1)
    heights = np.maximum.reduceat(depth.depths, first)
    at_peak = depth.depths == np.repeat(heights, emptied - first + 1)
    peaks = np.maximum.reduceat(np.where(at_peak, np.arange(len(at_peak)), 0), first)
    deep = np.flatnonzero(heights >= _DEEP_QUEUE)
    last = np.append(deep[1:], len(heights)) - 1
    return depth.times[peaks[deep]], depth.times[emptied[last]]


def _standardised(values: NDArray[np.float64] | Int64s) -> NDArray[np.float64]:
    if len(values) < 2 or values.min() == values.max():
        return np.zeros(len(values))
    return np.asarray((values - values.mean()) / values.std(ddof=1), np.float64)
