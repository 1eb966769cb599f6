"""The time for which coroutines were suspended, between their start and their finish."""

from __future__ import annotations

from collections import Counter

import numpy as np

from tickline import _kernels
from tickline._analysis.names import sum_by_name
from tickline._analysis.slices import Slice
from tickline._model.columns import Int32s, Int64s
from tickline._model.kinds import Extra, Kind
from tickline._model.metadata import coroutines_in
from tickline._model.trace import rows_labelled


class Suspensions:
    """Adds up a run's slices, which must come in order.

    A coroutine has a span for each time that it runs. Its spans on one task, at one depth, belong
    to one call until another begins.
    """

    def __init__(self) -> None:
        self.by_name: Counter[str] = Counter()
        # The track, label, depth and end of the latest span of each call that may go on.
        self._latest: Int64s = np.empty((4, 0), np.int64)

    def add(self, part: Slice) -> None:
        timeline, spans, overlays = part.timeline, part.spans, part.timeline.overlays
        labels = timeline.labels
        told = rows_labelled(overlays, timeline.labels_of(Kind.AWAIT))
        told = told[part.holds(overlays.start[told])]
        self.by_name += sum_by_name(overlays.label[told], overlays.duration[told], labels.names)

        rows = rows_labelled(spans, labels.named(coroutines_in(timeline.metadata), Kind.CALL))
        columns = spans.start[rows], spans.duration[rows], spans.track[rows]
        depth = _depths(_kernels.nest(*columns, np.zeros(len(rows), bool))[0])
        rows, depth = rows[part.is_own[rows]], depth[part.is_own[rows]]
        own = np.array([spans.track[rows], spans.label[rows], depth, spans.end(rows)], np.int64)
        earlier = np.zeros(self._latest.shape[1], np.int64)
        is_resumed = np.append(earlier, spans.extra(Extra.RESUMED).at(rows, 0)) > 0
        start, table = np.append(earlier, spans.start[rows]), np.hstack([self._latest, own])
        order = np.lexsort(table[2::-1])
        start, is_resumed, table = start[order], is_resumed[order], table[:, order]

        is_first = np.append(True, (table[:3, 1:] != table[:3, :-1]).any(axis=0))[: len(order)]
        # Where the start of a call is missing, as for a span made from samples, so are its pauses.
        head = np.maximum.accumulate(np.where(is_first | ~is_resumed, np.arange(len(order)), 0))
        has_start = ~is_resumed[head]
        at = np.flatnonzero(is_resumed & has_start)
        pauses = np.maximum(start[at] - table[3, at - 1], 0)
        self.by_name += sum_by_name(table[1, at].astype(np.int32), pauses, labels.names)
        self._latest = table[:, np.roll(is_first, -1) & has_start]


def _depths(parent: Int32s) -> Int64s:
    depth, above = np.zeros(len(parent), np.int64), parent
    while (has_more := above >= 0).any():
        depth += has_more
        above = np.where(has_more, parent[above], -1)
    return depth
