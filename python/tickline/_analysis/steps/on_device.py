"""When a device ran each step, for a host that launches its steps ahead of that."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tickline._analysis.intervals import union_of
from tickline._analysis.queues.gaps import LONGEST_LATENCY_NS
from tickline._analysis.tasks import Tasks
from tickline._model.columns import Int32s, Int64s, Mask
from tickline._model.windows import EARLIEST

# The host's spans serve unless they differ from the device's periods by this share. They agree
# once the device's queue is full, however far ahead the host is.
_DIFFERENCE = 0.1


class Timing(NamedTuple):
    """When each step began and ended, and on which tracks those moments lie."""

    start: Int64s
    end: Int64s
    start_track: Int32s
    end_track: Int32s

    def where(self, keep: Mask) -> Timing:
        return Timing(
            self.start[keep], self.end[keep], self.start_track[keep], self.end_track[keep]
        )


def periods(tasks: Tasks, on_host: Timing) -> Timing | None:
    """A training step lasts from the end of the one before until its last task has ended.

    None if the host's spans say the same.
    """
    first, last = _first_and_last(tasks, on_host)
    if (first < 0).all():
        return None
    finished = np.maximum.accumulate(np.where(last >= 0, tasks.end[last], EARLIEST))
    end = np.maximum(finished, on_host.end)
    end_track = np.where((last >= 0) & (end > on_host.end), tasks.track[last], on_host.end_track)
    # The work that held up the first step was launched before the trace began.
    was_held = first[0] >= 0 and tasks.start[first[0]] - tasks.launch[first[0]] > LONGEST_LATENCY_NS
    free = np.append(tasks.start[first[0]] if was_held else EARLIEST, end[:-1])
    free_track = np.append(tasks.track[first[:1]], end_track[:-1])
    start = np.minimum(np.maximum(free, on_host.start), end)
    start_track = np.where(start > on_host.start, free_track, on_host.start_track)
    spans = on_host.end - on_host.start
    lead, busy = end - on_host.end, union_of(tasks.start, tasks.end).overlap(start, end)
    is_ahead = np.median(lead - _DIFFERENCE * spans) > 0
    # A brief task that outlasts a step does not set the pace of a device that is mostly idle.
    is_ahead &= np.median(lead) > LONGEST_LATENCY_NS or 2 * busy.sum() > (end - start).sum()
    differs = np.abs(end - start - spans).sum() > _DIFFERENCE * spans.sum()
    return Timing(start, end, start_track, end_track) if is_ahead and differs else None


def extents(tasks: Tasks, on_host: Timing) -> tuple[Timing, Mask]:
    """A server's step lasts from its first task to its last. Also says which steps have any."""
    first, last = _first_and_last(tasks, on_host)
    has_tasks = first >= 0
    first, last = first[has_tasks], last[has_tasks]
    # A last copy on a side stream may run beside the next step, whose time that is.
    start = np.maximum.accumulate(tasks.start[first])
    end = np.maximum(tasks.end[last], start)
    end[:-1] = np.minimum(end[:-1], start[1:])
    return Timing(start, end, tasks.track[first], tasks.track[last]), has_tasks


def _first_and_last(tasks: Tasks, steps: Timing) -> tuple[Int64s, Int64s]:
    """Of the tasks that each step launched: the first on the main stream, and the last to end.

    A side stream may run its part long before the step's turn comes. Both are -1 for a step that
    launched nothing on the main stream.
    """
    step = steps.start.searchsorted(tasks.launch, "right") - 1
    rows = np.flatnonzero((step >= 0) & (tasks.launch < steps.end[step]))
    first, last = np.full((2, len(steps.start)), -1)
    if len(rows):
        main = np.argmax(np.bincount(tasks.track[rows], 1.0 + (tasks.end - tasks.start)[rows]))
        # Of several assignments to one place, the last stays.
        on_main = rows[tasks.track[rows] == main][::-1]
        first[step[on_main]] = on_main
        by_end = rows[np.argsort(tasks.end[rows], kind="stable")]
        last[step[by_end]] = by_end
    return first, np.where(first >= 0, last, -1)
