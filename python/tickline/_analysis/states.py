"""When a thread was waiting for a device or a collective, which torch's own spans show."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from tickline._analysis.backward import backward_labels
from tickline._analysis.collectives import host_collectives
from tickline._analysis.intervals import Union, union_of_all, union_of_rows
from tickline._analysis.names import labels_matching, operator_labels
from tickline._analysis.queues.syncs import blocking_calls
from tickline._analysis.slices import Slice
from tickline._analysis.user_code import user_labels
from tickline._model.columns import Int64s, Mask
from tickline._model.kinds import Kind
from tickline._model.trace import Timeline, rows_labelled

if TYPE_CHECKING:
    from tickline._analysis.run import Run

# Spans that are part of waiting for a collective, and not work that overlaps it.
_WAITS = re.compile(r"^(c10d|_c10d_functional)::|^record_param_comms|(^|\W|_)wait", re.IGNORECASE)


def waiting_labels(timeline: Timeline) -> Mask:
    return labels_matching(timeline, _WAITS, *Kind) & ~user_labels(timeline)


class Waiting:
    def __init__(self, run: Run) -> None:
        self._run, spans = run, run.spans
        self._calls = blocking_calls(run.outline)
        self._collectives = rows_labelled(spans, host_collectives(run.head))
        self._autograd_tracks = np.unique(
            spans.track[rows_labelled(spans, backward_labels(run.head))]
        )
        self._on_collective: dict[bytes, Union] = {}

    def _process_of(self, track: int) -> Mask:
        return self._run.head.tracks_of(self._run.head.tracks[track].process.source)

    def threads_of(self, track: int) -> Int64s:
        """A stepping thread, and those of its process on which autograd runs its backward pass."""
        own = self._autograd_tracks[self._process_of(track)[self._autograd_tracks]]
        return np.union1d([track], own).astype(np.int64)

    def on_device(self, threads: Int64s) -> Union:
        spans = self._run.spans
        return union_of_rows(spans, self._calls[np.isin(spans.track[self._calls], threads)])

    def on_collective(self, threads: Int64s) -> Union:
        """A collective runs on a thread of its own, and waiting for it may leave no span.

        So these threads of one process are taken to wait for one whenever they run no operator, and
        no function that they have called since it began.
        """
        if (key := threads.tobytes()) not in self._on_collective:
            spans, rows = self._run.spans, self._collectives
            if len(rows):
                rows = rows[self._process_of(int(threads[0]))[spans.track[rows]]]
            running = union_of_rows(spans, rows)
            parts = self._run.windows(running) if running.length else ()
            working = union_of_all(_work_beside(part, threads, running) for part in parts)
            self._on_collective[key] = running - working
        return self._on_collective[key]


def _work_beside(part: Slice, threads: Int64s, running: Union) -> Union:
    timeline, spans = part.timeline, part.spans
    rows = np.flatnonzero(~host_collectives(timeline)[spans.label] & np.isin(spans.track, threads))
    is_wait = waiting_labels(timeline)[spans.label[rows]]
    is_operator = operator_labels(timeline)[spans.label[rows]]
    began_since = running.covers(spans.start[rows] - 1)
    # A function that lasts beyond the collective is more likely to be waiting for it.
    began_since &= running.overlap(spans.start[rows], spans.end(rows)) == spans.duration[rows]
    work = union_of_rows(spans, rows[(is_operator | began_since) & ~is_wait])
    # An operator that needs a functional collective's result waits for that inside itself.
    return part.within(running) & (work - union_of_rows(spans, rows[is_operator & is_wait]))
