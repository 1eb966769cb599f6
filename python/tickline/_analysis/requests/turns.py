"""When threads worked for each request.

A request's own task or thread, each task that it starts and each piece of its pool work is a
strand. A strand runs in turns, between which it awaits.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tickline import _kernels
from tickline._analysis.intervals import Union, unsorted_union
from tickline._analysis.requests.units import numbers_in
from tickline._analysis.tasks import group_rows
from tickline._model.columns import Int32s, Int64s, Mask
from tickline._model.kinds import Extra, Kind
from tickline._model.requests import POOL_TURN, THREAD_TURN, AwaitPlace

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tickline._analysis.requests.units import Requests


class Turns:
    """By request, and then by start. `place` indexes `places`, and says where each then awaited."""

    def __init__(self, requests: Requests) -> None:
        self._requests, run = requests, requests.run
        timeline, overlays = run.outline, run.outline.overlays
        rows = timeline.rows_of(overlays, Kind.TURN)
        request = self._request_of(rows)
        order = np.lexsort((overlays.start[rows], request))
        order = order[request[order] >= 0]
        rows, self.request = rows[order], request[order]
        first, last = requests.start[self.request], requests.end[self.request]
        self.start: Int64s = overlays.start[rows].clip(first, last)
        self.end: Int64s = overlays.end(rows).clip(first, last)
        self.track = overlays.track[rows]
        keys = "strand", "parent", "same"
        self.strand, self.parent, self.same = numbers_in(timeline, overlays, rows, *keys)

        labels, self.place = np.unique(overlays.label[rows], return_inverse=True)
        names = [timeline.labels.names[label] for label in labels.tolist()]
        self.places = list(map(AwaitPlace.of_turn, names))
        self.is_on_loop: Mask = np.array([x not in (THREAD_TURN, POOL_TURN) for x in names], bool)[
            self.place
        ]

        # The turn of the same strand before each, or -1.
        self.previous = np.full(len(rows), -1)
        self.strand_id = np.unique(self.request << 32 | self.strand, return_inverse=True)[1]
        order = np.argsort(self.strand_id, kind="stable")
        follows = np.flatnonzero(np.diff(self.strand_id[order]) == 0)
        self.previous[order[follows + 1]] = order[follows]

    def _request_of(self, rows: Int64s) -> Int64s:
        """-1 for the turn of a request that is not in the trace."""
        requests, timeline = self._requests, self._requests.run.outline
        overlays = timeline.overlays
        numbers = timeline.spans.extra(Extra.CORRELATION).at(requests.rows)
        known = requests.source << 32 | numbers & 0xFFFFFFFF
        wanted = timeline.track_sources()[overlays.track[rows]] << 32
        wanted |= overlays.extra(Extra.CORRELATION).at(rows) & 0xFFFFFFFF
        order = np.argsort(known)
        found = order[np.minimum(known[order].searchsorted(wanted), len(order) - 1)]
        return np.where(known[found] == wanted, found, -1)

    def __len__(self) -> int:
        return len(self.start)

    @property
    def duration(self) -> Int64s:
        return self.end - self.start

    def of_request(self, request: int) -> range:
        return range(*self._bounds[request : request + 2].tolist())

    @cached_property
    def _bounds(self) -> Int64s:
        return self.request.searchsorted(np.arange(len(self._requests) + 1))

    def sum_by_request(self, times: NDArray[Any]) -> Int64s:
        request = self.request.astype(np.int32)
        return _kernels.sum_by(request, times.astype(np.int64), len(self._requests))

    @cached_property
    def threads(self) -> dict[int, Int64s]:
        """The turns of each thread, in order."""
        return {x: own[np.argsort(self.start[own])] for x, own in group_rows(self.track)}

    @cached_property
    def loops(self) -> dict[int, Int64s]:
        """Likewise, for each thread that runs an event loop."""
        found = {x: own[self.is_on_loop[own]] for x, own in self.threads.items()}
        return {track: own for track, own in found.items() if len(own)}

    @cached_property
    def shared_threads(self) -> set[int]:
        """Greenlets have no turns of their own, so on these it is unknown which request ran."""
        found = {x: own[~self.is_on_loop[own]] for x, own in self.threads.items()}
        return {x for x, own in found.items() if (self.start[own[1:]] < self.end[own[:-1]]).any()}

    def at(self, track: Int32s, time: Int64s) -> Int64s:
        """The turn that was being taken on each track at each time, or -1."""
        head, found = self._requests.run.head, np.full(len(time), -1)
        # A task's events are on a track of its own, and its turns on that of its loop's thread.
        source, is_task = head.track_sources(), head.task_tracks()[track]
        for thread, own in self.threads.items():
            if thread in self.shared_threads:
                continue
            rows = np.flatnonzero((track == thread) | (is_task & (source[track] == source[thread])))
            if thread not in self.loops:
                rows = rows[track[rows] == thread]
            begun = self.start[own].searchsorted(time[rows], "right")
            is_alone = begun - np.sort(self.end[own]).searchsorted(time[rows], "right") == 1
            is_alone &= self.end[own[begun - 1]] > time[rows]
            found[rows[is_alone]] = own[begun[is_alone] - 1]
        return found

    def end_to_end(self, turn: Int64s | slice, time: Int64s, *, by_strand: bool) -> Int64s:
        """Times in the requests of these turns, on an axis on which no two requests overlap.

        With `by_strand`, nor do any two strands.
        """
        first = self._requests.start[self.request[turn]]
        last = self._requests.end[self.request[turn]]
        shifted: Int64s = time.clip(first, last) - first + self._origins[by_strand][turn]
        return shifted

    @cached_property
    def _origins(self) -> list[Int64s]:
        origins = []
        for group in (self.request, self.strand_id):
            lengths = np.zeros(group.max(initial=0) + 1, np.int64)
            lengths[group] = self._requests.duration[self.request] + 1
            origins.append((lengths.cumsum() - lengths)[group])
        return origins

    def on_strands(self, turn: Int64s, start: Int64s, end: Int64s) -> Union:
        """These intervals, each of the strand of a turn, on the axis of `end_to_end`."""
        return unsorted_union(*(self.end_to_end(turn, x, by_strand=True) for x in (start, end)))
