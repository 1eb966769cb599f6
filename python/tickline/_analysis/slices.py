"""A stretch of a run with every one of its events, and what follows from how those nest."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tickline._analysis.names import operator_labels, row_names, sum_by_name
from tickline._analysis.tree import Limits, Tree
from tickline._model.columns import Events, Int32s, Int64s, Mask, Sparse
from tickline._model.kinds import DEVICE_KINDS, Extra, Kind
from tickline._model.metadata import lost_stretches_in
from tickline._model.trace import Timeline, rows_labelled
from tickline._model.windows import EARLIEST, LATEST

if TYPE_CHECKING:
    from tickline._analysis.backward import Backward
    from tickline._analysis.intervals import Union
    from tickline._analysis.sliced_run import SlicedRun


class Slice:
    """Its timeline has the spans that overlap its window, each with its true start and end.

    Sums over a run's slices are exact, because an event is owned by the one slice in which it
    starts, and self time counts only within the window. A device task goes with its launch.
    """

    def __init__(
        self,
        timeline: Timeline,
        start: int = EARLIEST,
        end: int = LATEST,
        run: SlicedRun | None = None,
    ) -> None:
        """`run` is given if there are other slices."""
        self.timeline, self.spans = timeline, timeline.spans
        self.start, self.end, self.run = start, end, run

    def holds(self, times: Int64s) -> Mask:
        return (self.start <= times) & (times < self.end)

    @cached_property
    def starts_inside(self) -> Mask:
        return self.holds(self.spans.start)

    @cached_property
    def is_own(self) -> Mask:
        if self.run is None:
            return np.ones(len(self.spans), bool)
        is_own = self.starts_inside.copy()
        is_own[self.timeline.rows_of(self.spans, *DEVICE_KINDS)] = True
        return is_own

    def own(self, rows: Int64s) -> Int64s:
        return rows if self.run is None else rows[self.is_own[rows]]

    def rows(self, labels: Mask) -> Int64s:
        """Its own spans that have these labels."""
        return self.own(rows_labelled(self.spans, labels))

    def crosses(self, rows: Int32s | Int64s | slice = slice(None)) -> Mask:
        """Which of these spans reach into another slice."""
        return (self.spans.start[rows] < self.start) | (self.spans.end(rows) > self.end)

    def within(self, times: Union) -> Union:
        from tickline._analysis.intervals import interval

        return times if self.run is None else times & interval(self.start, self.end)

    def clipped(self) -> Timeline:
        """Its events as a trace of their own, with each span cut at the window's edges."""
        return self.timeline.replace(spans=clipped(self.spans, self.start, self.end))

    def with_whole_operators(self) -> Slice:
        """The same window, with everything that is inside the operators that cross its edges.

        Its device tasks are then those of all these operators, and not only its own.
        """
        rows = rows_labelled(self.spans, operator_labels(self.timeline))
        if self.run is None or not len(rows := rows[self.crosses(rows)]):
            return self
        start, end = int(self.spans.start[rows].min()), int(self.spans.end(rows).max())
        wider = self.run.between(min(start, self.start), max(end + 1, self.end))
        return Slice(wider, self.start, self.end, self.run)

    def tree_without(self, hidden: Mask | None) -> Tree:
        """Time in which a thread's spans were dropped is no span's self time."""
        end = np.minimum(_dropped_from(self.timeline), self.end)
        is_limited = self.run is not None or (end < LATEST).any()
        return Tree(self.timeline, hidden, Limits(self.start, end) if is_limited else None)

    @cached_property
    def tree(self) -> Tree:
        return self.tree_without(None)

    @property
    def names(self) -> list[str]:
        return row_names(self.timeline)

    # A table needs none of the following, and should not wait for their modules to load.

    @cached_property
    def is_users(self) -> Mask:
        from tickline._analysis.user_code import user_labels

        return user_labels(self.timeline)

    @cached_property
    def backward(self) -> Backward:
        from tickline._analysis.backward import find_backward

        return find_backward(self.timeline, self.tree)

    @cached_property
    def outermost_operator(self) -> Int32s:
        return self.tree.outermost(operator_labels(self.timeline))

    @cached_property
    def charged_operator(self) -> Int32s:
        """For every span, the operator that its time and memory are reported under, or -1."""
        from tickline._analysis.backward import charged_operators

        return charged_operators(self.timeline, self.tree, self.outermost_operator)

    @cached_property
    def responsible(self) -> Int32s:
        """For every span, the innermost user's span around it, or else its charged operator."""
        found = self.tree.inside(self.is_users)
        if (found < 0).any():
            operator, itself = self.charged_operator, np.arange(len(found), dtype=np.int32)
            found = np.where(found >= 0, found, np.where(operator >= 0, operator, itself))
        return found

    def self_time(self, tracks: Int32s | Int64s, during: Union) -> Int64s:
        """Each span's self time within these intervals, on these tracks."""
        during = self.within(during)
        if len(tracks) == len(self.timeline.tracks) and during.length == self.end - self.start:
            return self.tree.self_ns.copy()
        track = np.repeat(tracks, len(during.start)).astype(np.int32)
        start, end = (np.tile(times, len(tracks)) for times in (during.start, during.end))
        return self.tree.charge(track, start, end)

    def by_name(self, times: Int64s, rows: Int32s | Int64s | slice = slice(None)) -> Counter[str]:
        """Add up a time for each span, or for each of `rows`."""
        label = self.spans.label[rows] if isinstance(rows, slice) else self.spans.label.take(rows)
        return sum_by_name(label, times, self.names)

    def by_code(self, times: Int64s, rows: Int32s | Int64s | slice = slice(None)) -> Counter[str]:
        """As `by_name`, but by the user's code that each span is in."""
        return self.by_name(times, self.responsible[rows])

    def by_code_and_by_operator(self, times: Int64s) -> tuple[Counter[str], Counter[str]]:
        """`by_code`, and the same with the time of operators and collections under their names."""
        by_code, collections = self.by_code(times), self.timeline.rows_of(self.spans, Kind.GC)
        if operator_labels(self.timeline).any():
            operator = self.charged_operator
            owner = np.where(operator >= 0, operator, self.responsible)
        elif len(collections):
            owner = self.responsible.copy()
        else:
            return by_code, by_code.copy()
        owner[collections] = collections
        return by_code, self.by_name(times, owner)


def clipped(spans: Events, start: Int64s | int, end: Int64s | int) -> Events:
    """The spans, cut to a window that each overlaps."""
    first = np.maximum(spans.start, start)
    duration = np.minimum(spans.end(), end) - first
    # When in a clipped span the thread was on the CPU is unknown, so that time is scaled.
    on_cpu = spans.extra(Extra.THREAD_TIME)
    share = duration[on_cpu.rows] / np.maximum(spans.duration[on_cpu.rows], 1)
    on_cpu = on_cpu._replace(values=(on_cpu.values * share).astype(np.int64))
    cut = np.union1d(spans.extra(Extra.CLIPPED).rows, np.flatnonzero(duration < spans.duration))
    spans = replace(spans, start=first, duration=duration).with_extra(Extra.THREAD_TIME, on_cpu)
    return spans.with_extra(Extra.CLIPPED, Sparse(cut, np.ones(len(cut), np.int64)))


def _dropped_from(timeline: Timeline) -> Int64s:
    """For each track, when its spans began to be dropped. A task's did so with its process's."""
    origin = timeline.origin_ns or 0
    since: dict[tuple[object, object], int] = {}
    for pid, tid, start, _ in sorted(lost_stretches_in(timeline.metadata), key=lambda x: -x[2]):
        # Spans that were overwritten at the start took those around them along.
        if start > origin:
            since[pid, tid] = since[pid, None] = start - origin
    if not since:
        return np.full(len(timeline.tracks), LATEST)
    return np.array([since.get((x.process.pid, x.tid), LATEST) for x in timeline.tracks], np.int64)
