"""A finding as a check makes it, with the evidence behind it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tickline._analysis.explain.lines import by_function
from tickline._analysis.explain.wording import brief
from tickline._analysis.lines.report import Line
from tickline._analysis.names import NO_SPAN, largest_first
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._text.phrases import percent

_MOST_EVIDENCE = 3
_LEAST_EVIDENCE_SHARE = 0.05


class Evidence(NamedTuple):
    name: str
    ns: int
    whole_ns: int

    @property
    def is_span(self) -> bool:
        return self.name != NO_SPAN


class Room(NamedTuple):
    """Work that is only moved cannot save more than the length of what it then runs beside."""

    ns: int
    if_too_little: str  # the advice in that case


class Remedy(NamedTuple):
    # The subject of a sentence, such as "Loading in workers". None if `change` removes more than
    # the advice can, so that a replay of it only ranks the finding.
    words: str | None
    change: Change | Callable[[Slice], Change]  # the latter if it concerns very many spans
    needs_operators: bool = False  # so that a replay shows it only in the detailed steps
    # The advice if it would not save enough. With none, there is then nothing to report.
    otherwise: str | None = None
    is_ideal: bool = False  # the advice cannot do better than `change`, and may do worse
    room: Room | None = None


class Diagnosis(NamedTuple):
    code: str
    figure: str  # the headline number, for a report's card
    message: str
    advice: str
    cost_ns: int  # what it costs the whole run, by which diagnoses are ranked
    evidence: Sequence[Evidence] = ()
    other_names: Sequence[str] = ()  # what it concerns besides the evidence, such as a caller
    saving_ns: int | None = None  # from following the advice, if that is known
    is_bound: bool = False  # the advice may save less than that
    in_kernels: bool = False  # the cost is part of the device's work, and not a wait for anything
    phase: str | None = None  # of a model server
    step: int | None = None
    rank: int | None = None
    remedy: Remedy | None = None  # if there is one, what a replay of it saves replaces `cost_ns`
    lines: Sequence[Line] = ()  # the most to blame first
    route: str | None = None  # of a server
    latency_ns: int | None = None  # the route's median
    predicted_ns: int | None = None  # the least that the advice could make that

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


def on_lines(
    run: Run, code: str, figure: str, message: str, advice: str, cost: int, lines: Sequence[Line]
) -> Diagnosis:
    """A diagnosis whose evidence is samples."""
    evidence = largest(by_function(run, lines))
    return Diagnosis(code, figure, message, advice, cost, evidence, lines=lines)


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
