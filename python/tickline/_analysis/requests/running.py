"""Divides the time for which requests ran among the samples that were taken in them.

Turns are exact and samples are not. So the turns of requests that have one route, and that took
about as long, share their time among their samples. A slow request's lines then never count for a
typical one.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tickline._analysis.intervals import Union
from tickline._analysis.threads.frames import any_frame_is
from tickline._model.columns import Int64s, Mask

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tickline._analysis.requests.units import Requests

# Turns that lack more of their samples than this were not watched, and a few cannot speak for them.
_LARGEST_SCALE = 3


class Running:
    """The columns have an entry for each row of the run's samples. -1 is no turn or request."""

    def __init__(self, requests: Requests) -> None:
        self._requests, self._turns = requests, requests.turns
        self._samples = samples = requests.run.samples
        self.turn = requests.turns.at(samples.track, samples.start)
        # A sample's time and its stack are read a moment apart, and a turn may have ended between.
        is_on_loop = np.append(requests.turns.is_on_loop, False)[self.turn]
        self.turn[(samples.stack < 0) | (is_on_loop & (samples.task < 0))] = -1
        self.request: Int64s = np.append(requests.turns.request, -1)[self.turn]
        self.route: Int64s = np.append(requests.route, -1)[self.request]
        self.is_on_loop: Mask = is_on_loop & (self.turn >= 0)

    @cached_property
    def is_users(self) -> Mask:
        return any_frame_is(self._samples, lambda frame: frame.is_users)

    @cached_property
    def blocks_outside(self) -> Mask:
        """A task of the user's that is no request's is blocked on a loop's thread."""
        samples, activity = self._samples, self._requests.run.activity
        rows: Mask = np.isin(samples.track, list(self._turns.loops)) & (self.turn < 0)
        rows &= (samples.task >= 0) & activity.is_blocked & self.is_users
        return rows & self._requests.period.covers(samples.start)

    def blocked_outside(self, track: int) -> Union:
        return self._requests.run.activity.when(
            self.blocks_outside & (self._samples.track == track)
        )

    @cached_property
    def _group(self) -> Int64s:
        """For each turn. Requests that are not steady are in group 0."""
        requests, turns = self._requests, self._turns
        size = np.zeros(len(requests), np.int64)
        for _, own in requests.by_route():
            times = np.maximum(requests.own_ns[own], 1)
            size[own] = np.rint(np.log2(times / np.median(times))).clip(-30, 30) + 32
        key = ((requests.route * 64 + size) * requests.is_steady)[turns.request]
        key = np.where(key > 0, 2 * key + turns.is_on_loop, 0)
        return np.unique(np.append(0, key), return_inverse=True)[1][1:]

    def _by_group(self, times: NDArray[Any]) -> NDArray[np.float64]:
        """Add up a time for each sample."""
        group = np.append(self._group, 0)[self.turn]
        sums = np.bincount(group, times * (group > 0), self._group.max(initial=0) + 1)
        return sums.astype(np.float64)

    @cached_property
    def time_ns(self) -> Int64s:
        """The time that each sample stands for. It is 0 outside steady requests."""
        requests, turns, waits = self._requests, self._turns, self._requests.waits
        # Strands may run side by side, and then count only for the time that they add.
        ran = requests.duration - turns.sum_by_request(waits.held_up_ns + waits.awaiting_ns)
        once = np.minimum(ran / np.maximum(turns.sum_by_request(turns.duration), 1), 1)
        seen = self._by_group(self._samples.duration)
        exact = np.bincount(self._group, turns.duration * once[turns.request], len(seen))
        scale = np.minimum(exact / np.maximum(seen, 1), _LARGEST_SCALE) * (seen > 0)
        times: Int64s = self._samples.duration * scale[np.append(self._group, 0)[self.turn]]
        return times.astype(np.int64)

    def in_turns(self, share: NDArray[Any]) -> NDArray[np.float64]:
        """How much of each turn is estimated to be this share of each sample."""
        duration = self._samples.duration
        shares = self._by_group(duration * share) / np.maximum(self._by_group(duration), 1)
        times: NDArray[np.float64] = shares[self._group] * self._turns.duration
        return times
