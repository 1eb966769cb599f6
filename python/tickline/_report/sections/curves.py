"""Values over time: queue depth, counters, bytes copied and memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickline._analysis.copies import direction_of
from tickline._analysis.curves import turning_points
from tickline._analysis.memory.allocations import Ledger, device_name
from tickline._analysis.slices import Slice
from tickline._analysis.tasks import group_rows
from tickline._io.event_details import plotted_marks
from tickline._model.columns import Int64s
from tickline._model.kinds import COPY_KINDS, Extra
from tickline._model.trace import Timeline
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


class CounterCurves:
    def __init__(self, head: Timeline, most_points: int) -> None:
        self._head, self._most_points = head, most_points
        self._processes = list(dict.fromkeys(track.process for track in head.tracks))
        self._pieces: dict[tuple[int, int], list[tuple[Int64s, NDArray[Any]]]] = defaultdict(list)

    def add(self, part: Slice) -> None:
        marks, rows = part.timeline.marks, np.flatnonzero(plotted_marks(part.timeline))
        if not len(rows):
            return
        numbers = {process: at for at, process in enumerate(self._processes)}
        process = np.array([numbers[track.process] for track in self._head.tracks], np.int64)
        for key, own in group_rows(process[marks.track[rows]] << 32 | marks.label[rows]):
            chosen = rows[own][np.argsort(marks.start[rows[own]], kind="stable")]
            times, values = marks.start[chosen], marks.extra(Extra.VALUE).at(chosen)
            kept = turning_points(times, values, self._most_points if part.run else len(times))
            self._pieces[divmod(key, 1 << 32)].append((times[kept], values[kept]))

    def curves(self) -> list[Curve]:
        several = len({process for process, _ in self._pieces}) > 1
        curves = []
        for (number, label), pieces in sorted(self._pieces.items()):
            process = self._processes[number]
            prefix = f"{process.name} ({process.pid}): ".lstrip() if several else ""
            times, values = map(np.concatenate, zip(*pieces, strict=True))
            curves.append(Curve(prefix + self._head.labels[label].name, times, values))
        return curves


def memory_curves(found: Sequence[Ledger], start: int) -> list[Curve]:
    several = len({events.process.source for events in found}) > 1
    return [
        Curve(device_name(x, several), *map(np.append, (start, x.first_level), x.curve))
        for x in found
    ]


def copy_curves(analyses: Analyses) -> list[Curve]:
    """The bytes copied so far in each direction, counted as each copy ends."""
    timeline, spans = analyses.outline, analyses.outline.spans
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


def draw_curves(
    curves: Sequence[Curve], what: str, origin: int, most_points: int
) -> tuple[list[dict[str, Any]], list[str]]:
    """The drawings, and sentences on how they were reduced."""
    drawn, reductions = [], []
    if len(curves) > _MOST_CURVES:
        reductions.append(f"Of {len(curves):,} curves of {what}, {_MOST_CURVES} are drawn.")
        curves = curves[:_MOST_CURVES]
    for curve in curves:
        kept = turning_points(curve.times, curve.values, most_points // len(curves))
        times, values = (curve.times[kept] - origin).tolist(), curve.values[kept].tolist()
        drawn.append({"name": shown(curve.name, _NAME_WIDTH), "times": times, "values": values})
    if any(len(a["times"]) < len(b.times) for a, b in zip(drawn, curves, strict=True)):
        reductions.append(f"Curves of {what} keep the highs and lows of each short stretch.")
    return drawn, reductions
