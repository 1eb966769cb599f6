"""Each step's time, split into device work, data wait and host work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tickline._analysis.collectives import collectives
from tickline._analysis.intervals import union_of_rows
from tickline._analysis.names import data_wait_labels
from tickline._analysis.steps.bounds import StepBounds
from tickline._analysis.steps.stretches import overhead_of_step
from tickline._analysis.tasks import Tasks, group_rows
from tickline._model.columns import Int64s, Mask
from tickline._model.launches import device_links
from tickline._model.notes import Note, make_note
from tickline._model.trace import rows_labelled

if TYPE_CHECKING:
    from tickline._analysis.run import Run


class StepTimes(NamedTuple):
    """Columns over the steps of one process. Step says what each one means."""

    bounds: StepBounds
    rank: int | None
    is_warm_up: Mask
    total_ns: Int64s
    device_ns: Int64s
    data_wait_ns: Int64s
    host_ns: Int64s
    blocked_ns: Int64s
    collective_ns: Int64s
    launched_ns: Int64s
    overhead_ns: Int64s

    @property
    def plain_ns(self) -> Int64s:
        """What each would have taken if none of its operators had been recorded."""
        return self.total_ns - self.overhead_ns


def split_steps(run: Run) -> list[StepTimes]:
    return list(map(_Splitter(run).split, run.loops)) if run.loops else []


def step_notes(processes: Iterable[StepTimes]) -> list[Note]:
    counts: Counter[str | None] = Counter()
    for bounds in (times.bounds for times in processes):
        counts[bounds.inferred_from] += len(bounds.start)
        counts["on device"] += len(bounds.start) if bounds.on_device and not bounds.batches else 0
        counts["without tasks"] += bounds.without_tasks
    return [
        make_note("steps_from_optimizer", counts["optimizer"]),
        make_note("steps_from_loader", counts["loader"]),
        make_note("steps_on_device", counts["on device"]),
        make_note("steps_without_tasks", counts["without tasks"]),
    ]


class _Splitter:
    def __init__(self, run: Run) -> None:
        self._timeline = timeline = run.outline
        self._tasks = Tasks.linked(timeline, device_links(timeline))
        self._fetches = rows_labelled(timeline.spans, data_wait_labels(timeline))
        self._collectives = rows_labelled(timeline.spans, collectives(timeline))
        self._waiting = run.waiting

    def split(self, bounds: StepBounds) -> StepTimes:
        spans, waiting = self._timeline.spans, self._waiting
        tracks = self._timeline.tracks_of(bounds.source)
        tasks = self._tasks.where(tracks[self._tasks.track])
        busy = union_of_rows(spans, tasks.row)
        start, end = bounds.timing[:2]
        data_wait, blocked, meeting = np.zeros((3, len(bounds.start)), np.int64)
        for track, chosen in group_rows(bounds.track):
            window = start[chosen], end[chosen]
            # Only the stepping thread's fetches count: a prefetching thread delays nothing.
            loading = union_of_rows(spans, self._fetches[spans.track[self._fetches] == track])
            data_wait[chosen] = (loading - busy).overlap(*window)
            threads = waiting.threads_of(track)
            on_device = waiting.on_device(threads) - (busy | loading)
            on_collective = waiting.on_collective(threads) - (on_device | busy | loading)
            blocked[chosen] = on_device.overlap(*window)
            meeting[chosen] = on_collective.overlap(*window)
        total, device = end - start, busy.overlap(start, end)
        communicating = union_of_rows(
            spans, self._collectives[tracks[spans.track[self._collectives]]]
        )
        in_collectives = communicating.overlap(start, end)
        is_detailed, is_warm_up = bounds.is_detailed, bounds.is_warm_up
        # Without operators, work beside a collective looks like waiting for it. So a plain step is
        # taken to wait for as much of its collectives as the detailed ones do.
        seen = is_detailed & ~is_warm_up
        waited = meeting[seen].sum() / max(in_collectives[seen].sum(), 1)
        blocked += np.where(
            is_detailed, meeting, np.minimum(meeting, waited * in_collectives)
        ).astype(np.int64)
        overhead = overhead_of_step(total[~is_warm_up], is_detailed[~is_warm_up])
        return StepTimes(
            bounds=bounds,
            rank=self._timeline.tracks[bounds.track[0]].process.rank,
            is_warm_up=is_warm_up,
            total_ns=total,
            device_ns=device,
            data_wait_ns=data_wait,
            host_ns=total - device - data_wait,
            blocked_ns=blocked,
            collective_ns=in_collectives,
            launched_ns=_launched(tasks, bounds),
            overhead_ns=np.minimum(overhead * is_detailed, total),
        )


def _launched(tasks: Tasks, bounds: StepBounds) -> Int64s:
    order = np.argsort(tasks.launch)
    before = np.append(0, np.cumsum((tasks.end - tasks.start)[order]))
    first, last = (np.searchsorted(tasks.launch[order], at) for at in (bounds.start, bounds.end))
    launched: Int64s = before[last] - before[first]
    return launched
