"""Compares the slow requests of each route with its typical ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tickline._analysis.explain.bar import FEWEST_SAMPLES, SHARE
from tickline._analysis.explain.lines import rows_on, spelt, with_time
from tickline._analysis.lines.report import Line
from tickline._analysis.requests.lines import awaits_on, lines_of_requests
from tickline._analysis.requests.units import Requests, percentile
from tickline._analysis.tasks import group_rows
from tickline._model.columns import Int64s, Mask
from tickline._model.kinds import Kind
from tickline._model.samples import ThreadState
from tickline._text.phrases import shown
from tickline._text.units import format_rounded

# A slow request exceeds its route's median by this factor, by this many median deviations, and by
# a time in which a few samples fall.
_FACTOR, _DEVIATIONS, _LEAST_EXCESS_NS = 3, 8, 10_000_000
_FEWEST_TYPICAL, _MOST_SLOW_SHARE = 4, 0.35
# A busy machine also makes requests slow, on whichever line they are. So slow ones must cost the
# usual share of their route's time, unless they spend it where typical ones hardly ever are.
_RARE_SHARE, _USUAL_SHARE = 0.01, 0.1
_MOST_CAUSES, _STATEMENT_WIDTH = 4, 100


class SlowGroup(NamedTuple):
    """Slow requests of one route that have one cause."""

    route: int
    requests: Int64s
    excess_ns: int  # of them all, over the median
    factor: float  # of their median to the route's
    message: str
    lines: list[Line]
    names: list[str]
    is_collection: bool


def slow_groups(requests: Requests) -> list[SlowGroup]:
    """The costliest first."""
    groups: list[SlowGroup] = []
    for route, own in requests.by_route():
        if len(own := own[requests.is_steady[own]]) <= _FEWEST_TYPICAL:
            continue
        times = requests.own_ns[own]
        median = percentile(times, 50)
        deviation = percentile(np.abs(times - median), 50)
        margin = max((_FACTOR - 1) * median, _DEVIATIONS * deviation, _LEAST_EXCESS_NS)
        if 0 < (is_slow := times > median + margin).mean() <= _MOST_SLOW_SHARE:
            groups += _Route(requests, route, own[is_slow], own[~is_slow], median, margin).groups()
    return sorted(groups, key=lambda group: -group.excess_ns)


class _Route:
    def __init__(
        self,
        requests: Requests,
        route: int,
        slow: Int64s,
        typical: Int64s,
        median: int,
        margin: int,
    ) -> None:
        self._requests, self._route, self._median, self._margin = requests, route, median, margin
        self._unexplained, self._typical = slow, typical
        self._count = len(slow) + len(typical)
        self._total_ns = int(requests.own_ns[slow].sum() + requests.own_ns[typical].sum())

    def groups(self) -> Iterator[SlowGroup]:
        """Each cause takes the slow requests in which it has most of the extra time."""
        requests, slow = self._requests, self._mask(self._unexplained)
        yield from self._group(self._collecting_ns(), "collecting garbage", is_collection=True)
        for line in lines_of_requests(requests, slow)[:_MOST_CAUSES]:
            times, samples = self._time_on(line)
            yield from self._group(times, f"at {spelt(line)}", line, samples)
        calls = requests.calls
        for label, own in group_rows(calls.label):
            if slow[calls.request[own]].any():
                times = self._by_request(calls.request[own], (calls.end - calls.start)[own])
                yield from self._group(times, f"in {quoted(requests.run.names[label])}")
        if not len(requests.run.samples):
            ran = requests.own_ns - requests.turns.sum_by_request(requests.waits.awaiting_ns)
            yield from self._group(ran, "running; with samples, tickline would name the line")

    def _group(
        self,
        times: Int64s,
        where: str,
        line: Line | None = None,
        samples: Int64s | None = None,
        *,
        is_collection: bool = False,
    ) -> Iterator[SlowGroup]:
        """`times` has each request's time in one cause, and `samples` how many those rest on."""
        requests, slow, usual = self._requests, self._unexplained, times[self._typical].mean()
        extra, to_explain = times[slow] - usual, requests.own_ns[slow] - self._median
        if samples is not None:
            # A line that alone makes a request slow need not also account for a busy machine.
            to_explain = to_explain - self._contended_ns[slow] * (extra > self._margin)
        is_explained = 2 * extra > to_explain
        own, self._unexplained = slow[is_explained], slow[~is_explained]
        if not len(own) or (samples is not None and samples[own].sum() < FEWEST_SAMPLES):
            return
        excess = int((requests.own_ns[own] - self._median).sum())
        is_unusual = len(own) > 1 and usual < _USUAL_SHARE * self._median
        if excess < (_RARE_SHARE if is_unusual else SHARE) * self._total_ns:
            return
        took, spent = percentile(requests.own_ns[own], 50), int(np.median(times[own]))
        spent, they = min(spent, took), "It" if len(own) == 1 else "They"
        message = (
            f"{len(own):,} of {self._count:,} requests to {shown(requests.routes[self._route])} "
            f"took {'' if len(own) == 1 else 'about '}{format_rounded(took)}, against a median of "
            f"{format_rounded(self._median)}. {they} spent {format_rounded(spent, 2)} {where}"
        )
        message += (
            f", and a typical one {format_rounded(usual, 2)}." if usual > 0.01 * spent else "."
        )
        names = self._statement_of(own, excess) if line else []
        message += "".join(f" That time was in {quoted(name)}." for name in names)
        if samples is not None and (waited := int(np.median(self._contended_ns[own]))) > spent:
            message += f" {they} also waited {format_rounded(waited, 2)} for a core or the GIL."
        lines = lines_of_requests(requests, self._mask(own))
        if line:
            others = (x for x in lines if (x.file, x.line) != (line.file, line.line))
            lines = [with_time(line, min(int(times[own].sum()), excess)), *others]
        factor = took / max(self._median, 1)
        yield SlowGroup(self._route, own, excess, factor, message, lines, names, is_collection)

    def _mask(self, rows: Int64s) -> Mask:
        chosen = np.zeros(len(self._requests), bool)
        chosen[rows] = True
        return chosen

    def _by_request(self, request: Int64s, times: Int64s) -> Int64s:
        return np.bincount(request + 1, times, len(self._requests) + 1)[1:].astype(np.int64)

    @cached_property
    def _is_contended(self) -> Mask:
        return self._requests.run.activity.is_in(ThreadState.CORE, ThreadState.GIL)

    @cached_property
    def _contended_ns(self) -> Int64s:
        running = self._requests.running
        return self._by_request(running.request, running.time_ns * self._is_contended)

    def _time_on(self, line: Line) -> tuple[Int64s, Int64s | None]:
        """A wait for a core or for the GIL is not the line's doing."""
        requests, run = self._requests, self._requests.run
        awaited = requests.turns.sum_by_request(
            requests.waits.awaiting_ns * awaits_on(requests, line)
        )
        if not line.samples:
            return awaited, None
        rows = rows_on(run, line) & ~self._is_contended
        request = requests.running.request
        ran = self._by_request(request, requests.running.time_ns * rows)
        counts = self._by_request(request, run.samples.count.astype(np.int64) * rows)
        return ran + awaited, None if awaited.sum() > ran.sum() else counts

    def _collecting_ns(self) -> Int64s:
        spans, turns = self._requests.run.spans, self._requests.turns
        rows = self._requests.run.head.rows_of(spans, Kind.GC)
        request = np.append(turns.request, -1)[turns.at(spans.track[rows], spans.start[rows])]
        return self._by_request(request, spans.duration[rows])

    def _statement_of(self, slow: Int64s, excess: int) -> list[str]:
        calls, times = self._requests.calls, Counter[str]()
        for at in np.flatnonzero(self._mask(slow)[calls.request]).tolist():
            times[self._requests.run.names[calls.label[at]]] += int(calls.end[at] - calls.start[at])
        return [name for name, time in times.most_common(1) if 2 * time > excess]


def quoted(statement: str) -> str:
    return f"`{shown(statement, _STATEMENT_WIDTH)}`"
