"""Awaits that a coroutine makes one after another, although none uses the result of another."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median_low

import numpy as np

from tickline._analysis.explain.checks.serial_waits import FEWEST_WAITS
from tickline._analysis.explain.checks.servers import findings
from tickline._analysis.explain.checks.servers.repeated_calls import CODE as REPEATED
from tickline._analysis.explain.checks.servers.repeated_calls import IN_ONE_CALL
from tickline._analysis.explain.diagnosis import Diagnosis, on_lines
from tickline._analysis.explain.lines import spelt
from tickline._analysis.requests.latency import Savings
from tickline._analysis.requests.lines import line_of, merged
from tickline._analysis.requests.units import Requests
from tickline._model.requests import AwaitFrame, AwaitPlace
from tickline._text.phrases import listed, shown

# These wait on something that serves one await at a time, or on the rest of the application.
_ONE_AT_A_TIME = re.compile(
    r"^(AsyncSession|\w*Connection|\w*Cursor|Stream(Reader|Writer)|Request|Lock|Semaphore|Event"
    r"|Queue|Condition)\.|call_next|__call__$"
)
_LEAST_WAIT_NS = 300_000  # a shorter one is little more than a round of the loop


@dataclass
class _Await:
    """One `await` of one call of a coroutine, which may have suspended its task many times."""

    place: AwaitPlace
    depth: int
    turns: list[int] = field(default_factory=list)  # each follows one of those suspensions
    waited_ns: int = 0
    may_overlap: bool = True

    @property
    def frame(self) -> AwaitFrame:
        return self.place.frames[self.depth]


_Series = list[_Await]


def awaits_in_a_row(requests: Requests) -> Iterator[Diagnosis]:
    turns = requests.turns
    if not any(place.frames for place in turns.places):
        return
    for route, chosen in requests.examined.items():
        found: dict[tuple[bool, str, int], list[_Series]] = defaultdict(list)
        for call in (x for at in chosen.tolist() for x in _calls_in(requests, at)):
            repeated = _repeated(call)
            for series in [repeated] if repeated else _independent(call):
                frame = series[0].frame
                found[bool(repeated), frame.file, frame.first_line].append(series)
        for (is_repeated, *_), alike in found.items():
            yield from _diagnosis(requests, route, alike, is_repeated)


def _calls_in(requests: Requests, request: int) -> list[_Series]:
    """The awaits of each call of the user's coroutines."""
    turns, calls = requests.turns, []
    stacks: dict[int, list[_Series]] = {}  # by strand: the calls in which it was last suspended
    for turn in turns.of_request(request):
        if (suspended := int(turns.previous[turn])) < 0:
            continue
        place, same = turns.places[turns.place[suspended]], int(turns.same[suspended])
        stack = stacks.setdefault(int(turns.strand[turn]), [])
        del stack[(same + 1) // 2 :]
        for depth in range(len(place.frames)):
            if depth == len(stack):
                stack.append([])
                calls.append(stack[-1])
            if not stack[depth] or same <= 2 * depth + 1:
                stack[depth].append(_Await(place, depth))
            current = stack[depth][-1]
            current.turns.append(turn)
            current.waited_ns += int(requests.waits.awaited_ns[turn])
            current.may_overlap &= not _ONE_AT_A_TIME.search(place.callee)
    return calls


def _repeated(call: _Series) -> _Series:
    """Its awaits in a loop whose rounds do not depend on each other, if it has many."""
    counts = Counter(x.frame.line for x in call if x.frame.needs < x.frame.line)
    return [x for x in call if counts[x.frame.line] >= FEWEST_WAITS]


def _independent(call: _Series) -> Iterator[_Series]:
    series: _Series = []
    for each in call:
        if not each.may_overlap or (
            series and each.frame.needs >= min(x.frame.line for x in series)
        ):
            yield from [series] if len(series) > 1 else []
            series = []
        is_await = each.frame.needs < each.frame.line
        if each.may_overlap and is_await and each.waited_ns >= _LEAST_WAIT_NS:
            series.append(each)
    yield from [series] if len(series) > 1 else []


def _diagnosis(
    requests: Requests, route: int, alike: list[_Series], is_repeated: bool
) -> Iterator[Diagnosis]:
    """All but the longest await of each series would be saved."""
    savings, times = Savings.none(requests), Counter[tuple[AwaitPlace, int]]()
    for series in alike:
        longest = max(series, key=lambda each: each.waited_ns)
        for each in series:
            times[each.place, each.depth] += each.waited_ns
            if each is not longest:
                savings.awaiting[each.turns] = np.maximum(requests.waits.awaited_ns[each.turns], 1)
    steady = np.count_nonzero(requests.is_steady & (requests.route == route))
    scale = steady / len(requests.examined[route])
    saved = np.minimum(requests.turns.sum_by_request(savings.awaiting), requests.own_ns)
    if not findings.clears_bar(requests, route, cost := int(scale * saved.sum())):
        return
    lines = merged(line_of(place, int(scale * x), depth) for (place, depth), x in times.items())
    count, share = median_low(map(len, alike)), findings.share_of(requests, route, cost)
    subject = f"One request to {findings.name_of(requests, route)} awaits"
    advice = "If none has to follow another, await them together with asyncio.gather."
    words = "Overlapping them"
    if is_repeated:
        count = median_low(max(Counter(x.frame.line for x in each).values()) for each in alike)
        message = f"{subject} {spelt(lines[0])} {count:,} times, one after another."
        if not all(x.may_overlap for x in alike[0]):
            advice, words = IN_ONE_CALL, "One call in their place"
        else:
            advice = f"Ask for them all in one call. {advice}"
    else:
        numbers = [x.line for x in lines]
        message = (
            f"{subject} {count:,} things in a row in {shown(lines[0].function)}, at "
            f"{shown(lines[0].file)}:{listed(numbers)}, and none uses the result of another."
        )
    message += f" All but the longest take {share} of its own time."
    diagnosis = on_lines(
        requests.run,
        REPEATED if is_repeated else "serial_waits",
        share,
        message,
        advice,
        cost,
        lines,
    )
    yield findings.with_prediction(requests, route, diagnosis, words, savings)
