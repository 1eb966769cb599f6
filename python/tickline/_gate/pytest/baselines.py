"""--tickline-save and --tickline-compare: each test has a baseline file of its own."""

from __future__ import annotations

import hashlib
import re
from dataclasses import replace
from pathlib import Path

import pytest

from tickline._analysis.diff.names import matching
from tickline._analysis.diff.totals import Totals
from tickline._gate.baseline import is_baseline, read_baseline, write_baseline
from tickline._gate.checks import Verdict
from tickline._gate.comparability import SPANS_UNSEEN
from tickline._gate.outcome import judge
from tickline._gate.rendering import as_text
from tickline._gate.rules import TABLE, Rules
from tickline._gate.runs import Run, Side, functions_in, names_in
from tickline._model.errors import ArgumentError
from tickline._record.machine import this_machine

_LONGEST_STEM = 150
_OR_COUNTS_ONLY = "or pass --tickline-counts-only"


class Baselines:
    def __init__(self, save: Path | None, compare: Path | None, rules: Rules, counts_only: bool):
        """Raises ArgumentError if the project has a rule on time that cannot be applied."""
        self._save, self._compare = save, compare
        # A test runs once, so the default threshold applies only where the drift is stated.
        is_default = "threshold" not in rules.stated and rules.drift is None
        self.rules = replace(
            rules,
            threshold=None if counts_only or is_default else rules.threshold,
            limits={} if counts_only else rules.limits,
        )
        if compare and self.rules.gates_time:
            self._check_time_rules(compare)

    @property
    def judges_time(self) -> bool:
        return self.rules.gates_time and self.rules.drift is not None

    def problem(self, item: pytest.Item, totals: Totals, wall_ns: int) -> str | None:
        """Compare the test with its baseline. Save it only if that finds no problem."""
        side = Side(item.nodeid, this_machine())
        side.add(totals, wall_ns, self.rules.scopes)
        if self._compare and (problem := self._difference(self._compare / file_name(item), side)):
            return problem
        if self._save:
            self._save.mkdir(parents=True, exist_ok=True)
            write_baseline(side, self._save / file_name(item))
        return None

    def _check_time_rules(self, folder: Path) -> None:
        if self.rules.drift is None:
            raise ArgumentError(
                f"{TABLE} limits time, but a test runs once, which does not show how much its time "
                f'varies; state that with drift = "20%" or the like, {_OR_COUNTS_ONLY}'
            )
        if self.rules.limits and folder.is_dir():
            paths = filter(is_baseline, map(str, folder.glob("*.json")))
            runs = [run for path in paths for run in read_baseline(path).timed]
            if unused := self.rules.limits.keys() - self._limits_for(runs).keys():
                raise ArgumentError(
                    f"{TABLE} limits the time of {min(unused)!r}, which no baseline in {folder} "
                    f"has; save a test that records it, {_OR_COUNTS_ONLY}"
                )

    def _limits_for(self, runs: list[Run]) -> dict[str, float | None]:
        names, functions = names_in(runs), functions_in(runs)
        limits = self.rules.limits.items()
        return {pattern: share for pattern, share in limits if matching(pattern, names, functions)}

    def _difference(self, path: Path, side: Side) -> str | None:
        if not path.exists():
            return f"there is no baseline {path}; write one with --tickline-save"
        baseline = read_baseline(path)
        runs = [*baseline.timed, *side.timed]
        everything = ["*"] if names_in(runs) else []
        rules = replace(
            self.rules,
            limits=self._limits_for(runs),
            exact_count=everything,
            exact_bytes=everything,
            # As for a budget, the test is what was recorded of it.
            allow=[*self.rules.allow, *SPANS_UNSEEN],
        )
        if not (everything or rules.gates_time):
            return "the test recorded no span, so there is nothing to compare"
        outcome = judge(baseline, side, rules)
        return None if outcome.verdict is Verdict.PASS else as_text(outcome)


def file_name(item: pytest.Item) -> str:
    """A readable file name for a test, with a digest to keep similar ids apart."""
    stem = re.sub(r"[^\w.-]+", "-", item.nodeid, flags=re.ASCII).strip("-.")[-_LONGEST_STEM:]
    digest = hashlib.sha256(item.nodeid.encode(errors="backslashreplace")).hexdigest()
    return f"{stem}-{digest[:8]}.json"
