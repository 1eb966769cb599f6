"""The stretches in which a process's operators were recorded, and what that added to a step."""

from __future__ import annotations

import math

import numpy as np

from tickline._analysis.intervals import Union, union_of_rows
from tickline._model.columns import Int64s, Mask
from tickline._model.detail import pids_lacking_operators, stretch_labels
from tickline._model.trace import Timeline, rows_labelled

# A machine's speed drifts, so a detailed step is compared only with plain ones this close to it.
_NEIGHBOURS = 8
_STANDARD_ERRORS = 2  # for the detailed steps to count as slower, by a sign test


def detailed_stretches(timeline: Timeline, source: int) -> Union | None:
    """None if all of this process's operators were recorded. `timeline` may be an outline."""
    if not (pids := pids_lacking_operators(timeline.metadata)):
        return None
    overlays = timeline.overlays
    rows = rows_labelled(overlays, stretch_labels(timeline))
    rows = rows[timeline.tracks_of(source)[overlays.track[rows]]]
    own = {x.process.pid for x in timeline.tracks if x.process.source == source}
    # An export gives a process another pid if two have the same.
    return union_of_rows(overlays, rows) if len(rows) or not own.isdisjoint(pids) else None


def overhead_of_step(total_ns: Int64s, is_detailed: Mask) -> int:
    """How much longer a detailed step takes than a plain one, or 0 if these steps do not show."""
    if is_detailed.all():
        return 0
    plain = np.pad(np.where(is_detailed, np.nan, total_ns), _NEIGHBOURS, constant_values=np.nan)
    around = np.lib.stride_tricks.sliding_window_view(plain, 2 * _NEIGHBOURS + 1)[is_detailed]
    has_neighbours = ~np.isnan(around).all(axis=1)
    if not has_neighbours.any():
        return 0
    excess = total_ns[is_detailed][has_neighbours] - np.nanmedian(around[has_neighbours], axis=1)
    is_clear = np.sign(excess).sum() > _STANDARD_ERRORS * math.sqrt(len(excess))
    return int(np.median(excess)) if is_clear else 0
