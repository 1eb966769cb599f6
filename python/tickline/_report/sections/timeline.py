"""The timeline's lanes and boxes, reduced to what a browser can draw."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tickline import _kernels
from tickline._analysis.copies import direction_of
from tickline._analysis.names import STEP_PREFIX
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._model.columns import Events, Int64s, Mask
from tickline._model.kinds import COPY_KINDS, Kind
from tickline._model.launches import unstamped_rows
from tickline._model.trace import Timeline
from tickline._model.windows import EARLIEST
from tickline._report.analyses import Analyses
from tickline._report.limits import Limits
from tickline._report.name_table import LEFT_OUT, name_table
from tickline._report.sections.lanes import INSTANTS, Lane, lane_of_copies, lane_of_track
from tickline._text.phrases import counted
from tickline._text.units import format_time

_MOST_DEPTH = 64
_FINEST_GRAIN_BITS = 24  # the first grain to try is the trace's length over two to this power


class _Layer(NamedTuple):
    """Events to draw, with a lane for each of their tracks."""

    events: Events
    lanes: list[Lane]
    hidden: Mask


class _Boxes:
    """One layer's events, merged into at most `most` boxes at the finest grain that allows it."""

    def __init__(self, what: str, lanes: list[Lane], events: int, most: int) -> None:
        self.lanes = lanes
        self.boxes, self.members = [np.empty((0, 6), np.int64)], [np.empty((0, 2), np.int64)]
        self._what, self._most_per_event = what, most / max(events, 1)
        self._grain = self._events = 0

    def add(self, layer: _Layer, stride: Int64s, length: int, since: int) -> None:
        """Events that began before `since` are drawn already, and only give others their depth."""
        own = int(np.count_nonzero(is_own := layer.events.start >= since))
        most = round(self._most_per_event * own) + len(is_own) - own
        boxes, held, grain = _pack(layer, stride, length, most, self._grain // 2)
        is_new = boxes[:, 2] >= since
        held = np.unique(held[is_new[held[:, 0]] & (boxes[held[:, 0], 4] != held[:, 1])], axis=0)
        held[:, 0] = (np.cumsum(is_new) - 1)[held[:, 0]] + sum(map(len, self.boxes))
        self.boxes.append(boxes[is_new])
        self.members.append(held)
        self._grain = max(self._grain, grain)
        self._events += int(np.count_nonzero(is_own & ~layer.hidden))

    def reductions(self) -> Iterator[str]:
        drawn = sum(int(part[:, -1].sum()) for part in self.boxes)
        if self._grain:
            boxes, grain = sum(map(len, self.boxes)), format_time(self._grain)
            yield (
                f"{drawn:,} {self._what} are drawn as {boxes:,} boxes: neighbours that start "
                f"within {grain} share a paler box, named after the longest."
            )
        if (deep := self._events - drawn) > 0:
            yield f"{deep:,} {self._what} more than {_MOST_DEPTH} deep are not drawn."


class TimelineDrawing:
    def __init__(self, analyses: Analyses, limits: Limits) -> None:
        self._analyses, self._limits, run = analyses, limits, analyses.run
        self._length = analyses.window[1] - analyses.window[0]
        self._reductions: list[str] = []
        instants = _instants(run.outline)
        self._calls = run.census.calls + _count_labels(instants.events, len(run.head.labels))
        self._stride = _strides(self._calls, run.census.total_ns, limits)
        self._is_drawn = _drawn_tracks(run, limits.tracks, self._reductions)
        lanes = list(map(lane_of_track, run.head.tracks))
        self._spans = _Boxes("spans", lanes, int(run.census.spans.sum()), limits.boxes)
        self._others = []
        for what, layer, most in (
            ("copies", _copies(analyses), limits.boxes // 8),
            ("instants", instants, limits.boxes // 16),
        ):
            self._others.append(_Boxes(what, layer.lanes, len(layer.events), most))
            self._others[-1].add(layer, self._stride, self._length, EARLIEST)

    def add(self, part: Slice) -> None:
        spans = part.spans
        hidden = (
            np.zeros(len(spans), bool) if self._is_drawn.all() else ~self._is_drawn[spans.track]
        )
        if len(self._analyses.unstamped):
            hidden[unstamped_rows(part.timeline)] = True
        self._spans.add(_Layer(spans, [], hidden), self._stride, self._length, part.start)

    def draw(self) -> tuple[dict[str, Any] | None, list[str]]:
        """The drawing, and sentences on how it was reduced."""
        layers = [self._spans, *self._others]
        reductions = [*self._reductions, *(x for layer in layers for x in layer.reductions())]
        return _draw(self._analyses, layers, self._calls, self._limits, reductions), reductions


def _draw(
    analyses: Analyses, layers: list[_Boxes], calls: Int64s, limits: Limits, reductions: list[str]
) -> dict[str, Any] | None:
    lanes: list[Lane] = []
    parts: list[Int64s] = []
    members, time = [], analyses.run.census.total_ns
    for layer in layers:
        boxes, held = np.concatenate(layer.boxes), np.concatenate(layer.members)
        # The page takes the boxes of one lane to be together, and in order of their starts.
        order = np.argsort(boxes[:, 0], kind="stable")
        held[:, 0] = np.argsort(order)[held[:, 0]] + sum(map(len, parts))
        boxes[:, 0] += len(lanes)
        lanes += layer.lanes
        parts.append(boxes[order])
        members.append(held)
    lane, depth, start, end, label, count = np.concatenate(parts).T
    if not len(lane):
        return None

    holder, member = np.concatenate(members).T
    named = np.append(label, member)
    # A name is weighed by its spans and not by its boxes, since it may be in merged ones alone.
    distinct, first = np.unique(named, return_index=True)
    weights = np.zeros(len(named))
    weights[first] = time[distinct]
    names, name = name_table(_names(analyses), named, weights, limits.names)
    if names[-1] == LEFT_OUT:
        reductions.append(f"Only the {limits.names:,} names that cover most time are given.")
    calls_by_name = _kernels.sum_by(np.array(name, np.int32)[first], calls[distinct], len(names))

    used = sorted(np.unique(lane).tolist(), key=lambda index: lanes[index].order)
    place = np.zeros(len(lanes), np.int64)
    place[used] = np.arange(len(used))
    drawing = {
        # The first lanes are the tracks, in their order, so the critical path finds its own by id.
        "lanes": [lanes[index].drawn() | {"id": index} for index in used],
        "names": names,
        "calls": calls_by_name.tolist(),
        "lane": place[lane].tolist(),
        "depth": depth.tolist(),
        "startStep": np.diff(start - analyses.origin, prepend=0).tolist(),
        "duration": (end - start).tolist(),
        "name": name[: len(label)],
        "count": count.tolist(),
        "members": {"box": holder.tolist(), "name": name[len(label) :]},
        "window": [edge - analyses.origin for edge in analyses.window],
    }
    return drawing


def _count_labels(events: Events, labels: int) -> Int64s:
    return _kernels.sum_by(events.label, np.ones(len(events), np.int8), labels)


def _strides(calls: Int64s, time: Int64s, limits: Limits) -> Int64s:
    """For each label, how far apart the spans are whose boxes a search for it can find.

    A merged box is named after its longest span, so a search would miss the others. The labels
    share the limit: a rare one has all its spans listed, and a frequent one an even sample.
    """
    wanted = np.flatnonzero(calls)
    if len(wanted) > limits.names:
        wanted = wanted[np.argpartition(-time[wanted], limits.names)[: limits.names]]
    quota = limits.members
    while np.minimum(calls[wanted], quota).sum() > limits.members and quota > 1:
        quota = quota * 3 // 4
    stride = np.zeros(len(calls), np.int64)
    stride[wanted] = -(-calls[wanted] // quota)
    return stride


def _names(analyses: Analyses) -> list[str]:
    """As in the table, except that each step keeps its number."""
    pairs = zip(analyses.outline.labels.names, analyses.run.names, strict=True)
    return [own if own.startswith(STEP_PREFIX) else name for own, name in pairs]


def _pack(
    layer: _Layer, stride: Int64s, length: int, most: int, grain: int
) -> tuple[Int64s, Int64s, int]:
    """Returns the boxes, pairs of a box and a label that it holds, and the grain.

    An attempt stops as soon as it has too many boxes, so the failed ones cost little.
    """
    events = layer.events
    columns = events.start, events.duration, events.track, layer.hidden, events.label, stride
    while True:
        # A grain as long as the trace can merge nothing more, so accept that attempt whatever its
        # size.
        limit = most if grain <= length else len(events)
        if packed := _kernels.pack_boxes(*columns, grain, _MOST_DEPTH, limit):
            return *packed, grain
        grain = min(max(2 * grain, length >> _FINEST_GRAIN_BITS, 1), length + 1)


def _drawn_tracks(run: Run, most: int, reductions: list[str]) -> Mask:
    is_drawn, used = np.ones(len(run.head.tracks), bool), np.flatnonzero(run.census.spans)
    if len(used) > most:
        busy = sum(map(_busy_ns, run.windows()), np.zeros(len(is_drawn), np.int64))[used]
        is_drawn[used[np.argsort(-busy, kind="stable")[most:]]] = False
        reductions.append(f"The {most} busiest of {counted(len(used), 'track')} are drawn.")
    return is_drawn


def _busy_ns(part: Slice) -> Int64s:
    """For each track. A device's tasks are outside the tree, and so have no self time."""
    spans, tree = part.spans, part.tree
    times = np.where(tree.outside, spans.duration * part.holds(spans.start), tree.self_ns)
    return _kernels.sum_by(spans.track, times, len(part.timeline.tracks))


def _copies(analyses: Analyses) -> _Layer:
    """The copies, drawn a second time on a lane for each direction."""
    timeline = analyses.outline
    rows = np.setdiff1d(timeline.rows_of(timeline.spans, *COPY_KINDS), analyses.unstamped, True)
    copies = replace(timeline.spans, extras={}).take(rows)
    kinds = {copy.kind: lane for lane, copy in enumerate(analyses.copies.copies)}
    lane_of = np.zeros(len(timeline.labels), np.int32)
    for label in np.unique(copies.label).tolist():
        lane_of[label] = kinds[direction_of(timeline.labels[label])]
    return _on_lanes(replace(copies, track=lane_of[copies.label]), list(map(lane_of_copies, kinds)))


def _instants(timeline: Timeline) -> _Layer:
    marks = timeline.marks
    instants = replace(marks, extras={}).take(timeline.rows_of(marks, Kind.INSTANT))
    return _on_lanes(replace(instants, track=np.zeros_like(instants.track)), [INSTANTS])


def _on_lanes(events: Events, lanes: list[Lane]) -> _Layer:
    return _Layer(events.in_timeline_order(), lanes, np.zeros(len(events), bool))
