"""Whether records of several ranks can be of the same collectives, and when each rank arrived.

Every array here has a row for each rank and a column for each collective.
"""

from typing import NamedTuple

import numpy as np

from tickline._model.columns import Int64s, Mask

# How far two ranks' clocks may stray from a constant offset: by a fixed error, and by the drift of
# an ordinary crystal.
_JITTER_NS, _DRIFT = 20_000, 100e-6
# An offset can be found for any one pair of records, so it takes a few to make it credible.
_FEWEST_TO_SET_CLOCKS = 3
# The search for clock offsets gives up after this many rounds, because it would never end on
# records that no offsets can make overlap.
_MOST_ROUNDS = 16


class Arrivals(NamedTuple):
    fits: Mask  # for each collective: whether its records ran together
    wait: Int64s
    last: Int64s  # for each collective: the row of the rank that came last
    moved: Mask  # for each rank: whether its records meet the first rank's only after an offset


def arrivals(start: Int64s, duration: Int64s, on_device: bool) -> Arrivals:
    end = start + duration
    slack = _JITTER_NS + int(_DRIFT * int(np.ptp(end[0])))
    meets_first = (start <= end[0]) & (start[0] <= end)
    moved = meets_first.mean(axis=1) < 0.5
    offset = _reconciled(_clock_offsets(start, end), start, end + slack)[:, None]
    start, end = start - offset, end - offset

    fits = start.max(axis=0) <= end.min(axis=0) + slack
    if on_device:
        # Kernels end together, so the shortest came last, however the devices' clocks drift.
        fits &= np.ptp(end, axis=0) <= slack + duration.max(axis=0) // 4
        arrival = -duration
    else:
        # A thread may be kept from its CPU as it finishes, which is not waiting for another rank.
        arrival = start
    if start.shape[1] < _FEWEST_TO_SET_CLOCKS and (np.abs(offset[moved]) > slack).any():
        fits[:] = False
    wait = np.minimum(arrival.max(axis=0) - arrival, duration)
    return Arrivals(fits, wait, arrival.argmax(axis=0), moved)


def meets_other_calls(start: Int64s, duration: Int64s, moved: Mask) -> bool:
    """Whether, by the clocks as they are, a rank's records meet others than their partners.

    In a steady loop, a rank that is a step out of line looks just like one whose clock is off.
    """
    order = np.argsort(start[0])
    first_start, first_end = start[0][order], np.maximum.accumulate((start + duration)[0][order])
    before = np.searchsorted(first_start, (start + duration)[moved], side="right") - 1
    meets = (before >= 0) & (first_end[before] >= start[moved])
    return bool((meets.mean(axis=1) >= 0.5).any())


def _clock_offsets(start: Int64s, end: Int64s) -> Int64s:
    """From the first rank's: the usual gap between ends, within what lets every pair overlap."""
    usual = np.sort(end - end[0], axis=1)[:, (end.shape[1] - 1) // 2]
    least, most = (start - end[0]).max(axis=1), (end - start[0]).min(axis=1)
    return np.where(least <= most, np.clip(usual, least, most), usual)


def _reconciled(estimate: Int64s, start: Int64s, end: Int64s) -> Int64s:
    """Offsets near the estimate with which all ranks' records overlap, or else the estimate.

    Two ranks that each overlap the first may still miss each other. Each round of this Bellman-Ford
    relaxation delays the ranks that would finish a collective before the last rank has begun it.
    """
    offset = estimate
    for _ in range(_MOST_ROUNDS):
        last_start = (start - offset[:, None]).max(axis=0)
        allowed = (end - last_start).min(axis=1)
        if (offset <= allowed).all():
            from_first: Int64s = offset - offset[0]
            return from_first
        offset = np.minimum(offset, allowed)
    return estimate
