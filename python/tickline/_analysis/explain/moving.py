"""Whether work could run beside the rest, if it were moved to other threads or processes.

Work that is moved still needs a core and, in a thread, the GIL. Where those would be short, the
gain depends on the scheduler and on the cost of handing work over, which no trace shows.
"""

from __future__ import annotations

import numpy as np

from tickline._analysis.explain.lines import seen_during
from tickline._analysis.intervals import Union
from tickline._analysis.run import Run
from tickline._model.columns import Int32s, Int64s
from tickline._model.samples import ThreadState

# Python code also loses time to waiting for the GIL, so this is under a half.
_MOSTLY = 1 / 3
_NEARLY_ALL = 0.75
_SLACK = 1.1  # a few percent of the samples of a waiting thread find it running


def lacks_cores_for(run: Run, removed: Union) -> bool:
    """Whether the steady time's work would overfill the cores once these periods were gone."""
    if (cores := run.cores) is None:
        return False
    activity = run.activity
    used_ns = activity.time_in(run.steady) @ (activity.is_in(ThreadState.RUNNING) * cores.width)
    left_ns = max((run.steady - removed).length, removed.length // 10)
    return bool(used_ns > _SLACK * cores.available * left_ns)


def are_saturated(run: Run, tracks: Int64s, periods: Union) -> bool:
    """Whether these threads used nearly all of the cores, or of their one process's GIL."""
    if (cores := run.cores) is None:
        return False
    activity, times = run.activity, seen_during(run, tracks, periods)
    running = times * activity.is_in(ThreadState.RUNNING)
    used = float(running @ cores.width) / cores.available
    if len(np.unique(activity.process[times > 0])) == 1:
        used = max(used, running[run.samples.holds_gil].sum())
    return bool(used > _NEARLY_ALL * periods.length)


def needs_gil(run: Run, tracks: Int32s | Int64s, periods: Union) -> bool:
    """Whether these threads held the GIL, or waited for it, for much of these periods."""
    times = seen_during(run, tracks, periods)
    if not times.any():
        return False
    wants_gil = run.samples.holds_gil | run.activity.is_in(ThreadState.GIL)
    return bool(times[wants_gil].sum() > _MOSTLY * times.sum())
