"""How many tasks were waiting, and when."""

from dataclasses import dataclass

import numpy as np

from tickline._analysis.tasks import Tasks
from tickline._model.columns import Int64s


@dataclass(frozen=True)
class Depth:
    """From `times[i]` until the next time, `depths[i]` tasks wait."""

    times: Int64s
    depths: Int64s
    waits: Int64s  # of each task with a launch

    @property
    def peak(self) -> int:
        return int(self.depths.max(initial=0))


def depth_of(tasks: Tasks) -> Depth:
    launch, start = tasks.launch[tasks.matched], tasks.start[tasks.matched]
    waited = start > launch
    times, position = np.unique(np.append(launch[waited], start[waited]), return_inverse=True)
    # Only the net change at each time is kept, so a task that starts just as another is launched
    # adds no depth.
    launches, starts = (np.bincount(half, minlength=len(times)) for half in np.split(position, 2))
    return Depth(times, np.cumsum(launches - starts), np.maximum(start - launch, 0))
