"""The line on which requests spend most time, which is no fault."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from tickline._analysis.explain.bar import FEWEST_SAMPLES
from tickline._analysis.explain.checks.servers import findings
from tickline._analysis.explain.diagnosis import Diagnosis, largest
from tickline._analysis.explain.lines import by_function, rows_on, spelt
from tickline._analysis.lines.report import Line
from tickline._analysis.requests.lines import AWAITING, awaits_on, is_applications, without_line
from tickline._analysis.requests.slow import quoted
from tickline._analysis.requests.units import Requests
from tickline._analysis.threads.frames import inside_users_line, package_of
from tickline._model.samples import Frame
from tickline._text.phrases import percent, shown

# The methods that run a query, in Python's database API and in the drivers that do not follow it.
_QUERY = re.compile(r"(^|\.)(execute|executemany|fetch|fetchone|fetchall|fetchmany|fetchrow)$")
_DATABASES = frozenset({"sqlalchemy", "peewee", "psycopg", "psycopg2", "pymysql", "asyncpg"})
_SQL = re.compile(r"[\s(]*(select|update|delete|with)\b", re.IGNORECASE)
_CHECK_PLAN = "have the database EXPLAIN it, and add an index if it scans a table"


def heaviest_line(requests: Requests, lines: Sequence[Line]) -> Iterator[Diagnosis]:
    """`lines` are those of all steady requests."""
    if not lines or (AWAITING not in (line := lines[0]).states and line.samples < FEWEST_SAMPLES):
        return
    run, whole = requests.run, int(requests.duration[requests.is_steady].sum())
    route, statement = _route_with_most(requests, line), _statement_at(requests, line)
    share = percent(line.time_ns, whole)
    where = f", most of it in {findings.name_of(requests, route)}" * (len(requests.routes) > 1)
    message = (
        f"The heaviest work is {spelt(line)}{f' in {shown(line.function)}' * bool(line.function)}, "
        f"with {share} of the requests' time{where}."
    )
    message += f" It runs {quoted(statement)}." if statement else ""
    advice = advice_on_queries(requests, line) or "If requests must be faster, begin there."
    evidence, names = largest(by_function(run, lines), whole), [statement] * bool(statement)
    diagnosis = Diagnosis(
        "hotspot", share, message, advice, line.time_ns, evidence, names, lines=lines
    )
    if not is_applications(requests, line):
        advice = "That is a library's own work, under no line of yours."
        yield findings.of_route(requests, route, diagnosis._replace(advice=advice))
    else:
        words, savings = "Saving all of that line's time", without_line(requests, line, route)
        yield findings.with_prediction(requests, route, diagnosis, words, savings)


def _route_with_most(requests: Requests, line: Line) -> int:
    turns, running = requests.turns, requests.running
    awaited = (
        requests.waits.awaiting_ns * awaits_on(requests, line) * requests.is_steady[turns.request]
    )
    times = np.bincount(requests.route[turns.request], awaited, len(requests.routes))
    if line.samples:
        ran = running.time_ns * rows_on(requests.run, line)
        times += np.bincount(running.route + 1, ran, len(requests.routes) + 1)[1:]
    return int(times.argmax())


def advice_on_queries(requests: Requests, line: Line) -> str:
    """Nothing, unless most of the line's time is a database's."""
    if statement := _statement_at(requests, line):
        return f"If that query is slower than it should be, {_CHECK_PLAN}." * bool(
            _SQL.match(statement)
        )
    if not _queries(requests, line):
        return ""
    return (
        f"If that is one slow query, {_CHECK_PLAN}. If it is a query for each row, fetch them all "
        "in one. With tickline.opentelemetry.SpanProcessor, tickline tells which it is."
    )


def _statement_at(requests: Requests, line: Line) -> str:
    """The recorded call that this line makes for longest, if it makes any."""
    calls = requests.calls
    is_there = np.array([bool(x and x[:2] == (line.file, line.line)) for x in calls.callers], bool)
    rows = np.flatnonzero(is_there[calls.caller])
    sums = np.bincount(calls.label[rows], (calls.end - calls.start)[rows])
    return requests.run.names[int(sums.argmax())] if len(rows) else ""


def _queries(requests: Requests, line: Line) -> bool:
    def is_of_database(frame: Frame) -> bool:
        return package_of(frame) in _DATABASES or frame.file.startswith("django/db/")

    if _QUERY.search(line.callee or ""):
        return True
    if not line.samples:
        return False
    times = requests.running.time_ns * rows_on(requests.run, line)
    return bool(
        2 * times[inside_users_line(requests.run.samples, is_of_database)].sum() > times.sum()
    )
