"""A bounded part of a large trace, gathered from its slices, that shows its steps and ranks."""

from __future__ import annotations

import numpy as np

from tickline._analysis.collectives import collective_launches, collectives
from tickline._analysis.names import operator_labels
from tickline._analysis.steps.bounds import step_labels
from tickline._model.columns import ABSENT, Events, Int64s, Mask
from tickline._model.kinds import CLIPPED_BY_SLICE, Extra, Kind
from tickline._model.trace import Timeline, rows_labelled

# About 100 MB when they are analysed. A longer run keeps only its longer spans, and no queues.
_MOST_SPANS = 400_000
_MOST_TASKS = 400_000


class Outline:
    """`with_longest` also keeps the longest spans of any kind, and the queues' tasks."""

    def __init__(self, *, with_longest: bool = False) -> None:
        self._with_longest = with_longest
        self._spans: list[Events] = []
        self._marks: list[Events] = []
        self._longest = Events.empty()
        self._shortest_ns = 0  # spans of up to this length have been dropped
        self._queued: list[tuple[Events, Events]] = []  # tasks and enqueue marks
        self._queued_count = 0
        self._latest = Timeline(labels=[], tracks=[], spans=Events.empty())

    def add(self, part: Timeline) -> Timeline:
        """Keep what is needed of one slice, and pass the slice on."""
        spans = part.spans.with_extra(Extra.CONTINUED, ABSENT)
        clipped = spans.extra(Extra.CLIPPED)
        wanted = (step_labels(part) | collectives(part) | collective_launches(part))[spans.label]
        wanted[_first_and_last(spans)] = True
        wanted[_first_operators(part)] = True
        wanted[clipped.rows] = True
        # A span that is open at the end of a slice comes again, whole, in a later one.
        is_final = np.ones(len(spans), bool)
        is_final[clipped.rows[clipped.values == CLIPPED_BY_SLICE]] = False
        self._spans.append(spans.where(wanted & is_final))
        self._marks.append(part.marks.take(part.rows_of(part.marks, Kind.STEP)))
        if self._with_longest:
            is_task = part.labels_of(Kind.TASK)[spans.label]
            self._keep_longest(spans, is_final & ~wanted & ~is_task)
            self._keep_queued(spans.where(is_final & ~wanted & is_task), part)
        self._latest = part.replace(spans=Events.empty(), marks=None, overlays=None)
        return part

    def _keep_longest(self, spans: Events, eligible: Mask) -> None:
        """One threshold holds for the whole run, so a span that is kept has its ancestors too."""
        eligible &= spans.duration > self._shortest_ns
        durations = np.append(self._longest.duration, spans.duration[eligible])
        if len(durations) > _MOST_SPANS:
            self._shortest_ns = int(np.partition(durations, -_MOST_SPANS - 1)[-_MOST_SPANS - 1])
        kept = self._longest.where(self._longest.duration > self._shortest_ns)
        added = spans.where(eligible & (spans.duration > self._shortest_ns))
        self._longest = Events.concatenate([kept, added])

    def _keep_queued(self, tasks: Events, part: Timeline) -> None:
        marks = part.marks.take(part.rows_of(part.marks, Kind.ENQUEUE))
        self._queued_count += max(len(tasks), len(marks))
        self._queued.append((tasks, marks))
        if self._queued_count > _MOST_TASKS:
            self._queued.clear()

    def timeline(self) -> Timeline:
        spans = [*self._spans, self._longest, *(tasks for tasks, _ in self._queued)]
        marks = [*self._marks, *(marks for _, marks in self._queued)]
        return self._latest.replace(
            spans=Events.concatenate(spans), marks=Events.concatenate(marks)
        )


def _first_and_last(spans: Events) -> Int64s:
    """Each track's first span, and its last one with all the spans that end after that one."""
    firsts = np.flatnonzero(np.diff(spans.track, prepend=-1))
    sizes = np.diff(firsts, append=len(spans))
    last_ends = np.repeat(spans.end(firsts + sizes - 1), sizes)
    return np.append(firsts, np.flatnonzero(spans.end() >= last_ends))


def _first_operators(part: Timeline) -> Int64s:
    """Each track's first operator. A run of only one step is taken to begin there."""
    rows = rows_labelled(part.spans, operator_labels(part))
    return rows[np.flatnonzero(np.diff(part.spans.track[rows], prepend=-1))]
