"""The one bar that every finding must clear."""

from __future__ import annotations

from tickline._analysis.run import Run
from tickline._model.columns import Int64s

SHARE = 0.1  # of the steady time
# A profile of a few steps may be mostly set-up, which the real job pays only once.
_SHARE_OF_WORK = 0.03
# With fewer samples, a time can be off by a factor of two.
FEWEST_SAMPLES = 10


def least_cost(run: Run, *, in_kernels: bool = False) -> float:
    """Waste in kernels is compared with the device's time, so that idle time does not hide it."""
    whole = run.steady_ns
    if in_kernels:
        whole = max(device.gaps.busy.shared_with(run.steady) for device in run.devices)
    # The rest of a server's time is spent waiting for requests.
    work = run.all_phases.steady_ns if run.all_phases else run.working.length
    return max(SHARE * whole, _SHARE_OF_WORK * work, 1)


def clears_bar(run: Run, times: Int64s, cost: int | None = None) -> bool:
    """For a cost that rests on these times of the samples, and is by default their sum."""
    cost = int(times.sum()) if cost is None else cost
    activity = run.activity
    return cost >= SHARE * activity.scope.length and activity.sightings(times) >= FEWEST_SAMPLES
