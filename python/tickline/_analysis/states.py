"""When a thread was blocked on a device or on a collective."""

from __future__ import annotations

import re

import numpy as np

from tickline._analysis.backward import backward_labels
from tickline._analysis.collectives import host_collectives
from tickline._analysis.intervals import Union, union_of_rows
from tickline._analysis.names import labels_matching, operator_labels
from tickline._analysis.queues.syncs import blocking_calls
from tickline._model.columns import Int64s, Mask
from tickline._model.kinds import Kind
from tickline._model.trace import Timeline, rows_labelled

# Spans that are part of waiting for a collective, and not work that overlaps it.
_WAITS = re.compile(r"^(c10d|_c10d_functional)::|^record_param_comms|(^|\W|_)wait", re.IGNORECASE)


def waiting_labels(timeline: Timeline) -> Mask:
    return labels_matching(timeline, _WAITS, *Kind)


class Waiting:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        spans = timeline.spans
        self._calls = blocking_calls(timeline)
        self._collectives = rows_labelled(spans, host_collectives(timeline))
        self._autograd_tracks = np.unique(
            spans.track[rows_labelled(spans, backward_labels(timeline))]
        )

    def threads_of(self, track: int, tracks: Mask) -> Int64s:
        """A stepping thread, and those of its process on which autograd runs its backward pass."""
        return np.union1d([track], self._autograd_tracks[tracks[self._autograd_tracks]])

    def on_device(self, threads: Int64s) -> Union:
        spans = self._timeline.spans
        is_chosen = np.zeros(len(self._timeline.tracks), bool)
        is_chosen[threads] = True
        return union_of_rows(spans, self._calls[is_chosen[spans.track[self._calls]]])

    def on_collective(self, threads: Int64s, tracks: Mask) -> Union:
        """A collective runs on a thread of its own, and waiting for it leaves no span.

        So these threads are taken to wait for one whenever they run no operator, and no function
        that they have called since it began.
        """
        timeline, spans = self._timeline, self._timeline.spans
        running = union_of_rows(spans, self._collectives[tracks[spans.track[self._collectives]]])
        if not running.length:
            return running
        is_work = ~waiting_labels(timeline) & ~host_collectives(timeline)
        rows = np.flatnonzero(is_work[spans.label] & np.isin(spans.track, threads))
        is_operator = operator_labels(timeline)[spans.label[rows]]
        began_since = running.covers(spans.start[rows] - 1)
        # A function that lasts beyond the collective is more likely to be waiting for it.
        began_since &= running.overlap(spans.start[rows], spans.end(rows)) == spans.duration[rows]
        return running - union_of_rows(spans, rows[is_operator | began_since])
