"""A query or a call that one request makes many times, and set-up that every request repeats."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tickline._analysis.explain.bar import FEWEST_SAMPLES
from tickline._analysis.explain.checks.serial_waits import CLIENTS, FEWEST_WAITS
from tickline._analysis.explain.checks.servers import findings
from tickline._analysis.explain.diagnosis import Diagnosis, Evidence, on_lines
from tickline._analysis.explain.lines import lines_of, rows_on, spelt
from tickline._analysis.lines.report import Line
from tickline._analysis.requests.latency import Savings
from tickline._analysis.requests.lines import lines_of_requests, without_line
from tickline._analysis.requests.slow import quoted
from tickline._analysis.requests.units import Requests, percentile
from tickline._analysis.tasks import group_rows
from tickline._analysis.threads.frames import inside_users_line, package_of
from tickline._model.columns import Int64s
from tickline._model.samples import Frame
from tickline._text.phrases import shown

CODE = "repeated_calls"
IN_ONE_CALL = (
    "Ask for them all at once: with a join or an IN list, with select_related or prefetch_related "
    "in Django, with selectinload in SQLAlchemy, or with a service's batch call."
)
# The functions of clients and of Python's own library that make a client or open a connection.
_SET_UP = (
    *("Client.__init__", "Session.__init__", "create_client", "create_engine", "connect"),
    *("create_default_context", "create_connection", "SSLContext.load_verify_locations"),
)
_SETS_UP = CLIENTS | {"ssl", "socket", "http", "aiohttp"}
_FEWEST_REQUESTS = 5


def repeated_calls(requests: Requests) -> Iterator[Diagnosis]:
    calls = requests.calls
    for key, own in group_rows(requests.route[calls.request] << 32 | calls.label):
        _, position, counts = np.unique(calls.request[own], return_inverse=True, return_counts=True)
        if (counts >= FEWEST_WAITS).any():
            count = percentile(counts[counts >= FEWEST_WAITS], 50)
            yield from _repeated(requests, key >> 32, own[counts[position] >= FEWEST_WAITS], count)


def _repeated(requests: Requests, route: int, rows: Int64s, count: int) -> Iterator[Diagnosis]:
    calls, turns = requests.calls, requests.turns
    periods = turns.on_strands(calls.turn[rows], calls.start[rows], calls.end[rows])
    savings = Savings.during(requests, periods, 1 - 1 / count)
    lines, is_of_route = [], requests.is_steady & (requests.route == route)
    if caller := calls.callers[index := int(np.bincount(calls.caller[rows]).argmax())]:
        is_there = (calls.caller == index) & is_of_route[calls.request]
        durations = calls.end - calls.start
        share = min(durations[rows].sum() / max(durations[is_there].sum(), 1), 1)
        lines = [
            x for x in lines_of_requests(requests, is_of_route) if (x.file, x.line) == caller[:2]
        ]
        if (
            lines
            and lines[0].samples >= FEWEST_SAMPLES
            and share * lines[0].time_ns > periods.length
        ):
            # An ORM's work on a query is outside its span, and is repeated with it.
            savings = without_line(requests, lines[0], route, share * (1 - 1 / count))
        lines = lines or [Line(*caller, None, periods.length, 0, {})]
    # Calls that are made side by side cost a request no more than its own time.
    each = np.minimum(turns.sum_by_request(savings.running + savings.awaiting), requests.own_ns)
    if not findings.clears_bar(requests, route, cost := int(each.sum())):
        return
    name, share_text = (
        requests.run.names[calls.label[rows[0]]],
        findings.share_of(requests, route, cost),
    )
    message = (
        f"One request to {findings.name_of(requests, route)} makes the call {quoted(name)} "
        f"{count:,} times{f', from {spelt(lines[0])}' if lines else ''}. That takes {share_text} "
        "of its own time."
    )
    evidence = [Evidence(name, cost, findings.own_time_of(requests, route))]
    diagnosis = Diagnosis(CODE, share_text, message, IN_ONE_CALL, cost, evidence, lines=lines)
    yield findings.with_prediction(requests, route, diagnosis, "One call in their place", savings)


def repeated_set_up(requests: Requests) -> Iterator[Diagnosis]:
    run, running = requests.run, requests.running
    if not len(run.samples):
        return
    in_libraries = inside_users_line(run.samples, _sets_up)
    callees = np.array(
        [*((x.callee or "").endswith(_SET_UP) for x in run.activity.places[0]), False]
    )
    sets_up = running.is_users & (in_libraries | callees[run.activity.places[1]])
    for route in np.unique(running.route[sets_up & (running.time_ns > 0)]).tolist():
        rows = sets_up & (running.route == route)
        lines = lines_of(run, running.time_ns * rows)
        rows &= rows_on(run, line := lines[0])
        savings = Savings.none(requests)._replace(running=running.in_turns(rows))
        own = requests.examined[route]
        typical = percentile(requests.turns.sum_by_request(savings.running)[own], 50)
        is_in_each = len(np.unique(running.request[rows])) >= _FEWEST_REQUESTS and typical > 0
        if (
            not is_in_each
            or line.samples < FEWEST_SAMPLES
            or not findings.clears_bar(requests, route, line.time_ns)
        ):
            continue
        share = findings.share_of(requests, route, line.time_ns)
        message = (
            f"Requests to {findings.name_of(requests, route)} each set up a new client or "
            f"connection, at {spelt(line)} in {shown(line.function)}. That takes {share} of their "
            "own time."
        )
        advice = (
            "Make one client, session or pool as the server starts, and use it for every request."
        )
        diagnosis = on_lines(run, CODE, share, message, advice, line.time_ns, lines)
        yield findings.with_prediction(requests, route, diagnosis, "Reusing it", savings)


def _sets_up(frame: Frame) -> bool:
    return package_of(frame) in _SETS_UP and frame.function.endswith(_SET_UP)
