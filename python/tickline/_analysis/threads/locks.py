"""The locks that threads waited for, and who held them.

Python does not record a lock's holder. But while one thread waits, the holder is at work, and no
two threads hold it at once. So the holder's lines are those that cover the waits, and of which only
one thread is ever in any.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tickline._analysis.tasks import group_rows
from tickline._analysis.threads.frames import innermost_is, nearest_frame
from tickline._model.columns import Int32s, Int64s, Mask
from tickline._model.samples import Frame, ThreadState

if TYPE_CHECKING:
    from tickline._analysis.threads.activity import Activity

# These build queues, events and futures from locks, which then have no holder.
_SIGNALLING = ("threading.py", "queue.py", "concurrent/futures/", "multiprocessing/")
_MOST_SITES, _MOST_CANDIDATES = 8, 24
# Threads are sampled one after another, so a handover can show two in the lock or none.
# These are the share of the covered time that may show two, and of the waits that must show one.
_MOST_OVERLAP, _LEAST_COVER = 0.15, 0.6


class Lock(NamedTuple):
    """Masks over the samples."""

    waits: Mask
    holds: Mask


def find_locks(activity: Activity) -> list[Lock]:
    """The one that was waited for longest comes first."""
    samples = activity.samples
    rows = np.flatnonzero(activity.is_in(ThreadState.LOCK) & innermost_is(samples, _acquires))
    frame = samples.frame[samples.stack[rows]]
    site = activity.process[rows].astype(np.int64) * len(samples.frames) + frame
    sites = sorted((rows[x] for _, x in group_rows(site)), key=lambda x: -samples.duration[x].sum())
    locks: list[Lock] = []
    for waiting in sites[:_MOST_SITES]:
        if (holds := _holders(activity, waiting)) is None:
            continue
        waits = np.zeros(len(samples), bool)
        waits[waiting] = True
        same = next((at for at, lock in enumerate(locks) if (lock.holds & holds).any()), None)
        if same is None:
            locks.append(Lock(waits, holds))
        else:
            locks[same] = Lock(locks[same].waits | waits, locks[same].holds | holds)
    return locks


def _acquires(frame: Frame) -> bool:
    """A `with` statement has no callee."""
    is_bare = not frame.called or frame.called.endswith(("acquire", "__enter__"))
    return is_bare and not frame.file.startswith(_SIGNALLING)


def _holders(activity: Activity, waiting: Int64s) -> Mask | None:
    samples, waited = activity.samples, activity.when(waiting)
    is_candidate = activity.has_work & (activity.process == activity.process[waiting[0]])
    beside_ns = activity.time_in(waited) * is_candidate
    holds, least_ns = np.zeros(len(samples), bool), _LEAST_COVER * waited.length

    def take(rows: Mask) -> bool:
        both = holds | (rows & is_candidate)
        covered = activity.when(both).shared_with(waited)
        # A line with few samples, such as the `with` itself, may be seen only at handovers.
        if beside_ns[both].sum() - covered > _MOST_OVERLAP * max(covered, least_ns):
            return False
        holds[both] = True
        return True

    def are_enough() -> bool:
        return bool(beside_ns[holds].sum() >= least_ns > 0)

    # The holder has usually passed the very line at which the others wait.
    for rows in _lines_after(activity, _site_of(activity, waiting)):
        if not take(rows):
            break
    # The lock may also be taken in other functions.
    place = nearest_frame(samples, lambda x: x.is_users)
    times = np.bincount(place + 1, beside_ns * ~holds)[1:]
    for frame in np.argsort(-times)[:_MOST_CANDIDATES].tolist():
        if times[frame] and not are_enough():
            take(place == frame)
    return holds if are_enough() else None


def _site_of(activity: Activity, waiting: Int64s) -> Frame:
    """The line that takes the lock. A method that does nothing else counts as its caller's."""
    frames = activity.samples.frames_of(int(activity.samples.stack[waiting[0]]))
    own = (x for x in reversed(frames) if not x.function.endswith(("acquire", "__enter__")))
    return next(own, frames[-1])


def _lines_after(activity: Activity, site: Frame) -> list[Mask]:
    """For each line of the site's function from the site on, the samples that were in it."""
    samples = activity.samples
    frame = nearest_frame(samples, lambda x: (x.function, x.file) == (site.function, site.file))
    line: Int32s = np.array([*(x.line for x in samples.frames), -1], np.int32)[frame]
    return [line == number for number in np.unique(line[line >= site.line])[:_MOST_CANDIDATES]]
