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
    least_ns: int  # the resources allow no shorter run

    @classmethod
    def of(
        cls, length: int, edge_ns: Int64s, shares: NDArray[np.float64], least_ns: int
    ) -> CompetingPath:
        time = np.append(0, edge_ns.cumsum())
        competed = np.append(0, (edge_ns * shares.clip(_LEAST_SHARE)).cumsum())
        return cls(time + length - time[-1], competed, least_ns)

    @property
    def length(self) -> int:
        return int(self.time[-1])

    def missed_ns(self, unchanged: CompetingPath, recorded_ns: int) -> float:
        """By how much this path is too short, going by the one of a replay with no change."""
        if not unchanged.competed[-1]:
            return 0
        growth = float(self.competed[-1] / unchanged.competed[-1])
        # A change may move the path to a busier thread, so the error grows no more than the run.
        growth = min(growth, max(self.length / unchanged.length, 1))
        # If the recorded run beat its own lower bound, the samples overstate the bound by as much.
        least = self.least_ns - max(unchanged.least_ns - recorded_ns, 0)
        return max((recorded_ns - unchanged.length) * growth, min(least - self.length, 0))

    def spread(self, missed_ns: float, times: Int64s) -> Int64s:
        """The delay of each of these times, once `missed_ns` is shared among competing work."""
        rate = max(missed_ns / self.competed[-1], -1) if self.competed[-1] else 0
        delays: Int64s = np.rint(rate * np.interp(times, self.time, self.competed)).astype(np.int64)
        return delays
