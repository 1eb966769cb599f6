"""An outcome for people: as text, or as Markdown for a pull request."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence

from tickline._analysis.diff.report import percent, signed_time
from tickline._gate.checks import Check, Verdict
from tickline._gate.culprits import Culprit
from tickline._gate.intervals import Estimate
from tickline._gate.outcome import Outcome
from tickline._text.cells import printable
from tickline._text.grid import Grid, Prose, laid_out, note_lines
from tickline._text.phrases import counted
from tickline._text.units import format_time

_MEASURES = {"count": "calls", "copied_bytes": "bytes copied", "allocated_bytes": "bytes allocated"}
_MOST_CHECKS = 30
_WORST_FIRST = (Verdict.REGRESSION, Verdict.INCONCLUSIVE, Verdict.PASS)


def as_text(outcome: Outcome, width: int | None = None) -> str:
    return laid_out([_headline(outcome), *_grids(outcome), Prose(note_lines(outcome.notes))], width)


def as_markdown(outcome: Outcome) -> str:
    blocks = [f"### tickline gate: {_headline(outcome)}"]
    for grid in _grids(outcome):
        rule = [":--", *["--:"] * (len(grid.headers) - 1)]
        rows = [[_code(name).replace("|", "\\|"), *cells] for name, *cells in grid.rows]
        lines = (f"| {' | '.join(cells)} |" for cells in (grid.headers, rule, *rows))
        blocks += [f"**{grid.title}**", "\n".join(lines)]
    blocks.append("\n".join(f"- {_code(str(note))}" for note in outcome.notes))
    return "\n\n".join(filter(None, blocks))


def _code(text: str) -> str:
    """Quote text as a Markdown code span, in which it cannot form a link, a mention or markup."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def _word(verdict: Verdict) -> str:
    return verdict.name.lower().replace("_", " ")


def _headline(outcome: Outcome) -> str:
    verdict = _word(outcome.verdict).capitalize()
    if outcome.total is None:
        return verdict
    rounds = counted(outcome.rounds, "round")
    if not any(check.estimate for check in outcome.checks):
        return f"{verdict} after {rounds}. Time was not gated."
    sure = f"{100 * (outcome.confidence or 0):g}% sure of {_range(outcome.total)}"
    bounds = sure if math.isfinite(outcome.total.high) else "too few runs for an interval"
    return f"{verdict} after {rounds}. Total time {percent(1, outcome.total.ratio)} ({bounds})."


def _range(estimate: Estimate | None) -> str:
    if estimate is None or not math.isfinite(estimate.high):
        return "-"
    return f"{percent(1, estimate.low)} to {percent(1, estimate.high)}"


def _grids(outcome: Outcome) -> Iterator[Grid]:
    checks = sorted(outcome.checks, key=lambda check: _WORST_FIRST.index(check.verdict))
    rows = [_check_row(check) for check in checks if check.baseline or check.candidate]
    if rows:
        headers = ["Name", "Measure", "Baseline", "Candidate", "Change", "Interval", "Limit"]
        yield Grid("Checks", [*headers, "Verdict"], rows).top(_MOST_CHECKS)
    if outcome.culprits:
        headers = ["Name", "Baseline", "Added", "Change", "Interval", "Slower", "Rounds"]
        yield Grid("Culprits, by self time", headers, list(map(_culprit_row, outcome.culprits)))


def _check_row(check: Check) -> Sequence[str]:
    before, after = check.baseline, check.candidate
    if check.estimate is None:
        cells = [_MEASURES[check.measure], f"{before:,}", f"{after:,}", f"{after - before:+,}"]
        cells += ["varies" if check.verdict is Verdict.INCONCLUSIVE else "-", "exact"]
    else:
        cells = ["time", format_time(before), format_time(after), percent(1, check.estimate.ratio)]
        cells += [_range(check.estimate), percent(1, check.limit)]
    name = "(total)" if check.name is None else check.name
    return [f"{name} (sum)" if check.members else name, *cells, _word(check.verdict)]


def _culprit_row(culprit: Culprit) -> Sequence[str]:
    return [
        culprit.name,
        format_time(culprit.baseline_ns),
        signed_time(culprit.added_ns),
        percent(1, culprit.estimate.ratio) if culprit.estimate else "new",
        _range(culprit.estimate),
        "surely" if culprit.sure else "perhaps",
        "traced" if culprit.traced else "timed",
    ]
