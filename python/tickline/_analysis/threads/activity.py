"""Divides the time that a run took among the sampled threads that had work in progress.

A sleep, a read or a request of the program's own is work, since the run is that much longer.
Waiting for a task, or for another thread's work, is not.
"""

from __future__ import annotations

import re
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tickline._analysis.intervals import Union, interval, overlaps_of, union_of_all, unsorted_union
from tickline._analysis.lines.places import Place, charged_places
from tickline._analysis.tasks import group_rows
from tickline._analysis.threads.frames import any_frame_is, innermost_is
from tickline._analysis.threads.locks import Lock, find_locks
from tickline._model.columns import Int32s, Int64s, Mask
from tickline._model.kinds import Kind
from tickline._model.samples import Frame, ThreadState

if TYPE_CHECKING:
    from tickline._analysis.run import Run

# Where Python's own library blocks until there is something to do.
_IDLING_FILES = re.compile(r"(^|/)(multiprocessing/\w+|selectors)\.py$")
_IDLING_CALLS = ("select", "poll", "accept", "run_forever", "run_until_complete")
_HELPER_FILE = "multiprocessing/resource_tracker.py"
_RUNNABLE = (ThreadState.RUNNING, ThreadState.GIL, ThreadState.CORE)


class _Claim(IntEnum):
    """Each instant is shared equally among the threads that have the strongest claim to it."""

    NONE = 0
    WAITS_FOR_OTHERS = 1  # which is all that is known, if their work is not in the trace
    WAITS_IN_BACKGROUND = 2  # as a heartbeat does, but also a daemon thread that makes requests
    WORKS = 3


class Activity:
    """The masks and the times have an entry for each row of the run's samples."""

    def __init__(self, run: Run) -> None:
        self._run, self.samples = run, run.samples
        self._start, self._end = self.samples.start, self.samples.end()
        self.process = run.head.track_sources()[self.samples.track]
        self.is_main = self.samples.track == run.main_thread
        self.is_blocked = ~np.isin(self.samples.state, _RUNNABLE)

    def is_in(self, *states: ThreadState) -> Mask:
        return np.isin(self.samples.state, states)

    def when(self, rows: Mask | Int64s) -> Union:
        return unsorted_union(self._start[rows], self._end[rows])

    def when_several(self, rows: Mask) -> Union:
        """The time in which two or more threads were in these rows."""
        return overlaps_of(self._start[rows], self._end[rows])

    def time_in(self, periods: Union) -> Int64s:
        """How much of each row lies in these periods."""
        return periods.overlap(self._start, self._end)

    def seen_in(self, periods: Union) -> Int64s:
        """As `time_in`, but also right for periods that are shorter than a sample.

        A sample says where its thread was at one instant, so it counts whole or not at all.
        """
        whole = self.samples.duration * periods.covers(self._start)
        return np.where(self.samples.count > 1, self.time_in(periods), whole)

    def sightings(self, times: Int64s) -> int:
        """How many samples these times rest on."""
        return round(float(times @ (self.samples.count / np.maximum(self.samples.duration, 1))))

    @cached_property
    def is_of_steps(self) -> bool:
        """Whether the time is that of the steady steps. If most was spent elsewhere, it is not."""
        run = self._run
        return run.steps is not None and 2 * run.steady.length >= run.working.length

    @property
    def scope_name(self) -> str:
        return "the steady steps" if self.is_of_steps else self._run.working_name

    @cached_property
    def scope(self) -> Union:
        """The time that is divided."""
        run = self._run
        return run.steady if self.is_of_steps else run.whole - (run.recorded - run.working)

    @cached_property
    def thread_ns(self) -> Int64s:
        return self.time_in(self.scope)

    @cached_property
    def run_ns(self) -> Int64s:
        """Each row's part of the run's time. They add up to the scope, less its idle time."""
        if self.is_of_steps:
            return np.where(self.is_main, self.thread_ns, 0)
        claim, scope = self._claims, self.scope
        edges = np.unique(np.concatenate([self._start, self._end, scope.start, scope.end]))
        first, last = edges.searchsorted(self._start), edges.searchsorted(self._end)
        unclaimed, times = np.diff(edges) * scope.covers(edges[:-1]), np.zeros(len(claim))
        for level in sorted(set(_Claim) - {_Claim.NONE}, reverse=True):
            rows = claim == level
            begun, ended = (np.bincount(x[rows], minlength=len(edges)) for x in (first, last))
            threads = (begun - ended).cumsum()[:-1]
            if level == _Claim.WAITS_IN_BACKGROUND:  # a row may outlast the wait that it explains
                threads *= self.when(self._main_waits).covers(edges[:-1])
            before = np.append(0.0, (unclaimed * (threads > 0) / np.maximum(threads, 1)).cumsum())
            times[rows] = before[last[rows]] - before[first[rows]]
            unclaimed *= threads == 0
        return times.astype(np.int64)

    @property
    def busy_ns(self) -> Int64s:
        """As `thread_ns`, for the rows that have any claim to the run's time."""
        if self.is_of_steps:
            return self.run_ns
        return np.where(self._claims > _Claim.NONE, self.thread_ns, 0)

    @cached_property
    def has_work(self) -> Mask:
        """The thread ran, was ready to, or was in a wait of the program's own."""
        waits_for_others = self.is_in(ThreadState.LOCK) | self._is_idle
        has_work: Mask = ~waits_for_others & (self.samples.stack >= 0)
        return has_work

    @cached_property
    def places(self) -> tuple[list[Place], Int32s]:
        """The lines that time is charged to, and each row's."""
        waits = self.is_main & self.is_in(ThreadState.LOCK, ThreadState.CHILD)
        return charged_places(self.samples, np.flatnonzero(waits))

    @cached_property
    def locks(self) -> list[Lock]:
        return find_locks(self)

    @cached_property
    def _in_task(self) -> Mask:
        spans, tasks = self._run.spans, self._run.head.rows_of(self._run.spans, Kind.TASK)
        return self._covered(spans.track[tasks], spans.start[tasks], spans.end(tasks))

    @cached_property
    def _is_idle(self) -> Mask:
        samples = self.samples
        is_idle = innermost_is(samples, _idles) & (samples.task < 0)
        is_idle &= ~self.is_in(ThreadState.RUNNING, ThreadState.CORE)
        # subprocess waits in a selector too, but for a program that is not in the trace.
        is_idle &= ~any_frame_is(samples, lambda x: x.file == "subprocess.py")
        is_idle |= any_frame_is(samples, lambda x: x.file.endswith(_HELPER_FILE))
        return is_idle

    @cached_property
    def _claims(self) -> Int64s:
        run, is_main, is_blocked = self._run, self.is_main, self.is_blocked
        is_users = any_frame_is(self.samples, lambda x: x.is_users)
        in_background = is_blocked & ~is_main & ~self._in_task
        in_background &= run.background_threads[self.samples.track] | ~is_users
        works = self.has_work & ~in_background
        for_others = self._main_waits | (is_main & self.is_in(ThreadState.CHILD))
        for_others |= self.is_in(ThreadState.LOCK) & self._in_task
        for_others |= self.is_in(ThreadState.GIL) & self.has_work
        for lock in self.locks:
            for_others |= lock.waits
        main_waits = self.when(self._main_waits)

        claims = np.where(works, _Claim.WORKS, _Claim.NONE)
        stands_in = self.has_work & in_background & (self.time_in(main_waits) > 0)
        claims[stands_in & is_users] = _Claim.WAITS_IN_BACKGROUND
        claims[for_others] = _Claim.WAITS_FOR_OTHERS
        claims[for_others & self._is_idle & ~self.is_in(ThreadState.CHILD)] = _Claim.NONE
        may_supervise = is_main & self.is_in(ThreadState.SLEEP, ThreadState.OTHER)
        # One row can be a long sleep, of which only the first moment was beside a child.
        may_supervise &= 2 * self.time_in(self._supervising(works)) > self.samples.duration
        claims[may_supervise] = _Claim.NONE
        return claims

    @cached_property
    def _main_waits(self) -> Mask:
        waits: Mask = self.is_main & (self.is_in(ThreadState.LOCK) | self._main_is_parked)
        return waits

    @property
    def _main_is_parked(self) -> bool:
        """`attach` found it in a wait that never ended, as for a command on its input."""
        is_in_one_place = len(np.unique(self.samples.stack[self.is_main])) == 1
        was_attached = "threads_at_start" in self._run.head.metadata
        return was_attached and is_in_one_place and bool(self.is_blocked[self.is_main].all())

    def _supervising(self, works: Mask) -> Union:
        """From each child's first work to its last, if the children ran more than the main thread
        did meanwhile. Its sleeps are then only those of a supervisor.
        """
        rows = np.flatnonzero(works & (self.process != self._run.main_process))
        each = (rows[own] for _, own in group_rows(self.process[rows]))
        alive = union_of_all(interval(self._start[x].min(), self._end[x].max()) for x in each)
        running = self.time_in(alive) * self.is_in(ThreadState.RUNNING)
        return alive if running[rows].sum() > running[self.is_main].sum() else union_of_all([])

    def _covered(self, track: Int32s, start: Int64s, end: Int64s) -> Mask:
        """Which samples were taken in one of these intervals of their own track."""
        is_covered = np.zeros(len(self.samples), bool)
        for own_track, own in group_rows(track):
            rows = slice(*np.searchsorted(self.samples.track, [own_track, own_track + 1]))
            is_covered[rows] = unsorted_union(start[own], end[own]).covers(self._start[rows])
        return is_covered


def _idles(frame: Frame) -> bool:
    return frame.called.endswith(_IDLING_CALLS) or bool(_IDLING_FILES.search(frame.file))
