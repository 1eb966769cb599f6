"""The timeline's lanes and boxes, reduced to what a browser can draw."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tickline import _kernels
from tickline._analysis.copies import direction_of
from tickline._analysis.names import STEP_PREFIX
from tickline._model.columns import Events, Int64s, Mask
from tickline._model.kinds import COPY_KINDS, Kind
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


def draw_timeline(analyses: Analyses, limits: Limits) -> tuple[dict[str, Any] | None, list[str]]:
    """The drawing, and sentences on how it was reduced."""
    reductions: list[str] = []
    lanes: list[Lane] = []
    parts: list[Int64s] = []
    members = []
    length = analyses.window[1] - analyses.window[0]
    spans, instants = _spans(analyses, limits.tracks, reductions), _instants(analyses)
    labels = len(analyses.timeline.labels)
    calls = _count_labels(spans.events, labels) + _count_labels(instants.events, labels)
    time = _kernels.sum_by(spans.events.label, spans.events.duration, labels)
    stride = _strides(calls, time, limits)
    for what, layer, most in (
        ("spans", spans, limits.boxes),
        ("copies", _copies(analyses), limits.boxes // 8),
        ("instants", instants, limits.boxes // 16),
    ):
        boxes, held, grain = _pack(layer, stride, length, most)
        reductions += _reductions(what, layer, boxes, grain)
        held = np.unique(held[boxes[held[:, 0], 4] != held[:, 1]], axis=0)
        held[:, 0] += sum(map(len, parts))
        boxes[:, 0] += len(lanes)
        lanes += layer.lanes
        parts.append(boxes)
        members.append(held)
    lane, depth, start, end, label, count = np.concatenate(parts).T
    if not len(lane):
        return None, reductions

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
    return drawing, reductions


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
    pairs = zip(analyses.timeline.labels.names, analyses.costs.names, strict=True)
    return [own if own.startswith(STEP_PREFIX) else name for own, name in pairs]


def _pack(layer: _Layer, stride: Int64s, length: int, most: int) -> tuple[Int64s, Int64s, int]:
    """Merge neighbouring events into at most `most` boxes, at the finest grain that allows it.

    Returns the boxes, pairs of a box and a label that it holds, and the grain. An attempt stops
    as soon as it has too many boxes, so the failed ones cost little.
    """
    events = layer.events
    columns = events.start, events.duration, events.track, layer.hidden, events.label, stride
    grain = 0
    while True:
        # A grain as long as the trace can merge nothing more, so accept that attempt whatever its
        # size.
        limit = most if grain <= length else len(events)
        if packed := _kernels.pack_boxes(*columns, grain, _MOST_DEPTH, limit):
            return *packed, grain
        grain = min(max(2 * grain, length >> _FINEST_GRAIN_BITS, 1), length + 1)


def _reductions(what: str, layer: _Layer, boxes: Int64s, grain: int) -> Iterator[str]:
    drawn = int(boxes[:, -1].sum())
    if grain:
        yield (
            f"{drawn:,} {what} are drawn as {len(boxes):,} boxes: neighbours that start within "
            f"{format_time(grain)} share a paler box, named after the longest."
        )
    if deep := len(layer.events) - int(np.count_nonzero(layer.hidden)) - drawn:
        yield f"{deep:,} {what} more than {_MOST_DEPTH} deep are not drawn."


def _spans(analyses: Analyses, most_tracks: int, reductions: list[str]) -> _Layer:
    spans, tracks = analyses.timeline.spans, analyses.timeline.tracks
    hidden = np.zeros(len(spans), bool)
    if len(tracks) > most_tracks:
        used = np.flatnonzero(np.bincount(spans.track))
        busy = _kernels.sum_by(spans.track, analyses.costs.columns["self_ns"], len(tracks))
        wanted = np.zeros(len(tracks), bool)
        wanted[used[np.argsort(-busy[used], kind="stable")[:most_tracks]]] = True
        hidden = ~wanted[spans.track]
        if len(used) > most_tracks:
            reductions.append(
                f"The {most_tracks} busiest of {counted(len(used), 'track')} are drawn."
            )
    hidden[analyses.unstamped] = True
    return _Layer(spans, list(map(lane_of_track, tracks)), hidden)


def _copies(analyses: Analyses) -> _Layer:
    """The copies, drawn a second time on a lane for each direction."""
    timeline = analyses.timeline
    rows = np.setdiff1d(timeline.rows_of(timeline.spans, *COPY_KINDS), analyses.unstamped, True)
    copies = replace(timeline.spans, extras={}).take(rows)
    kinds = {copy.kind: lane for lane, copy in enumerate(analyses.copies.copies)}
    lane_of = np.zeros(len(timeline.labels), np.int32)
    for label in np.unique(copies.label).tolist():
        lane_of[label] = kinds[direction_of(timeline.labels[label])]
    return _on_lanes(replace(copies, track=lane_of[copies.label]), list(map(lane_of_copies, kinds)))


def _instants(analyses: Analyses) -> _Layer:
    marks = analyses.timeline.marks
    instants = replace(marks, extras={}).take(analyses.timeline.rows_of(marks, Kind.INSTANT))
    return _on_lanes(replace(instants, track=np.zeros_like(instants.track)), [INSTANTS])


def _on_lanes(events: Events, lanes: list[Lane]) -> _Layer:
    return _Layer(events.in_timeline_order(), lanes, np.zeros(len(events), bool))
