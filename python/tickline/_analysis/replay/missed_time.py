"""Adds to a prediction the time by which the model of contention misses the recorded run.

That error arises where threads compete, so a sleep or a device's work gets none of it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tickline._model.columns import Int64s

if TYPE_CHECKING:
    from numpy.typing import NDArray

_LEAST_SHARE = 1e-6  # so that a path on which nothing competes shares the error evenly


class CompetingPath(NamedTuple):
    """A replay's critical path: when each edge ends, and for how long it has competed by then."""

    time: Int64s  # since the run began
    competed: NDArray[np.float64]

    @classmethod
    def of(cls, length: int, edge_ns: Int64s, shares: NDArray[np.float64]) -> CompetingPath:
        time = np.append(0, edge_ns.cumsum())
        competed = np.append(0, (edge_ns * shares.clip(_LEAST_SHARE)).cumsum())
        return cls(time + length - time[-1], competed)

    @property
    def length(self) -> int:
        return int(self.time[-1])

    def spread(self, missed_ns: int, unchanged: CompetingPath, times: Int64s) -> Int64s:
        """How much later each time is, if the unchanged path was too short by `missed_ns`."""
        if not self.competed[-1] or not unchanged.competed[-1]:
            return np.zeros_like(times)
        # A change may make another thread critical, which says nothing new about the error.
        growth = min(
            self.competed[-1] / unchanged.competed[-1], max(self.length / unchanged.length, 1)
        )
        rate = max(missed_ns * growth / self.competed[-1], -1)
        delays: Int64s = np.rint(rate * np.interp(times, self.time, self.competed)).astype(np.int64)
        return delays
