"""Where each step begins and ends."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tickline._analysis.gaps import union_of_rows
from tickline._analysis.names import STEP_PREFIX, labels_matching
from tickline._model.columns import Events, Int32s, Int64s, Mask
from tickline._model.kinds import DEVICE_KINDS, Kind
from tickline._model.trace import Timeline, rows_labelled

ANNOTATION_KINDS = (Kind.SCOPE, Kind.OPERATOR, Kind.SPAN)

_STEP = re.compile(rf"^{STEP_PREFIX}([0-9]{{1,18}})\Z")
_OPTIMIZER = re.compile(r"^Optimizer\.step#")


class StepBounds(NamedTuple):
    """The steps of one recorded process or merged file, in time order."""

    source: int
    number: Int64s
    start: Int64s
    end: Int64s
    track: Int32s  # of the thread that marked each
    from_optimizer: bool = False


def find_steps(timeline: Timeline) -> Iterator[StepBounds]:
    """From ProfilerStep spans, or else `step()` marks, or else the optimizer's steps."""
    spans, marks = timeline.spans, timeline.marks
    step_spans = rows_labelled(spans, labels_matching(timeline, _STEP, *ANNOTATION_KINDS))
    step_marks = rows_labelled(marks, labels_matching(timeline, _STEP, Kind.STEP))
    optimizers = rows_labelled(spans, labels_matching(timeline, _OPTIMIZER, *ANNOTATION_KINDS))
    for source in sorted({track.process.source for track in timeline.tracks}):
        tracks = tracks_of(timeline, source)
        if len(rows := _by_time(spans, step_spans, tracks)):
            numbers = _numbers(timeline, spans.label[rows])
            yield StepBounds(source, numbers, spans.start[rows], spans.end(rows), spans.track[rows])
        # The first mark is the profile's start, so a lone one means that step() was never called.
        elif len(rows := _by_time(marks, step_marks, tracks)) > 1:
            yield _between_marks(timeline, source, rows, tracks)
        elif len(rows := _by_time(spans, optimizers, tracks)):
            yield _up_to_optimizer(timeline, source, rows)


def tracks_of(timeline: Timeline, source: int) -> Mask:
    return np.fromiter((track.process.source == source for track in timeline.tracks), bool)


def _by_time(events: Events, rows: Int64s, tracks: Mask) -> Int64s:
    rows = rows[tracks[events.track[rows]]]
    return rows[np.argsort(events.start[rows], kind="stable")]


def _numbers(timeline: Timeline, labels: Int32s) -> Int64s:
    names = (timeline.labels[label].name for label in labels.tolist())
    return np.fromiter((int(name.removeprefix(STEP_PREFIX)) for name in names), np.int64)


def _between_marks(timeline: Timeline, source: int, rows: Int64s, tracks: Mask) -> StepBounds:
    """The last mark opens a step only if the thread that made it went on to start a span."""
    spans, marks = timeline.spans, timeline.marks
    start = marks.start[rows]
    later = (spans.start >= start[-1]) & tracks[spans.track]
    end = start[1:]
    if (spans.track[later] == marks.track[rows[-1]]).any():
        end = np.append(end, spans.end(np.flatnonzero(later)).max())
    rows = rows[: len(end)]
    numbers = _numbers(timeline, marks.label[rows])
    return StepBounds(source, numbers, marks.start[rows], end, marks.track[rows])


def _up_to_optimizer(timeline: Timeline, source: int, rows: Int64s) -> StepBounds:
    """Of several optimizers, the one that steps last ends each step."""
    spans = timeline.spans
    last = rows[np.argmax(spans.end(rows))]
    rows = rows[(spans.label[rows] == spans.label[last]) & (spans.track[rows] == spans.track[last])]
    end = union_of_rows(spans, rows).end
    on_thread = (spans.track == spans.track[last]) & ~timeline.labels_of(*DEVICE_KINDS)[spans.label]
    start = np.append(spans.start[on_thread].min(), end[:-1])
    track = np.full(len(end), spans.track[last], np.int32)
    return StepBounds(source, np.arange(len(end)), start, end, track, from_optimizer=True)
