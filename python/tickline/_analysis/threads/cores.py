"""How many cores a run could use, and how many each sample stands for."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tickline._model.metadata import integer_in, object_in
from tickline._model.samples import ThreadState

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tickline._analysis.run import Run

# A quota stops all threads for part of each 100 ms, so cores are counted over longer windows.
_WINDOW_NS = 250_000_000
# Of the time for which threads were ready to run. Even on a quiet machine, the scheduler takes a
# while to move a thread that wakes to a free core.
_SHORT_SHARE = 0.15
_NEARLY_ALL = 0.85


class Cores(NamedTuple):
    allowed: float  # by the affinity and the quota
    has_quota: bool  # which allows fewer than the affinity does
    ranks: int  # of its job, on its machine
    available: float  # fewer still, if other programs took some
    were_short: bool  # threads waited for one for a notable share of their time
    width: NDArray[np.float64]  # for each sample: the cores that its work uses while it runs

    @property
    def were_taken(self) -> bool:
        """By other processes."""
        return self.available < _NEARLY_ALL * self.allowed


def find_cores(run: Run) -> Cores | None:
    """None if the trace has no samples, or does not say what its machine allowed."""
    stated = object_in(run.head.metadata.get("cores"))
    affinity, quota = integer_in(stated.get("allowed")), stated.get("quota")
    if not len(run.samples) or not affinity or affinity < 0:
        return None
    activity, allowed = run.activity, float(affinity)
    if has_quota := isinstance(quota, int | float) and 0 < quota < affinity:
        allowed = float(stated["quota"])
    ranks = integer_in(stated.get("ranks")) or 1
    width, samples = _widths(run, affinity), run.samples
    window = (samples.start - samples.start.min()) // _WINDOW_NS
    window = np.unique(window, return_inverse=True)[1]
    used, running, waiting = (
        np.bincount(window, activity.thread_ns * activity.is_in(state) * each)
        for state, each in (
            (ThreadState.RUNNING, width),
            (ThreadState.RUNNING, 1),
            (ThreadState.CORE, 1),
        )
    )
    if not has_quota:  # each process may have been given cores of its own
        allowed = max(allowed, float(np.floor(running.max() / _WINDOW_NS)))
    if waiting.sum() <= _SHORT_SHARE * max((running + waiting).sum(), activity.scope.length):
        return Cores(allowed, has_quota, ranks, allowed, False, width)
    is_short = waiting > _SHORT_SHARE * (running + waiting)
    is_ready = activity.is_in(ThreadState.RUNNING, ThreadState.CORE) & is_short[window]
    length = activity.when(is_ready).shared_with(activity.scope)
    available = float(np.clip(used[is_short].sum() / max(length, 1), 0.01, allowed))
    return Cores(allowed, has_quota, ranks, available, True, width)


def _widths(run: Run, affinity: int) -> NDArray[np.float64]:
    """A library's own threads are not sampled, but their time is in the process's CPU time. They
    are taken to work whenever a thread runs without the GIL.
    """
    activity, samples = run.activity, run.samples
    is_own = run.own_tracks[samples.track]
    running = samples.duration * (is_own & activity.is_in(ThreadState.RUNNING))
    unseen_ns = (integer_in(run.head.metadata.get("cpu_ns")) or 0) - int(running.sum())
    width = np.clip(1 + unseen_ns / max(running[~samples.holds_gil].sum(), 1), 1, affinity)
    return np.where(is_own & ~samples.holds_gil, width, 1.0)
