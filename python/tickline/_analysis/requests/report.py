"""`tickline requests` and `tickline.requests`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np

from tickline._analysis.base import Analysis
from tickline._analysis.requests.units import Requests, percentile
from tickline._analysis.result import Result, Tables
from tickline._analysis.run import Run
from tickline._model.notes import Note, make_note, merge_notes
from tickline._text.grid import Grid, Prose
from tickline._text.phrases import percent
from tickline._text.units import format_rounded

if TYPE_CHECKING:
    from tickline._model.columns import Int64s

_SERVER_ERRORS = 500
_NO_REQUESTS = (
    "No requests: record a server under uvicorn or gunicorn with `tickline run` or `tickline "
    "attach`, or wrap its application with tickline.asgi or tickline.wsgi."
)


@dataclass(frozen=True)
class Route:
    """The last three times add up to `total_ns`. They are None if no request has all its turns."""

    name: str
    count: int
    p50_ns: int
    p99_ns: int
    max_ns: int
    total_ns: int
    errors: int  # responses with a status of 500 or more
    running_ns: int | None
    held_up_ns: int | None  # waiting for the event loop, or for a pool's thread
    awaiting_ns: int | None


@dataclass(frozen=True)
class SlowRequests:
    """What some slow requests of a route did differently."""

    name: str
    count: int
    message: str


@dataclass(frozen=True, repr=False)
class RequestReport(Result):
    requests: Sequence[Route]
    slow: Sequence[SlowRequests]
    notes: Sequence[Note]
    _is_kept: bool = False
    _main_table = "requests"

    def _tables(self) -> Tables:
        return {"requests": list(map(asdict, self.requests)), "slow": list(map(asdict, self.slow))}

    def _blocks(self, most: int = -1) -> Sequence[Grid | Prose | str]:
        if not self.requests:
            return ["No request was kept." if self._is_kept else _NO_REQUESTS]
        headers = ["Route", "Count", "Errors", "Median", "p99", "Max"]
        is_split = any(x.held_up_ns or x.awaiting_ns for x in self.requests)
        headers += ["Running", "Held up", "Awaiting"] * is_split
        title = "Requests in the stretches that were kept" if self._is_kept else "Requests"
        rows = [_cells(route)[: len(headers)] for route in self.requests]
        return [Grid(title, headers, rows).top(most), Prose([slow.message for slow in self.slow])]


def _cells(route: Route) -> list[str]:
    times = route.p50_ns, route.p99_ns, route.max_ns
    parts = route.running_ns, route.held_up_ns, route.awaiting_ns
    shares = ("-" if time is None else percent(time, route.total_ns) for time in parts)
    return [
        route.name,
        f"{route.count:,}",
        f"{route.errors:,}",
        *map(format_rounded, times),
        *shares,
    ]


class RequestsByRoute(Analysis):
    needs_arguments = True

    def answer(self, run: Run) -> RequestReport:
        return report_requests(run)

    def combining(self) -> None:
        return None


def report_requests(run: Run, *, with_slow: bool = True) -> RequestReport:
    from tickline._analysis.requests.slow import slow_groups

    notes, is_kept = merge_notes([*run.notes, *request_notes(run)]), run.lacks.usual_stretches
    if not (requests := run.requests):
        return RequestReport([], [], notes, is_kept)
    routes = [_route(requests, route, own) for route, own in requests.by_route()]
    groups = slow_groups(requests) if with_slow else []
    slow = [SlowRequests(requests.routes[x.route], len(x.requests), x.message) for x in groups]
    return RequestReport(sorted(routes, key=lambda x: -x.total_ns), slow, notes, is_kept)


def request_notes(run: Run) -> list[Note]:
    """A stretch that was kept ends in the midst of others' requests, which says nothing of them."""
    if run.requests is None or run.lacks.usual_stretches or not len(run.requests.unfinished):
        return []
    durations = run.spans.duration[run.requests.unfinished]
    return [make_note("unfinished_requests", len(durations), time=format_rounded(durations.max()))]


def _route(requests: Requests, route: int, own: Int64s) -> Route:
    times, steady = requests.duration[own], own[requests.is_steady[own]]
    total, errors = int(times.sum()), int(np.count_nonzero(requests.status[own] >= _SERVER_ERRORS))
    running = held_up = awaiting = None
    if whole := int(requests.duration[steady].sum()):
        held_up, awaiting = (
            total * int(requests.turns.sum_by_request(waited)[steady].sum()) // whole
            for waited in (requests.waits.held_up_ns, requests.waits.awaiting_ns)
        )
        running = total - held_up - awaiting
    figures = percentile(times, 50), percentile(times, 99), int(times.max()), total
    return Route(requests.routes[route], len(own), *figures, errors, running, held_up, awaiting)
