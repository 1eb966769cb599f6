"""The time in which a thread had nothing to do, or waited for work that the trace has elsewhere.

A sleep, a read or a request of the program's own is not idle, since the run is that much longer.
The evidence is the samples, the marks of waits, and the spans of Python's own waiting functions.
Only in a process that has no samples is the rest inferred.
"""

from __future__ import annotations

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tickline import _kernels
from tickline._analysis.diff.names import split_function_name
from tickline._analysis.intervals import (
    Union,
    interval,
    union_of_all,
    union_of_rows,
    unsorted_union,
)
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.tasks import group_rows
from tickline._analysis.waits import recorded_waits
from tickline._model.columns import Events, Int32s, Int64s, Mask
from tickline._model.kinds import Extra, Kind
from tickline._model.samples import Frame, Samples, ThreadState
from tickline._model.trace import Timeline, rows_labelled
from tickline._model.windows import LATEST

# Where Python's own library blocks until there is something to do.
_IDLING_FILES = re.compile(r"(^|/)(multiprocessing/\w+|selectors)\.py$")
_IDLING_CALLS = ("select", "poll", "accept", "run_forever", "run_until_complete")
_HELPER_FILE = "multiprocessing/resource_tracker.py"
# `attach` closes the spans that it finds open, so there one that lasts this long never ended.
_THROUGHOUT_SHARE = 0.95
_RUNNABLE = (ThreadState.RUNNING, ThreadState.GIL, ThreadState.CORE)

# The standard library's functions whose self time is a wait, by file.
_WAITING_FUNCTIONS = {
    # `Thread.run` is left out, because a built-in target's work is its self time.
    "threading.py": re.compile(r"(?!(\w+\.)?run$).+"),
    "concurrent/futures/thread.py": re.compile(r".+"),
    "concurrent/futures/_base.py": re.compile(r".+"),
    "selectors.py": re.compile(r"(\w+\.)?select"),
    "socket.py": re.compile(r"(socket\.)?accept"),
}
_PYTHON_FOLDER = re.compile(r"^.*/lib(64)?/python3[^/]*/")
# torch.profiler also records the built-in methods in which those functions wait.
_WAITING_METHOD = re.compile(
    r"<built-in method (acquire of _thread\.|get of _queue\.|poll of select\.|_accept of socket )"
)


class _Intervals(NamedTuple):
    track: Int32s
    start: Int64s
    end: Int64s


class _Sampled(NamedTuple):
    """The samples that may be idle, each with its idle time."""

    track: Int32s
    start: Int64s
    idle_ns: Int64s
    idle_if_open_ns: Int64s  # if its innermost span never ends, as that of a heartbeat's loop


class Idleness:
    def __init__(self, run: Run) -> None:
        self._run, self._samples, tracks = run, run.samples, run.head.tracks
        self._source, self._is_task = run.head.track_sources(), run.head.task_tracks()
        self._is_main = np.isin(np.arange(len(tracks)), list(run.main_thread_of.values()))
        self._is_sampled = np.isin(self._source, self._source[self._samples.track])

    def take_known(self, part: Slice, times: Int64s) -> None:
        """Subtract each span's idle time from `times`.

        A sample is charged whole to the span that it fell in, so only sums over spans are right.
        """
        tree, spans = part.tree, part.spans
        exact = [tree.charge(*self._marked)] if len(self._marked.track) else []
        if self._is_task.any():
            # A loop's thread waits while its tasks run, which have that time on their own tracks.
            turns = np.flatnonzero(self._is_task[spans.track] & (tree.parent < 0) & ~tree.outside)
            for source, own in group_rows(self._source[spans.track[turns]]):
                during = union_of_rows(spans, turns[own]) & self._run.working
                exact.append(part.self_time(np.array([self._loop_thread(source)]), during))
        for idle in exact:
            times -= np.minimum(idle, times)
        if len(self._samples):
            seen = _Sampled._make(
                column[part.holds(self._sampled.start)] for column in self._sampled
            )
            span = tree.innermost_at(seen.track, seen.start)
            is_open = np.append(self._is_open(spans), False)[span]
            times -= tree.add_at(span, np.where(is_open, seen.idle_if_open_ns, seen.idle_ns))
        times[rows_labelled(spans, _waiting_labels(part.timeline))] = 0

    def inferred(self, part: Slice, times: Int64s) -> Int64s | None:
        """How much of each span's time is probably idle, in the processes that have no samples."""
        run, spans = self._run, part.spans
        is_other = ~self._is_task & (run.census.spans > 0)
        is_other[run.main_thread] = False
        if self._is_sampled.all() or not (is_other.any() or len(self._parked.track)):
            return None
        idle = part.tree.charge(*self._parked)
        # A span that begins before another thread and ends after it has started and joined that.
        first, last = run.lifetimes
        threads = np.flatnonzero(is_other)[np.argsort(first[is_other])]
        earliest_end = np.append(np.minimum.accumulate(last[threads][::-1])[::-1], LATEST)
        rows = np.flatnonzero(spans.track == run.main_thread)
        rows = rows[earliest_end[first[threads].searchsorted(spans.start[rows])] <= spans.end(rows)]
        if len(rows):
            is_work = is_other[spans.track] & ~part.tree.outside & ~self._is_open(spans)
            others = union_of_rows(spans, np.flatnonzero(is_work))
            idle[rows] += part.self_time(np.array([run.main_thread]), others)[rows]
        return np.where(self._is_sampled[spans.track], 0, np.clip(times, 0, idle))

    def untraced_ns(self, part: Slice) -> int:
        """The working time in which a thread was seen to run outside any span."""
        samples, rows = self._samples, self._running
        rows = rows[part.holds(samples.start[rows])]
        if not len(rows):
            return 0
        rows = rows[part.tree.innermost_at(samples.track[rows], samples.start[rows]) < 0]
        start = samples.start[rows]
        return int(self._run.working.overlap(start, start + samples.duration[rows]).sum())

    @cached_property
    def _running(self) -> Int64s:
        """A task's samples are left out, since its spans are not on its thread's track."""
        samples = self._samples
        runs = (samples.state == ThreadState.RUNNING) & (samples.stack >= 0) & (samples.task < 0)
        return np.flatnonzero(runs & ~self._is_helper)

    @cached_property
    def _is_helper(self) -> Mask:
        return _anywhere(
            self._samples, [x.file.endswith(_HELPER_FILE) for x in self._samples.frames]
        )

    def _loop_thread(self, source: int) -> int:
        samples = self._samples
        seen = samples.track[(samples.task >= 0) & (self._source[samples.track] == source)]
        return int(np.argmax(np.bincount(seen))) if len(seen) else self._run.main_thread_of[source]

    def _is_open(self, spans: Events) -> Mask:
        is_open: Mask = spans.extra(Extra.CLIPPED).dense(len(spans)) > 0
        if "threads_at_start" in self._run.head.metadata:
            is_open |= spans.duration > _THROUGHOUT_SHARE * self._run.recorded.length
        return is_open

    @cached_property
    def _is_background(self) -> Mask:
        """The threads that never end, and for which the program therefore does not wait."""
        spans, never_ends = self._run.spans, np.zeros(len(self._source), bool)
        never_ends[spans.track[self._is_open(spans)]] = True
        return never_ends & ~self._is_main

    @cached_property
    def _parked(self) -> _Intervals:
        """Each background thread, from its last event on."""
        run, spans = self._run, self._run.spans
        last_event = np.full(len(self._source), run.recorded.start[0])
        np.maximum.at(
            last_event, spans.track, np.where(self._is_open(spans), spans.start, spans.end())
        )
        tracks = np.flatnonzero(self._is_background).astype(np.int32)
        return _Intervals(tracks, last_event[tracks], np.full(len(tracks), run.recorded.end[0]))

    @cached_property
    def _marked(self) -> _Intervals:
        """The marked waits, but for those in which the main thread awaited another program."""
        samples, (track, start, end) = self._samples, recorded_waits(self._run.outline)
        is_pythons = _anywhere(samples, ["multiprocessing/" in x.file for x in samples.frames])
        is_for_child = (samples.state == ThreadState.CHILD) & ~is_pythons
        times = samples.start[is_for_child & (samples.track == self._run.main_thread)]
        kept = (times.searchsorted(start) == times.searchsorted(end)) | (
            track != self._run.main_thread
        )
        return _Intervals(track[kept], start[kept], end[kept])

    @cached_property
    def _sampled(self) -> _Sampled:
        """Samples in a marked wait are left out, since the marks are exact."""
        run, samples = self._run, self._samples
        state, start, end, on_thread = samples.state, samples.start, samples.end(), samples.task < 0
        is_blocked, is_main = (
            ~np.isin(state, _RUNNABLE) & on_thread,
            samples.track == run.main_thread,
        )
        tasks = run.head.rows_of(run.spans, Kind.TASK)
        in_task = _covered(
            samples, run.spans.track[tasks], run.spans.start[tasks], run.spans.end(tasks)
        )
        is_marked = _covered(samples, *self._marked)
        has_no_work = _innermost(samples, list(map(_idles, samples.frames)))
        is_idle = is_blocked & has_no_work & (state != ThreadState.CHILD)
        is_idle |= is_blocked & ~is_main & ~in_task & (has_no_work | (state == ThreadState.LOCK))
        is_idle |= self._is_helper | is_marked | (on_thread & (state == ThreadState.GIL))
        may_idle = is_blocked & ~in_task & self._is_background[samples.track]

        def while_working(threads: Mask) -> Int64s:
            return (unsorted_union(start[threads], end[threads]) & run.working).overlap(start, end)

        # The main thread's waits are the run's own, unless they are for work that is in the trace.
        works = ~is_idle & ~is_main & (samples.stack >= 0)
        children = self._children_if_launcher(works & ~may_idle, is_main) & run.working
        is_for_work = np.isin(state, (ThreadState.LOCK, ThreadState.CHILD))
        of_main = np.maximum(
            while_working(works & ~may_idle) * is_for_work, children.overlap(start, end)
        )
        whole = run.working.overlap(start, end)
        idle = np.where(is_idle, whole, of_main * (is_main & is_blocked))
        if_open = np.where(
            may_idle, whole, np.maximum(idle, while_working(works) * (is_main & is_blocked))
        )
        kept = (if_open > 0) & ~is_marked
        return _Sampled(samples.track[kept], start[kept], idle[kept], if_open[kept])

    def _children_if_launcher(self, works: Mask, is_main: Mask) -> Union:
        """From each child's first work to its last, if the children ran more than the main thread
        did meanwhile. That thread then only supervises them, however it waits.
        """
        samples, ends = self._samples, self._samples.end()
        rows = np.flatnonzero(works & ~self._run.own_tracks[samples.track])
        each = (rows[own] for _, own in group_rows(self._source[samples.track[rows]]))
        alive = union_of_all(interval(samples.start[x].min(), ends[x].max()) for x in each)
        running = alive.overlap(samples.start, ends) * (samples.state == ThreadState.RUNNING)
        return alive if running[rows].sum() > running[is_main].sum() else union_of_all([])


def _idles(frame: Frame) -> bool:
    return frame.called.endswith(_IDLING_CALLS) or bool(_IDLING_FILES.search(frame.file))


def _innermost(samples: Samples, of_frame: list[bool]) -> Mask:
    is_wanted: Mask = np.append(np.array(of_frame, bool)[samples.frame], False)[samples.stack]
    return is_wanted


def _anywhere(samples: Samples, of_frame: list[bool]) -> Mask:
    nearest = _kernels.nearest_member(samples.parent, np.array(of_frame, bool)[samples.frame])
    is_wanted: Mask = np.append(nearest >= 0, False)[samples.stack]
    return is_wanted


def _covered(samples: Samples, track: Int32s, start: Int64s, end: Int64s) -> Mask:
    """Which samples were taken in one of these intervals of their own track."""
    is_covered = np.zeros(len(samples), bool)
    for own_track, own in group_rows(track):
        rows = slice(*np.searchsorted(samples.track, [own_track, own_track + 1]))
        is_covered[rows] = unsorted_union(start[own], end[own]).covers(samples.start[rows])
    return is_covered


def _waiting_labels(timeline: Timeline) -> Mask:
    def find() -> Mask:
        waiting = timeline.labels_of(Kind.CALL)
        waiting[waiting] = list(map(_only_waits, timeline.labels.names_where(waiting)))
        return waiting

    return timeline.labels.derived(_waiting_labels, find)


def _only_waits(name: str) -> bool:
    function = split_function_name(name)
    if function is None:
        return bool(_WAITING_METHOD.match(name))
    pattern = _WAITING_FUNCTIONS.get(_PYTHON_FOLDER.sub("", function.file))
    return bool(pattern and pattern.fullmatch(function.name))
