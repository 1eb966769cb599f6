"""The result of `explain`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from tickline._analysis.explain.diagnosis import Diagnosis
from tickline._analysis.explain.hangs import Place
from tickline._analysis.explain.job import RankFacts
from tickline._analysis.result import Result, Tables
from tickline._model.lacks import lacks_of
from tickline._model.notes import Note
from tickline._text.grid import Grid, Prose
from tickline._text.phrases import listed, percent, shown
from tickline._text.units import format_time

HEALTHY = "No problem was found: nothing that tickline checks for costs a notable share of the run."
_EVIDENCE_NAME_WIDTH = 90


@dataclass(frozen=True)
class Finding:
    """`saving_ns` estimates what the whole run would gain if the problem were gone."""

    code: str
    message: str
    advice: str
    names: list[str]
    saving_ns: int | None
    step: int | None
    rank: int | None


@dataclass(frozen=True, repr=False)
class Explanation(Result):
    _diagnoses: Sequence[Diagnosis]
    places: Sequence[Place]  # of a job that has not finished
    notes: Sequence[Note]
    _overview: str = ""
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
                x.cost_ns if x.saves_cost else None,
                x.step,
                x.rank,
            )
            for x in self._diagnoses
        ]

    def _tables(self) -> Tables:
        return {
            "findings": [asdict(finding) for finding in self.findings],
            "places": [asdict(place) | {"stack": list(place.stack)} for place in self.places],
        }

    def _blocks(self) -> Sequence[Grid | Prose | str]:
        if not self._overview:
            return ["There is nothing to explain, since the trace has no spans."]
        blocks: list[Grid | Prose | str] = [self._overview]
        if not any(diagnosis.is_problem for diagnosis in self._diagnoses):
            blocks.append(without_problems(self.notes))
        blocks += [_paragraph(at, x) for at, x in enumerate(self._diagnoses, 1)]
        if self.places and self._facts:  # a single process, which has no rank to speak of
            still = format_time(self.places[0].for_ns)
            blocks.append(Prose([f"Where it was for the last {still} or more: {self.places[0]}"]))
        elif self.places:
            lines = [
                f"  Rank {listed(place.ranks)}, for {format_time(place.for_ns)} or more: {place}"
                for place in self.places
            ]
            blocks.append(Prose(["Where each rank was when the recording ended:", *lines]))
        return blocks


def without_problems(notes: Sequence[Note]) -> str:
    """What to say when no check found anything. A program that died has a problem already."""
    lacks = lacks_of(notes)
    if lacks.died or lacks.was_killed:
        return ""
    if lacks.device_work:
        return "No problem was found on the host. The device's work was not recognised or checked."
    if lacks.ranks:
        return "No problem was found in the ranks that were read, but others may be missing."
    return HEALTHY


def _paragraph(number: int, diagnosis: Diagnosis) -> Prose:
    evidence = [
        f"   {format_time(x.ns):>10} {percent(x.ns, x.whole_ns):>4}  "
        + shown(x.name, _EVIDENCE_NAME_WIDTH)
        for x in diagnosis.evidence
    ]
    heading = f"{number}. {diagnosis.code}"
    if diagnosis.saves_cost:
        heading += f", costing {format_time(diagnosis.cost_ns)}"
    return Prose([heading, f"   {diagnosis.message}", *evidence, f"   {diagnosis.advice}"])
