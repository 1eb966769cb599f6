"""The time in which a thread had nothing to do, as far as spans and marks show that.

It serves runs that have too few samples; threads/activity.py tells the same from those. The
evidence is the marks of waits and the spans of Python's own waiting functions. The rest is
inferred.
"""

from __future__ import annotations

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tickline._analysis.diff.names import split_function_name
from tickline._analysis.intervals import union_of_rows
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.tasks import group_rows
from tickline._analysis.waits import recorded_waits
from tickline._model.columns import Int32s, Int64s, Mask
from tickline._model.kinds import Kind
from tickline._model.trace import Timeline, rows_labelled
from tickline._model.windows import LATEST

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


class Idleness:
    def __init__(self, run: Run) -> None:
        self._run, self._marked = run, _Intervals(*recorded_waits(run.outline))
        self._source, self._is_task = run.head.track_sources(), run.head.task_tracks()

    def take_known(self, part: Slice, times: Int64s) -> None:
        """Subtract each span's idle time from `times`."""
        run, tree, spans = self._run, part.tree, part.spans
        known = [tree.charge(*self._marked)] if len(self._marked.track) else []
        if self._is_task.any():
            # A loop's thread waits while its tasks run, which have that time on their own tracks.
            turns = np.flatnonzero(self._is_task[spans.track] & (tree.parent < 0) & ~tree.outside)
            for source, own in group_rows(self._source[spans.track[turns]]):
                during = union_of_rows(spans, turns[own]) & run.working
                known.append(part.self_time(np.array([run.main_thread_of[source]]), during))
        for idle in known:
            times -= np.minimum(idle, times)
        times[rows_labelled(spans, _waiting_labels(part.timeline))] = 0

    def inferred(self, part: Slice, times: Int64s) -> Int64s | None:
        """How much of each span's time is probably idle."""
        run, spans = self._run, part.spans
        is_other = ~self._is_task & (run.census.spans > 0)
        is_other[run.main_thread] = False
        if not (is_other.any() or len(self._parked.track)):
            return None
        idle = part.tree.charge(*self._parked)
        # A span that begins before another thread and ends after it has started and joined that.
        first, last = run.lifetimes
        threads = np.flatnonzero(is_other)[np.argsort(first[is_other])]
        earliest_end = np.append(np.minimum.accumulate(last[threads][::-1])[::-1], LATEST)
        rows = np.flatnonzero(spans.track == run.main_thread)
        rows = rows[earliest_end[first[threads].searchsorted(spans.start[rows])] <= spans.end(rows)]
        if len(rows):
            is_work = is_other[spans.track] & ~part.tree.outside & ~run.never_end(spans)
            others = union_of_rows(spans, np.flatnonzero(is_work))
            idle[rows] += part.self_time(np.array([run.main_thread]), others)[rows]
        return np.clip(times, 0, idle)

    @cached_property
    def _parked(self) -> _Intervals:
        """Each background thread, from its last event on."""
        run, spans = self._run, self._run.spans
        last_event = np.full(len(self._source), run.recorded.start[0])
        np.maximum.at(
            last_event, spans.track, np.where(run.never_end(spans), spans.start, spans.end())
        )
        tracks = np.flatnonzero(run.background_threads).astype(np.int32)
        return _Intervals(tracks, last_event[tracks], np.full(len(tracks), run.recorded.end[0]))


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
