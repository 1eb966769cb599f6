"""Code that holds an event loop, whether or not any other request was waiting for it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tickline._analysis.explain.bar import FEWEST_SAMPLES, SHARE
from tickline._analysis.explain.checks.event_loops import (
    BLOCKING_NS,
    IF_IT_INTERPRETS,
    IF_IT_WAITS,
)
from tickline._analysis.explain.checks.servers import findings
from tickline._analysis.explain.checks.servers.heaviest import advice_on_queries
from tickline._analysis.explain.diagnosis import Diagnosis, on_lines
from tickline._analysis.explain.lines import lines_of, rows_on, spelt
from tickline._analysis.requests.latency import Savings
from tickline._analysis.requests.units import Requests
from tickline._model.columns import Mask
from tickline._model.samples import ThreadState
from tickline._text.phrases import percent
from tickline._text.units import format_rounded

_CODE = "event_loop_blocked"


def blocked_loop(requests: Requests) -> Iterator[Diagnosis]:
    """A loop is blocked by a call that waits, however briefly, and by a long turn."""
    run, turns, running = requests.run, requests.turns, requests.running
    if not turns.loops:
        return
    is_long = turns.is_on_loop & (turns.duration >= BLOCKING_NS)
    if not len(run.samples):
        yield from _by_turns(requests, is_long)
        return
    blocks = running.is_on_loop & (
        run.activity.is_blocked | np.append(is_long, False)[running.turn]
    )
    # A turn may be long only because its thread was not let run.
    blocks &= ~run.activity.is_in(ThreadState.CORE, ThreadState.GIL)
    for route in np.unique(running.route[blocks]).tolist():
        yield from _in_route(requests, route, blocks & (running.route == route))
    yield from _outside_requests(requests)


def _held_up_by(requests: Requests, time: float) -> int:
    """The part of all waits for a loop that this much of its work is to blame for."""
    turns = requests.turns
    waited = float(requests.waits.held_up_ns[turns.is_on_loop].sum())
    return int(waited * time / max(turns.duration[turns.is_on_loop].sum(), time))


def _in_route(requests: Requests, route: int, blocks: Mask) -> Iterator[Diagnosis]:
    run, running = requests.run, requests.running
    if not (lines := lines_of(run, running.time_ns * blocks)):
        return
    line, rows = lines[0], blocks & rows_on(run, lines[0]) & (running.time_ns > 0)
    if line.samples < FEWEST_SAMPLES or not findings.clears_bar(requests, route, line.time_ns):
        return
    share, held_up = (
        findings.share_of(requests, route, line.time_ns),
        _held_up_by(requests, line.time_ns),
    )
    longest = int(requests.turns.duration[running.turn[rows]].max())
    message = (
        f"{findings.name_of(requests, route)} held the event loop at {spelt(line)}, for {share} of "
        f"its own time and for up to {format_rounded(longest)} without awaiting."
    )
    whole = int(requests.duration[requests.is_steady].sum())
    if held_up > SHARE * whole:
        message += f" Requests spent {percent(held_up, whole)} of their time waiting for that."
    else:
        message += " No other request can be served meanwhile."
    diagnosis = on_lines(run, _CODE, share, message, IF_IT_WAITS, line.time_ns + held_up, lines)
    if 3 * running.time_ns[rows & run.samples.holds_gil].sum() > line.time_ns:
        yield findings.of_route(requests, route, diagnosis._replace(advice=IF_IT_INTERPRETS))
        return
    advice = f"{advice_on_queries(requests, line)} {IF_IT_WAITS}".lstrip()
    savings = Savings.none(requests)._replace(off_loop=running.in_turns(rows))
    words = "If the call only waits, moving it"
    yield findings.with_prediction(
        requests, route, diagnosis._replace(advice=advice), words, savings
    )


def _outside_requests(requests: Requests) -> Iterator[Diagnosis]:
    """A request that comes meanwhile is not even read, so its wait is in no figure."""
    run, rows = requests.run, requests.running.blocks_outside
    whole = requests.period.length * len(requests.turns.loops)
    lines = lines_of(run, run.samples.duration * rows)
    if lines and lines[0].time_ns >= SHARE * whole and lines[0].samples >= FEWEST_SAMPLES:
        share = percent(lines[0].time_ns, whole)
        message = (
            f"A background task held the event loop at {spelt(lines[0])}, for {share} of the time "
            "in which requests came. One that comes meanwhile waits before it is even read, so "
            "clients see longer times than these."
        )
        yield on_lines(run, _CODE, share, message, IF_IT_WAITS, lines[0].time_ns, lines)


def _by_turns(requests: Requests, is_long: Mask) -> Iterator[Diagnosis]:
    turns = requests.turns
    is_long = is_long & requests.is_steady[turns.request]
    for route in np.unique(requests.route[turns.request[is_long]]).tolist():
        times = turns.duration[is_long & (requests.route[turns.request] == route)]
        if len(times) > 1 and findings.clears_bar(requests, route, cost := int(times.sum())):
            share = findings.share_of(requests, route, cost)
            message = (
                f"{findings.name_of(requests, route)} held the event loop for up to "
                f"{format_rounded(int(times.max()))} without awaiting, for {share} of its own time."
            )
            advice = "Record with sample_hz=200, and tickline will name the line."
            diagnosis = Diagnosis(_CODE, share, message, advice, cost + _held_up_by(requests, cost))
            yield findings.of_route(requests, route, diagnosis)
