"""Separates a program's start-up from its first step, whose beginning nothing marks."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from tickline._analysis.intervals import Union, interval
from tickline._analysis.names import data_wait_labels, operator_labels
from tickline._analysis.slices import Slice
from tickline._model.columns import Events, Int64s
from tickline._model.trace import Timeline

# The first step may have this many extra spans in a row, such as those of lazy initialisation.
_MOST_EXTRA_SPANS = 50
# It may also pause for this long, or for as long as the whole second step, whichever is more.
_LONGEST_PAUSE_NS = 50_000_000


SlicesDuring = Callable[[Union], Iterable[Slice]]


def first_step_start(
    timeline: Timeline, slices: SlicesDuring, track: int, start: Int64s, end: Int64s
) -> int:
    """`start` and `end` are those of the first one or two steps, with start-up in the first.

    The first step is taken to be what the second one repeats. Their outermost spans are matched by
    name, from the end backwards, and the first step begins with the earliest match.
    """
    if len(start) < 2:
        return _lone_step_start(timeline, track, int(start[0]), int(end[0]))
    first, second = (_outermost(slices, track, int(start[at]), int(end[at])) for at in (0, 1))
    second_ns = int(end[1] - start[1])
    labels, ends = first.label.tolist(), first.end().tolist()
    found, unmatched = int(end[0]), len(first)
    for label in second.label[::-1].tolist():
        for at in range(unmatched - 1, max(unmatched - _MOST_EXTRA_SPANS, 0) - 1, -1):
            if found - ends[at] > max(second_ns, _LONGEST_PAUSE_NS):
                break
            if labels[at] == label:
                found, unmatched = int(first.start[at]), at
                break
    if unmatched == len(first):  # nothing matches, so take it to be as long as the second
        found -= second_ns
    # Whatever is shorter than a step may just as well be the first step's own work.
    return found if found - start[0] > second_ns else int(start[0])


def _outermost(slices: SlicesDuring, track: int, start: int, end: int) -> Events:
    """The track's spans that lie wholly in this window, and not in another that does."""
    found, reach = [Events.empty()], start - 1
    for part in slices(interval(start, end)):
        spans = replace(part.spans, extras={})
        rows = _starting_within(part.timeline, track, max(start, part.start), min(end, part.end))
        rows = rows[spans.end(rows) <= end]
        reaches = np.maximum.accumulate(np.append(reach, spans.end(rows)))
        found.append(spans.take(rows[np.diff(reaches) > 0]))
        reach = int(reaches[-1])
    return Events.concatenate(found)


def _starting_within(timeline: Timeline, track: int, start: int, end: int) -> Int64s:
    spans = timeline.spans
    low, high = np.searchsorted(spans.track, [track, track + 1])
    return np.arange(*(low + np.searchsorted(spans.start[low:high], [start, end])))


def _lone_step_start(timeline: Timeline, track: int, start: int, end: int) -> int:
    """With no second step to go by, it begins with its first batch, or else its first operator."""
    rows = _starting_within(timeline, track, start, end)
    for wanted in (data_wait_labels(timeline), operator_labels(timeline)):
        if len(found := rows[wanted[timeline.spans.label[rows]]]):
            return int(timeline.spans.start[found[0]])
    return start
