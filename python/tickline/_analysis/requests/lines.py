"""Charges the time of requests to lines: where they ran, and where they awaited."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tickline._analysis.explain.lines import lines_of, rows_on
from tickline._analysis.lines.report import Line
from tickline._analysis.requests.latency import Savings
from tickline._analysis.requests.units import Requests
from tickline._model.columns import Int64s, Mask
from tickline._model.requests import AwaitPlace

AWAITING = "awaiting"  # a state of a line, beside those of threads
LIBRARY = "(a library)"  # the file of an await that is under no line of the user's


def lines_of_requests(requests: Requests, chosen: Mask) -> list[Line]:
    """The heaviest first. The time for which other requests held these up is on no line."""
    running, turns = requests.running, requests.turns
    ran = lines_of(requests.run, running.time_ns * np.append(chosen, False)[running.request])
    return merged(
        [*ran, *awaiting_lines(requests, requests.waits.awaiting_ns * chosen[turns.request])]
    )


def awaiting_lines(requests: Requests, times: Int64s) -> list[Line]:
    """From a time for each turn, which is charged to the await before it."""
    places = requests.turns.places
    sums = np.bincount(requests.waits.awaited_at, times, len(places)).astype(np.int64).tolist()
    return merged(line_of(place, time) for place, time in zip(places, sums, strict=True) if time)


def line_of(place: AwaitPlace, time: int, depth: int = -1) -> Line:
    """The line of one of its frames, and by default the innermost."""
    if not place.frames:
        return Line(LIBRARY, 0, "", place.callee or None, time, 0, {AWAITING: time})
    frame, inner = place.frames[depth], place.frames[depth:][1:]
    callee = inner[0].function if inner else place.callee
    return Line(frame.file, frame.line, frame.function, callee or None, time, 0, {AWAITING: time})


def merged(lines: Iterable[Line]) -> list[Line]:
    groups = defaultdict(list)
    for line in sorted(lines, key=lambda x: -x.time_ns):
        groups[line.file, line.line, line.line or line.callee].append(line)

    def whole(parts: list[Line]) -> Line:
        states = dict(sum((Counter(x.states) for x in parts), Counter[str]()).most_common())
        time, samples = sum(x.time_ns for x in parts), sum(x.samples for x in parts)
        return replace(parts[0], time_ns=time, samples=samples, states=states)

    return sorted(map(whole, groups.values()), key=lambda x: (-x.time_ns, x.file, x.line))


def is_applications(requests: Requests, line: Line) -> bool:
    """The user's lines are. So are libraries', if the application is an installed package."""
    if AWAITING in line.states:
        return line.file != LIBRARY
    frames = requests.run.samples.frames
    return requests.app_is_installed or any(x.is_users and x.file == line.file for x in frames)


def awaits_on(requests: Requests, line: Line) -> Mask:
    """The turns that follow an await on this line."""
    keys = ((x.file, x.line) for x in (line_of(place, 0) for place in requests.turns.places))
    is_on = np.array([key == (line.file, line.line) for key in keys], bool)
    follows: Mask = is_on[requests.waits.awaited_at] & (requests.turns.previous >= 0)
    return follows


def without_line(requests: Requests, line: Line, route: int, share: float = 1) -> Savings:
    """What this route's requests would save if this share of the line's time were gone."""
    turns, running = requests.turns, requests.running
    is_there = awaits_on(requests, line) & (requests.route[turns.request] == route)
    awaited = requests.waits.awaited_ns * is_there
    ran = np.zeros(len(turns))
    if len(requests.run.samples):
        ran = running.in_turns(rows_on(requests.run, line) & (running.route == route))
    return Savings(share * ran, share * awaited, np.zeros(len(turns)))
