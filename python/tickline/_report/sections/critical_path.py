"""The critical path: its table, and the stretches of each track that lie on it."""

from __future__ import annotations

from typing import Any

import numpy as np

from tickline._analysis.replay.analysis import WhatIf, without_launcher
from tickline._analysis.replay.model import Model
from tickline._analysis.replay.report import bottleneck
from tickline._analysis.replay.stretches import stretches
from tickline._analysis.run import Run
from tickline._model.columns import Int64s
from tickline._report.panels import Panel, listing_of
from tickline._text.units import format_time

_ROWS = 10


def has_choice_of_path(run: Run) -> bool:
    """A lone track is all on the critical path, so the table of names already says it all."""
    return bool(np.count_nonzero(run.census.spans) > 1)


def critical_path(
    run: Run, origin: int, most: int
) -> tuple[Panel, tuple[dict[str, Any], list[str]]] | None:
    """The section, and the drawing with sentences on how it was reduced. The run has one slice."""
    if not has_choice_of_path(run):
        return None
    run, launchers = without_launcher(run)
    ((part, model),) = stretches(run)
    found = WhatIf(rows=_ROWS).predict(run, [(part, model)], launchers)
    if not (length := found.baseline_ns) or not found.critical_path:
        return None
    grid = found._path_grid("")
    shares = [piece.critical_ns / length for piece in found.critical_path[:_ROWS]]
    shares += [1 - sum(shares)] * (len(grid.rows) - len(shares))
    panel = Panel([bottleneck("is", found.critical_path)], [listing_of(grid, shares)], found.notes)

    exact = _joined(*_stretches(model), gap=0)
    (track, start, end), gap = exact, 0
    while len(track) > most and gap < length:
        gap = max(2 * gap, length // (16 * most), 1)
        track, start, end = _joined(*exact, gap=gap)
    order = np.argsort(start, kind="stable")
    drawing = {
        "lane": track[order].tolist(),
        "start": (start[order] - origin).tolist(),
        "duration": (end - start)[order].tolist(),
        "isExact": not gap,
    }
    sentence = f"The critical path is drawn without its gaps of up to {format_time(gap)} on a lane."
    return panel, (drawing, [sentence] if gap else [])


def _stretches(model: Model) -> tuple[Int64s, Int64s, Int64s]:
    """The track, start and end of each edge of the path, by track and then by time."""
    graph = model.graph
    edges, _ = model.recorded.critical_edges()
    owner, end = graph.owner[edges], graph.time[graph.target[edges]]
    times = end - graph.time[graph.source[edges]]
    # A chain has the number of its thread, but an asyncio task is drawn on a track of its own.
    owners_track = model.timeline.spans.track[np.maximum(owner, 0)]
    track = np.where(owner >= 0, owners_track, graph.chain[edges]).astype(np.int64)
    kept = np.flatnonzero((times > 0) & (track >= 0))
    kept = kept[np.lexsort((end[kept], track[kept]))]
    return track[kept], end[kept] - times[kept], end[kept]


def _joined(track: Int64s, start: Int64s, end: Int64s, gap: int) -> tuple[Int64s, Int64s, Int64s]:
    """Join the stretches of a track that are at most `gap` apart."""
    is_first = np.ones(len(track), bool)
    is_first[1:] = (track[1:] != track[:-1]) | (start[1:] - end[:-1] > gap)
    return track[is_first], start[is_first], end[np.roll(is_first, -1)]
