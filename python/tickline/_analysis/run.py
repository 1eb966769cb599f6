"""What analyses share about a trace, each part worked out once."""

from __future__ import annotations

import re
from collections import Counter
from functools import cached_property

import numpy as np

from tickline._analysis.backward import Backward, find_backward
from tickline._analysis.intervals import Union, union_of, union_of_rows, unsorted_union
from tickline._analysis.names import (
    ANNOTATION_KINDS,
    NO_SPAN,
    data_wait_labels,
    labels_matching,
    operator_labels,
    row_name,
)
from tickline._analysis.queues.consumers import Consumer, find_consumers
from tickline._analysis.queues.statistics import sum_by_name
from tickline._analysis.states import Waiting
from tickline._analysis.steps.bounds import tracks_of
from tickline._analysis.steps.split import StepTimes, split_steps
from tickline._analysis.tasks import find_queues
from tickline._analysis.tree import Tree
from tickline._analysis.user_code import responsible_spans, user_labels
from tickline._model.columns import Int32s, Int64s, Mask
from tickline._model.kinds import Kind
from tickline._model.launches import unstamped_rows
from tickline._model.trace import Timeline, rows_labelled

_COMPILE = re.compile(r"compile_inner \(dynamo_timed\)$")


class Run:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.spans = timeline.spans
        self.tree = Tree(timeline)
        self.names = list(map(row_name, timeline.labels))
        self.is_users = user_labels(timeline)
        self.responsible = responsible_spans(timeline, self.tree, self.is_users)
        self.stepping_processes = split_steps(timeline)
        self.steps: StepTimes | None = max(
            self.stepping_processes, key=lambda times: times.total_ns.sum(), default=None
        )
        self.consumers = find_consumers(find_queues(timeline))
        source = self.steps.bounds.source if self.steps else self._first_source()
        self.own_tracks = tracks_of(timeline, source)  # of the main process

    def _first_source(self) -> int:
        return min((track.process.source for track in self.timeline.tracks), default=0)

    def rows(self, labels: Mask) -> Int64s:
        """The main process's spans with these labels."""
        rows = rows_labelled(self.spans, labels)
        return rows[self.own_tracks[self.spans.track[rows]]]

    @cached_property
    def whole(self) -> Union:
        """From the first span's start to the last one's end."""
        start, end = self.spans.start, self.spans.end()
        if len(unstamped := unstamped_rows(self.timeline)):
            start, end = np.delete(start, unstamped), np.delete(end, unstamped)
        return union_of(start.min(keepdims=True), end.max(keepdims=True))

    @cached_property
    def importing(self) -> Union:
        return union_of_rows(self.spans, self.rows(self.timeline.labels_of(Kind.IMPORT)))

    @cached_property
    def compiles(self) -> Int64s:
        """torch.compile's compilations, in time order."""
        rows = self.rows(labels_matching(self.timeline, _COMPILE, *ANNOTATION_KINDS))
        return rows[np.argsort(self.spans.start[rows], kind="stable")]

    @cached_property
    def working(self) -> Union:
        """The run without its imports and its first compilation, which say nothing of its work.

        A program that does all its work while it is being imported is taken whole.
        """
        working = self.whole - (self.importing | union_of_rows(self.spans, self.compiles[:1]))
        return working if working.length > self.whole.length // 100 else self.whole

    @cached_property
    def steady(self) -> Union:
        """What shares are taken of: the steady steps or, without steps, the working time."""
        if self.steps is None:
            return self.working
        bounds, steady = self.steps.bounds, ~self.steps.is_warm_up
        return unsorted_union(bounds.start[steady], bounds.end[steady])

    @property
    def steady_name(self) -> str:
        return "the run" if self.steps is None else "the steady steps"

    @property
    def steady_steps(self) -> int:
        return 0 if self.steps is None else int((~self.steps.is_warm_up).sum())

    @cached_property
    def devices(self) -> list[Consumer]:
        return [each for each in self.consumers if not each.on_host and each.gaps.busy.length]

    @cached_property
    def waiting(self) -> Waiting:
        return Waiting(self.timeline)

    @cached_property
    def main_threads(self) -> Int64s:
        """The stepping thread and autograd's or, without steps, every track of the main process."""
        if self.steps is None:
            return np.flatnonzero(self.own_tracks)
        return self.waiting.threads_of(int(self.steps.bounds.track[0]), self.own_tracks)

    @cached_property
    def fetches(self) -> Int64s:
        """The DataLoader's fetches on the stepping thread."""
        rows = self.rows(data_wait_labels(self.timeline))
        return rows[np.isin(self.spans.track[rows], self.steps.bounds.track if self.steps else [])]

    @cached_property
    def loading(self) -> Union:
        return union_of_rows(self.spans, self.fetches)

    @cached_property
    def in_collectives(self) -> Union:
        """When the main threads were waiting for a collective that runs on the host."""
        return self.waiting.on_collective(self.main_threads, self.own_tracks)

    @cached_property
    def backward(self) -> Backward:
        return find_backward(self.timeline, self.tree)

    @cached_property
    def outermost_operator(self) -> Int32s:
        return self.tree.outermost(operator_labels(self.timeline))

    def self_time(self, tracks: Int64s, during: Union) -> Int64s:
        """Each span's self time within these intervals, on these tracks."""
        count = len(during.start)
        track = np.repeat(tracks, count).astype(np.int32)
        return self.tree.charge(
            track, *(np.tile(x, len(tracks)) for x in (during.start, during.end))
        )

    def by_code(self, times: Int64s, rows: Int64s | slice = slice(None)) -> Counter[str]:
        """Add up a time for each span, or for each of `rows`, by the user's code that it is in."""
        return sum_by_name(self.spans.label[self.responsible[rows]], times, self.names)

    def by_name(self, times: Int64s, rows: Int64s | slice = slice(None)) -> Counter[str]:
        return sum_by_name(self.spans.label[rows], times, self.names)

    def by_code_or_operator(self, times: Int64s) -> Counter[str]:
        """As `by_code`, but the time of operators, collections and compiling keeps its own name."""
        owner = np.where(self.outermost_operator >= 0, self.outermost_operator, self.responsible)
        collections = self.timeline.rows_of(self.spans, Kind.GC)
        owner[collections] = collections
        return self.by_name(times, owner.astype(np.int64))

    def blame(self, track: Int32s, start: Int64s, end: Int64s) -> Counter[str]:
        """The user's code that each of these tracks was in during its interval."""
        blamed = self.by_code(self.tree.charge(track, start, end))
        blamed[NO_SPAN] += int((end - start).sum()) - blamed.total()
        return +blamed

    def caller_of(self, name: str) -> list[str]:
        """The user's code that called spans of this name for longest, if there is any."""
        rows = rows_labelled(self.spans, np.array([each == name for each in self.names], bool))
        rows = rows[self.tree.parent[rows] >= 0]
        callers = self.responsible[self.tree.parent[rows]].astype(np.int64)
        is_users = self.is_users[self.spans.label[callers]]
        times = self.by_name(self.spans.duration[rows[is_users]], callers[is_users])
        return [caller for caller, _ in times.most_common(2) if caller != name][:1]
