"""The timeline's lanes and boxes, reduced to what a browser can draw."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tickline import _kernels
from tickline._analysis.copy_totals import direction_of
from tickline._analysis.names import STEP_PREFIX
from tickline._model.columns import Events, Int64s, Mask
from tickline._model.kinds import COPY_KINDS, CPU_DEVICE, Kind
from tickline._model.tracks import Track
from tickline._report.budget import Budget
from tickline._report.facts import Facts
from tickline._report.names import LEFT_OUT, name_table
from tickline._report.wording import counted, shown
from tickline._text.units import format_time

_MOST_DEPTH = 64
_LANE_NAME_WIDTH = 80
_FINEST_GRAIN_BITS = 24  # the first grain to try is the trace's length over two to this power


class Lane(NamedTuple):
    group: str
    name: str
    kind: str


class _Layer(NamedTuple):
    """Events to draw, with a lane for each of their tracks."""

    events: Events
    lanes: list[Lane]
    hidden: Mask


def draw_timeline(facts: Facts, budget: Budget) -> tuple[dict[str, Any] | None, list[str]]:
    """The drawing, and sentences on how it was reduced."""
    reductions: list[str] = []
    lanes: list[Lane] = []
    parts = []
    length = facts.window[1] - facts.window[0]
    layers = [
        ("spans", _spans(facts, budget.tracks, reductions), budget.boxes),
        ("copies", _copies(facts), budget.boxes // 8),
        ("instants", _instants(facts), budget.boxes // 16),
    ]
    for what, layer, most in layers:
        boxes, grain = _pack(layer, length, most)
        reductions += _reductions(what, layer, boxes, grain)
        boxes[:, 0] += len(lanes)
        lanes += layer.lanes
        parts.append(boxes)
    lane, depth, start, end, label, count = np.concatenate(parts).T
    if not len(lane):
        return None, reductions

    used, lane = np.unique(lane, return_inverse=True)
    names, name = name_table(_names(facts), label, end - start, budget.names)
    if names[-1] == LEFT_OUT:
        reductions.append(f"Only the {budget.names:,} names that cover most time are given.")
    drawing = {
        "lanes": [lanes[index]._asdict() for index in used.tolist()],
        "names": names,
        "lane": lane.tolist(),
        "depth": depth.tolist(),
        "startStep": np.diff(start - facts.origin, prepend=0).tolist(),
        "duration": (end - start).tolist(),
        "name": name,
        "count": count.tolist(),
        "window": [edge - facts.origin for edge in facts.window],
    }
    return drawing, reductions


def _names(facts: Facts) -> list[str]:
    """As in the table, except that each step keeps its number."""
    pairs = zip(facts.timeline.labels, facts.costs.names, strict=True)
    return [label.name if label.name.startswith(STEP_PREFIX) else name for label, name in pairs]


def _pack(layer: _Layer, length: int, most: int) -> tuple[Int64s, int]:
    """At the finest grain that fits. A try that fails stops early, so all cost little."""
    events = layer.events
    columns = events.start, events.duration, events.track, layer.hidden, events.label
    grain = 0
    while True:
        # At the trace's own length nothing is left to merge, so that try must stand.
        limit = most if grain <= length else len(events)
        if (boxes := _kernels.pack_boxes(*columns, grain, _MOST_DEPTH, limit)) is not None:
            return boxes, grain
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


def _spans(facts: Facts, most_tracks: int, reductions: list[str]) -> _Layer:
    spans, tracks = facts.timeline.spans, facts.timeline.tracks
    hidden = np.zeros(len(spans), bool)
    if len(tracks) > most_tracks:
        used = np.flatnonzero(np.bincount(spans.track))
        busy = _kernels.sum_by(spans.track, facts.costs.columns["self_ns"], len(tracks))
        wanted = np.zeros(len(tracks), bool)
        wanted[used[np.argsort(-busy[used], kind="stable")[:most_tracks]]] = True
        hidden = ~wanted[spans.track]
        if len(used) > most_tracks:
            reductions.append(
                f"The {most_tracks} busiest of {counted(len(used), 'track')} are drawn."
            )
    hidden[facts.unstamped] = True
    return _Layer(spans, list(map(_lane_of, tracks)), hidden)


def _lane_of(track: Track) -> Lane:
    process = track.process
    if track.device == CPU_DEVICE:
        group = process.name or f"process {process.pid}"
        lane = Lane(group, track.name or f"thread {track.tid}", "thread")
    else:
        rank = "" if process.rank is None else f"rank {process.rank} "
        name = track.name if track.stream is None else f"stream {track.stream}"
        lane = Lane(f"{rank}device {track.device}", name, "stream")
    return Lane(*(shown(text.strip(), _LANE_NAME_WIDTH) for text in lane))


def _copies(facts: Facts) -> _Layer:
    """Drawn a second time, by direction."""
    timeline = facts.timeline
    rows = np.setdiff1d(timeline.rows_of(timeline.spans, *COPY_KINDS), facts.unstamped, True)
    copies = replace(timeline.spans, extras={}).take(rows)
    kinds = {copy.kind: lane for lane, copy in enumerate(facts.copies.copies)}
    lane_of = np.zeros(len(timeline.labels), np.int32)
    for label in np.unique(copies.label).tolist():
        lane_of[label] = kinds[direction_of(timeline.labels[label])]
    lanes = [Lane("Copies", shown(kind, _LANE_NAME_WIDTH), "copy") for kind in kinds]
    return _on_lanes(replace(copies, track=lane_of[copies.label]), lanes)


def _instants(facts: Facts) -> _Layer:
    marks = facts.timeline.marks
    instants = replace(marks, extras={}).take(facts.timeline.rows_of(marks, Kind.INSTANT))
    lanes = [Lane("Instants", "all threads", "instant")]
    return _on_lanes(replace(instants, track=np.zeros_like(instants.track)), lanes)


def _on_lanes(events: Events, lanes: list[Lane]) -> _Layer:
    return _Layer(events.in_timeline_order(), lanes, np.zeros(len(events), bool))
