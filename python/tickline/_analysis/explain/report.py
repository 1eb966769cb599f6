"""The result of `explain`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from tickline._analysis.explain.account import NO_ACCOUNT, Account
from tickline._analysis.explain.diagnosis import Diagnosis
from tickline._analysis.explain.hangs import Place
from tickline._analysis.explain.job import RankFacts
from tickline._analysis.explain.lines import spelt
from tickline._analysis.explain.wording import in_users_words
from tickline._analysis.lines.report import Line
from tickline._analysis.result import Result, Tables
from tickline._model.lacks import lacks_of
from tickline._model.notes import Note
from tickline._text.grid import Grid, Prose
from tickline._text.phrases import counted, listed, percent, shown
from tickline._text.units import format_about, format_rounded

_EVIDENCE_NAME_WIDTH = 90
_ACCOUNT_LINES, _ACCOUNT_LINES_KEPT, _IN_FULL_ON_A_SCREEN = 5, 20, 2
_LEAST_SHARE = 0.03  # of a line or a state, for it to be shown
_PHASES = {
    "blocked": "waiting for a device or other ranks while nothing computes",
    "rest": "the rest",
    "loop": "waiting for the loop",
    "thread": "waiting for a pool's thread",
}
_WAITS = {
    "gil": "waiting for the GIL",
    "core": "waiting for a core",
    "lock": "waiting for a lock or a thread",
    "socket": "waiting for a socket",
    "file": "waiting for a file",
    "child": "waiting for a child process",
    "sleep": "asleep",
    "other": "waiting for something else",
    "awaiting": "awaiting",
}


@dataclass(frozen=True)
class Finding:
    """`saving_ns` is what the whole run would gain from the advice, if that can be predicted.

    With `is_bound`, it is the most that the run could gain. A server's finding has none. It has
    its `route`'s median in `latency_ns`, and in `predicted_ns` what that would become.
    """

    code: str
    message: str
    advice: str
    names: list[str]
    saving_ns: int | None
    step: int | None
    rank: int | None
    lines: list[Line]
    is_bound: bool
    phase: str | None
    route: str | None
    latency_ns: int | None
    predicted_ns: int | None


@dataclass(frozen=True, repr=False)
class Explanation(Result):
    _diagnoses: Sequence[Diagnosis]
    places: Sequence[Place]  # of a job that has not finished
    notes: Sequence[Note]
    _overview: str = ""
    _account: Account = NO_ACCOUNT
    _facts: RankFacts | None = None  # of a single rank
    _main_table = "findings"

    @property
    def findings(self) -> list[Finding]:
        return [
            Finding(
                x.code,
                x.message,
                x.advice,
                x.names,
                x.saving_ns,
                x.step,
                x.rank,
                list(x.lines),
                x.is_bound,
                x.phase,
                x.route,
                x.latency_ns,
                x.predicted_ns,
            )
            for x in self._diagnoses
        ]

    def _tables(self) -> Tables:
        phases = self._account.phases.items()
        return {
            "findings": [asdict(finding) for finding in self.findings],
            "phases": [{"name": name, "time_ns": time} for name, time in phases],
            "lines": [asdict(line) for line in self._account.lines[:_ACCOUNT_LINES_KEPT]],
            "places": [asdict(place) | {"stack": list(place.stack)} for place in self.places],
        }

    def _blocks(self, *, on_one_screen: bool = False) -> Sequence[Grid | Prose | str]:
        if not self._overview:
            return ["There is nothing to explain, since the trace has no spans."]
        blocks: list[Grid | Prose | str] = [self._overview, _account_text(self._account)]
        if not any(x.is_problem for x in self._diagnoses):
            blocks.append(without_problems(self.notes))
        for number, found in enumerate(self._diagnoses, 1):
            is_in_full = number <= _IN_FULL_ON_A_SCREEN or not on_one_screen
            blocks.append(_paragraph(number, found) if is_in_full else _headline(number, found))
        return [*blocks, *self._places_text()]

    def _places_text(self) -> list[Prose]:
        if self.places and self._facts:  # a single process, which has no rank to speak of
            still = format_rounded(self.places[0].for_ns)
            return [Prose([f"Where it was for the last {still} or more: {self.places[0]}"])]
        lines = [
            f"  Rank {listed(place.ranks)}, for {format_rounded(place.for_ns)} or more: {place}"
            for place in self.places
        ]
        return [Prose(["Where each rank was when the recording ended:", *lines])] if lines else []


def without_problems(notes: Sequence[Note]) -> str:
    """What to say when no check found anything. A program that died has a problem already."""
    lacks = lacks_of(notes)
    if lacks.died or lacks.was_killed:
        return ""
    if lacks.device_work:
        return (
            "No known pattern of waste was seen on the host. The device's work was not recognised "
            "or checked."
        )
    if lacks.ranks:
        return (
            "No known pattern of waste was seen in the ranks that were read, but others may be "
            "missing."
        )
    return "No known pattern of waste was seen, which does not mean that the run cannot be faster."


def _account_text(account: Account) -> Prose:
    text, step_ns = [], sum(account.phases.values())
    if account.phases.keys() - {"running"}:
        shares = (f"{_PHASES.get(x, x)} {percent(ns, step_ns)}" for x, ns in account.phases.items())
        text.append(f"{account.phases_of}: {', '.join(shares)}.")
    text += [*account.of_device, *filter(None, [account.idleness])]
    lines, whole = account.lines, account.whole_ns
    count = max(sum(x.time_ns >= _LEAST_SHARE * whole for x in lines[:_ACCOUNT_LINES]), 1)
    if lines:
        text += [f"The heaviest lines, as shares of {account.whole_name}:"]
        text += [_row(line, whole) for line in lines[:count]]
    held_up = whole * sum(account.phases.get(x, 0) for x in ("loop", "thread")) // max(step_ns, 1)
    rest = whole - held_up - sum(x.time_ns for x in lines[:count])
    if rest >= _LEAST_SHARE * whole > 0 and len(lines) > count:
        text.append(f"   {percent(rest, whole):>4}  {counted(len(lines) - count, 'other line')}")
    return Prose(text)


def _row(line: Line, whole: int) -> str:
    waits = [
        f", {percent(time, line.time_ns)} {_WAITS[state]}"
        for state, time in line.states.items()
        if state in _WAITS and time >= 2 * _LEAST_SHARE * line.time_ns
    ]
    waiting = "".join(waits[:2])
    function = f" in {shown(line.function)}" if line.function else ""
    return f"   {percent(line.time_ns, whole):>4}  {spelt(line)}{function}{waiting}"


def _heading(number: int, diagnosis: Diagnosis) -> str:
    heading = f"{number}. {diagnosis.code}" + (f" in {diagnosis.phase}" if diagnosis.phase else "")
    if diagnosis.saving_ns is None:
        return heading
    verb = "saving" if diagnosis.is_bound else "costing"
    return f"{heading}, {verb} {spelt_saving(diagnosis)}"


def spelt_saving(diagnosis: Diagnosis) -> str:
    if (saving := diagnosis.saving_ns) is None:
        return ""
    return f"up to {format_rounded(saving, 2)}" if diagnosis.is_bound else format_about(saving)


def _headline(number: int, diagnosis: Diagnosis) -> str:
    return f"{_heading(number, diagnosis)}: {diagnosis.message}"


def _paragraph(number: int, diagnosis: Diagnosis) -> Prose:
    """The account has listed the hotspot's lines already."""
    rows = [(x.time_ns, spelt(x)) for x in diagnosis.lines if diagnosis.is_problem]
    if not diagnosis.lines:
        rows = [(x.ns, in_users_words(x.name)) for x in diagnosis.evidence]
    evidence = [
        f"   {format_rounded(time, 2):>7}  {shown(name, _EVIDENCE_NAME_WIDTH)}"
        for time, name in rows
    ]
    heading, message, advice = _heading(number, diagnosis), diagnosis.message, diagnosis.advice
    return Prose([heading, f"   {message}", *evidence, f"   {advice}"])
