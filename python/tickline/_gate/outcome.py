"""The gate's result, and the function that decides it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from tickline._analysis.diff.report import of_side
from tickline._gate.checks import Check, Checker, Verdict
from tickline._gate.comparability import check_pair
from tickline._gate.culprits import Culprit, find_culprits
from tickline._gate.intervals import Estimate
from tickline._gate.rules import Rules
from tickline._gate.runs import CannotCompareError, Side
from tickline._model.notes import Note, make_note, merge_notes


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    notes: Sequence[Note]
    total: Estimate | None = None
    checks: Sequence[Check] = ()
    culprits: Sequence[Culprit] = ()
    rounds: int = 0
    confidence: float | None = None

    @classmethod
    def refusal(cls, reason: Note) -> Outcome:
        return cls(Verdict.CANNOT_COMPARE, [reason])

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict.name.lower(),
            **_estimate_fields(self.total),
            "confidence": self.confidence,
            "rounds": self.rounds,
            "checks": [_record(check, verdict=check.verdict.name.lower()) for check in self.checks],
            "culprits": [_record(culprit, sure=culprit.sure) for culprit in self.culprits],
            "notes": [asdict(note) for note in self.notes],
        }


def judge(baseline: Side, candidate: Side, rules: Rules, *, blame: bool = True) -> Outcome:
    """Raises CannotCompareError where the data allows no verdict."""
    notes = list(check_pair(baseline, candidate, rules))
    notes += of_side("baseline", baseline.notes) + of_side("candidate", candidate.notes)
    checker = Checker(baseline, candidate, rules)
    if not (checks := checker.checks()):
        raise CannotCompareError(make_note("nothing_gated"))
    verdicts = {check.verdict for check in checks}
    verdict = Verdict.REGRESSION if Verdict.REGRESSION in verdicts else max(verdicts)
    timed, alpha = checker.timed, 1 - rules.confidence
    total = next((check.estimate for check in checks if check.name is None), None)
    slower = over_limit(checks)
    return Outcome(
        verdict,
        merge_notes([*notes, *checker.notes]),
        total or timed.estimate(timed.total_times, alpha),
        checks,
        find_culprits(timed, checker.traced, alpha, slower) if blame and slower else (),
        len(candidate.timed),
        rules.confidence,
    )


def over_limit(checks: Sequence[Check]) -> set[str | None]:
    """The names whose time is over its limit, surely or not, alone or in a pattern's sum."""
    slower = (c for c in checks if c.estimate and c.estimate.ratio > c.limit)
    return {name for check in slower for name in check.members or [check.name]}


def _record(item: Check | Culprit, **more: Any) -> dict[str, Any]:
    fields = {
        key: value for key, value in vars(item).items() if key != "estimate" and key[0] != "_"
    }
    return fields | _estimate_fields(item.estimate) | more


def _estimate_fields(estimate: Estimate | None) -> dict[str, Any]:
    if estimate is None:
        return {"ratio": None, "interval": None}
    interval = [estimate.low, estimate.high] if math.isfinite(estimate.high) else None
    return {"ratio": estimate.ratio, "interval": interval}
