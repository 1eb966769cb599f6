"""Values over time: queue depth, counters, bytes copied and memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickline._analysis.copies import direction_of
from tickline._analysis.memory.allocations import allocations_by_device
from tickline._analysis.memory.report import device_name
from tickline._analysis.tasks import group_rows
from tickline._io.event_details import plotted_marks
from tickline._model.columns import Int64s
from tickline._model.kinds import COPY_KINDS, Extra, Kind
from tickline._report.analyses import Analyses
from tickline._text.phrases import shown

_MOST_CURVES = 8
_NAME_WIDTH = 80


class Curve(NamedTuple):
    """`values[i]` holds from `times[i]` until the next time."""

    name: str
    times: Int64s
    values: NDArray[Any]


def depth_curves(analyses: Analyses) -> list[Curve]:
    queues = sorted(analyses.queues.queues, key=lambda queue: -queue.mean_depth)
    return [Curve(queue.name, queue.times_ns, queue.depths) for queue in queues if queue.max_depth]


def counter_curves(analyses: Analyses) -> list[Curve]:
    timeline, marks = analyses.timeline, analyses.timeline.marks
    values = marks.extra(Extra.VALUE)
    rows = np.flatnonzero(plotted_marks(timeline))
    return [
        Curve(prefix + timeline.labels[label].name, marks.start[chosen], values.at(chosen))
        for prefix, label, chosen in _per_process(analyses, rows, marks.label[rows])
    ]


def memory_curves(analyses: Analyses) -> list[Curve]:
    """The bytes that were allocated, as `tickline memory` counts them, highest peak first."""
    if not analyses.timeline.labels_of(Kind.ALLOCATION).any():
        return []
    found = sorted(allocations_by_device(analyses.timeline), key=lambda x: -int(x.level.max()))
    several = len({events.process.source for events in found}) > 1
    return [
        Curve(
            device_name(events, several),
            np.append(analyses.window[0], events.time),
            np.append(events.level[0] - events.size[0], events.level),
        )
        for events in found
    ]


def copy_curves(analyses: Analyses) -> list[Curve]:
    """The bytes copied so far in each direction, counted as each copy ends."""
    timeline, spans = analyses.timeline, analyses.timeline.spans
    rows = timeline.rows_of(spans, *COPY_KINDS)
    rows = rows[(spans.extra(Extra.BYTES).at(rows) > 0) & ~np.isin(rows, analyses.unstamped)]
    by_direction: dict[str, list[Int64s]] = {}
    for label, chosen in group_rows(spans.label[rows]):
        by_direction.setdefault(direction_of(timeline.labels[label]), []).append(rows[chosen])
    curves = []
    for direction, parts in sorted(by_direction.items()):
        chosen = np.concatenate(parts)
        chosen = chosen[np.argsort(spans.end(chosen), kind="stable")]
        total = np.cumsum(spans.extra(Extra.BYTES).at(chosen), dtype=np.float64)
        curves.append(Curve(direction, spans.end(chosen), total))
    return curves


def _per_process(
    analyses: Analyses, rows: Int64s, keys: NDArray[Any]
) -> Iterator[tuple[str, int, Int64s]]:
    """The marks of each process and key, by time, with a prefix if the processes are several."""
    marks, tracks = analyses.timeline.marks, analyses.timeline.tracks
    numbers = {process: at for at, process in enumerate(dict.fromkeys(t.process for t in tracks))}
    number = np.array([numbers[track.process] for track in tracks], np.int32)[marks.track[rows]]
    groups, processes = list(group_rows(number)), list(numbers)
    for at, members in groups:
        process = processes[at]
        prefix = f"{process.name} ({process.pid}): ".lstrip() if len(groups) > 1 else ""
        for key, positions in group_rows(keys[members]):
            chosen = rows[members[positions]]
            yield prefix, key, chosen[np.argsort(marks.start[chosen], kind="stable")]


def draw_curves(
    curves: Sequence[Curve], what: str, origin: int, most_points: int
) -> tuple[list[dict[str, Any]], list[str]]:
    """The drawings, and sentences on how they were reduced."""
    drawn, reductions = [], []
    if len(curves) > _MOST_CURVES:
        reductions.append(f"Of {len(curves):,} curves of {what}, {_MOST_CURVES} are drawn.")
        curves = curves[:_MOST_CURVES]
    for curve in curves:
        kept = _outline(curve, most_points // len(curves))
        times, values = (curve.times[kept] - origin).tolist(), curve.values[kept].tolist()
        drawn.append({"name": shown(curve.name, _NAME_WIDTH), "times": times, "values": values})
    if any(len(a["times"]) < len(b.times) for a, b in zip(drawn, curves, strict=True)):
        reductions.append(f"Curves of {what} keep the highs and lows of each short stretch.")
    return drawn, reductions


def _outline(curve: Curve, most: int) -> Int64s:
    """Reduce a curve to the lowest, highest and last point of each period, so no peak is lost."""
    times, values = curve.times, curve.values
    if len(times) <= most:
        return np.arange(len(times))
    stretch = (times - times[0]) // ((times[-1] - times[0]) // (most // 3) + 1)
    firsts = np.flatnonzero(np.diff(stretch, prepend=-1))
    sizes = np.diff(firsts, append=len(times))
    kept = [firsts[:1], firsts + sizes - 1]
    for extreme in (np.minimum, np.maximum):
        reached = np.flatnonzero(values == np.repeat(extreme.reduceat(values, firsts), sizes))
        kept.append(reached[np.searchsorted(reached, firsts)])
    return np.unique(np.concatenate(kept))
