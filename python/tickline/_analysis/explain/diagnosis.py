"""A finding as a check makes it, with the evidence behind it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tickline._analysis.names import NO_SPAN, largest_first
from tickline._analysis.replay.changes import Change
from tickline._analysis.slices import Slice
from tickline._text.phrases import percent, shown

_MOST_EVIDENCE = 3
_LEAST_EVIDENCE_SHARE = 0.05
_NAME_IN_SENTENCE = 64
_CPP_FUNCTION = re.compile(r"(?:void )?([\w:]*\w)[<(].*\)$")


class Evidence(NamedTuple):
    name: str
    ns: int
    whole_ns: int

    @property
    def is_span(self) -> bool:
        return self.name != NO_SPAN


class Remedy(NamedTuple):
    words: str  # the subject of a sentence, such as "Loading in workers"
    change: Change | Callable[[Slice], Change]  # the latter if it concerns very many spans
    needs_operators: bool = False  # so that a replay shows it only in the detailed steps


class Diagnosis(NamedTuple):
    code: str
    figure: str  # the headline number, for a report's card
    message: str
    advice: str
    cost_ns: int  # what it costs the whole run, by which diagnoses are ranked
    evidence: Sequence[Evidence] = ()
    other_names: Sequence[str] = ()  # what it concerns besides the evidence, such as a caller
    saves_cost: bool = True  # False if `cost_ns` only serves to rank it
    step: int | None = None
    rank: int | None = None
    remedy: Remedy | None = None  # if there is one, what a replay of it saves replaces `cost_ns`

    @property
    def names(self) -> list[str]:
        of_evidence = (item.name for item in self.evidence if item.is_span)
        return list(dict.fromkeys([*of_evidence, *self.other_names]))

    @property
    def is_problem(self) -> bool:
        return self.code != "hotspot"


def largest(times: Counter[str], whole: int | None = None) -> list[Evidence]:
    """The few names with most time. The first is always given."""
    total = (+times).total() if whole is None else whole
    return [
        Evidence(name, time, total)
        for at, (name, time) in enumerate(largest_first(times)[:_MOST_EVIDENCE])
        if time > 0 and (at == 0 or time >= _LEAST_EVIDENCE_SHARE * total)
    ]


def mostly_in(evidence: Sequence[Evidence]) -> str:
    """The end of a sentence, such as ", mostly in load"."""
    return f", {where(evidence)}" if evidence else ""


def where(evidence: Sequence[Evidence]) -> str:
    """Words that can follow "was", such as "mostly in load"."""
    if not evidence:
        return "outside any span"
    first = evidence[0]
    place = f"in {brief(first.name)}" if first.is_span else "outside any span"
    if 2 * first.ns > first.whole_ns:
        return f"mostly {place}"
    return f"{place} more than anywhere else ({percent(first.ns, first.whole_ns)})"


def brief(name: str) -> str:
    """Shorten a name for a sentence. A C++ kernel loses its template and argument types."""
    if len(name) > _NAME_IN_SENTENCE:
        kernel = _CPP_FUNCTION.match(name.replace("(anonymous namespace)::", ""))
        name = kernel[1] if kernel else name
    return shown(name, _NAME_IN_SENTENCE)
