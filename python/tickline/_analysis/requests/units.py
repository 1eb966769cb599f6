"""The requests that a run finished, as columns."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tickline._analysis.intervals import Union, interval, unsorted_union
from tickline._analysis.tasks import group_rows
from tickline._model.columns import Events, Int64s, Mask
from tickline._model.kinds import Extra, Kind
from tickline._model.metadata import integer_in
from tickline._model.requests import UNFINISHED_REQUEST
from tickline._model.trace import Timeline

if TYPE_CHECKING:
    from tickline._analysis.requests.calls import Calls
    from tickline._analysis.requests.running import Running
    from tickline._analysis.requests.turns import Turns
    from tickline._analysis.requests.waits import Waits
    from tickline._analysis.run import Run

_FEWEST_TO_COMPARE = 5
# What is worked out a request at a time is done for an even choice of this many of each route.
_MOST_EXAMINED, _FEWEST_EXAMINED, _MOST_EXAMINED_TURNS = 2000, 25, 50_000


class Requests:
    """In order of arrival. `route` indexes `routes`."""

    def __init__(self, run: Run) -> None:
        self.run = run
        timeline, spans = run.outline, run.spans
        rows = timeline.rows_of(spans, Kind.REQUEST)
        is_open = timeline.labels.named(frozenset({UNFINISHED_REQUEST}), Kind.REQUEST)
        is_open = is_open[spans.label[rows]]
        self.unfinished = rows[is_open]
        rows = rows[~is_open]
        self.rows = rows = rows[np.argsort(spans.start[rows], kind="stable")]
        self.start, self.end, self.duration = (
            spans.start[rows],
            spans.end(rows),
            spans.duration[rows],
        )
        self.source = timeline.track_sources()[spans.track[rows]]
        labels, position = np.unique(spans.label[rows], return_inverse=True)
        names = [timeline.labels.names[label] for label in labels.tolist()]
        self.routes = sorted(set(names))
        self.route = np.array(list(map(self.routes.index, names)), np.int64)[position]

    def __len__(self) -> int:
        return len(self.rows)

    def by_route(self) -> Iterator[tuple[int, Int64s]]:
        return group_rows(self.route)

    @cached_property
    def status(self) -> Int64s:
        """0 where it is not known."""
        return numbers_in(self.run.outline, self.run.spans, self.rows, "status")[0]

    @cached_property
    def in_progress(self) -> Union:
        return unsorted_union(self.start, self.end)

    @property
    def period(self) -> Union:
        return interval(int(self.start.min()), int(self.end.max()))

    @cached_property
    def turns(self) -> Turns:
        from tickline._analysis.requests.turns import Turns

        return Turns(self)

    @cached_property
    def waits(self) -> Waits:
        from tickline._analysis.requests.waits import find_waits

        return find_waits(self)

    @cached_property
    def running(self) -> Running:
        from tickline._analysis.requests.running import Running

        return Running(self)

    @cached_property
    def calls(self) -> Calls:
        from tickline._analysis.requests.calls import find_calls

        return find_calls(self)

    @cached_property
    def app_is_installed(self) -> bool:
        """No function is the user's. The script that launches the server may be."""
        run, head = self.run, self.run.head
        names = head.labels.names_where(head.labels_of(Kind.CALL) & run.is_users)
        sampled = (frame.function for frame in run.samples.frames if frame.is_users)
        return all(name.startswith("<module>") for name in (*names, *sampled))

    @cached_property
    def own_ns(self) -> Int64s:
        """Each one's time, less that for which other requests held it up."""
        own: Int64s = self.duration - self.turns.sum_by_request(self.waits.held_up_ns)
        return own

    @cached_property
    def is_steady(self) -> Mask:
        """Those that are explained: all their turns are recorded, and they are no warm-up."""
        (stated,) = numbers_in(self.run.outline, self.run.spans, self.rows, "turns")
        recorded = np.bincount(self.turns.request, minlength=len(self))
        is_whole: Mask = (recorded == stated) & (recorded > 0)
        is_steady: Mask = is_whole & ~self._is_warm_up
        return is_steady if is_steady.any() else is_whole

    @property
    def _is_warm_up(self) -> Mask:
        """A process's first request of a route may import and connect, and so hold up others."""
        found = np.zeros(len(self), bool)
        if not self.run.is_from_start:
            return found
        for _, own in group_rows(self.source * len(self.routes) + self.route):
            if len(own) >= _FEWEST_TO_COMPARE:
                early = own[self.start[own] <= self.end[own[0]]]
                found[early] = self.duration[early] > 2 * np.median(self.duration[own])
        return found

    @cached_property
    def examined(self) -> dict[int, Int64s]:
        """For each route, some of its steady requests."""
        turns, found = np.bincount(self.turns.request, minlength=len(self)), {}
        for route, own in self.by_route():
            if len(own := own[self.is_steady[own]]):
                affordable = int(_MOST_EXAMINED_TURNS / turns[own].mean())
                count = min(len(own), max(min(affordable, _MOST_EXAMINED), _FEWEST_EXAMINED))
                # At random, since a stride could keep step with a period in the load.
                found[route] = np.sort(np.random.default_rng(0).choice(own, count, replace=False))
        return found


def numbers_in(timeline: Timeline, events: Events, rows: Int64s, *keys: str) -> list[Int64s]:
    """These arguments of these events. One that is missing, or no count, is 0."""
    ids, position = np.unique(events.extra(Extra.ARGS).at(rows), return_inverse=True)
    given = list(map(timeline.arguments, ids.tolist()))
    numbers = ([integer_in(each.get(key)) or 0 for each in given] for key in keys)
    return [np.array(own, np.int64).clip(0, 2**30)[position] for own in numbers]


def percentile(times: Int64s, percent: int) -> int:
    """The shortest of these times that this share of them do not exceed."""
    rank = max(-(-len(times) * percent // 100), 1) - 1
    return int(np.partition(times, rank)[rank])
