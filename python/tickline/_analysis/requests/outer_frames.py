"""The frames that started a server. They are the user's, but no request's time is theirs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tickline import _kernels
from tickline._analysis.intervals import union_of_rows
from tickline._analysis.tasks import group_rows
from tickline._model.kinds import Kind
from tickline._model.samples import Samples
from tickline._model.trace import Timeline

# A sample's time and its stack are read a moment apart, so a few seem to lie outside their turn.
_FEWEST_OUTSIDE, _LEAST_SHARE = 5, 0.8


def without_outer_frames(samples: Samples, outline: Timeline) -> Samples:
    """Such a frame is under every turn of a thread, and also under the time between its turns."""
    overlays, outer = outline.overlays, set[int]()
    rows = outline.rows_of(overlays, Kind.TURN)
    for track, own in group_rows(overlays.track[rows]):
        turns = union_of_rows(overlays, rows[own])
        seen = samples.take(samples.track == track).within(int(turns.start[0]), int(turns.end[-1]))
        seen = seen.take(seen.stack >= 0)
        is_inside = turns.covers(seen.start)
        if not is_inside.any():
            continue
        outside = seen.take(~is_inside)
        inside_share, outside_share = _shares(seen.take(is_inside)), _shares(outside)
        is_outer = samples.parent < 0
        if outside.count.sum() >= _FEWEST_OUTSIDE:
            is_outer |= outside_share >= _LEAST_SHARE
        outer.update(samples.frame[is_outer & (inside_share >= _LEAST_SHARE)].tolist())
    frames = [
        x._replace(is_users=False) if at in outer else x for at, x in enumerate(samples.frames)
    ]
    return replace(samples, frames=frames)


def _shares(samples: Samples) -> NDArray[np.float64]:
    """For each stack, the share of these samples that were in it."""
    own = np.bincount(samples.stack, samples.count, len(samples.parent)).astype(np.int64)
    return _kernels.sum_up(samples.parent, own) / max(int(own.sum()), 1)
