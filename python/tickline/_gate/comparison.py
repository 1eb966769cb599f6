"""The runs of two sides, lined up under the same names."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

from tickline._analysis.diff.names import matching, moved
from tickline._gate import intervals
from tickline._gate.intervals import Estimate
from tickline._gate.runs import Run, Side, functions_in, names_in, partial_in, renamed, series


class Comparison:
    def __init__(self, baseline: Side, candidate: Side, drift: float | None, *, traced: bool):
        before, after = (side.traced if traced else side.timed for side in (baseline, candidate))
        if not (before and after):
            before = after = []
        self.new_names = names_in(after)
        # The two sides may be two scripts, each with its own copy of a function.
        moves = moved(functions_in(before), functions_in(after), to_any_file=True)
        self.before: Sequence[Run] = renamed(before, moves)
        self.after: Sequence[Run] = after
        self.old_names = names_in(self.before)
        self.names = self.old_names | self.new_names
        self.functions = functions_in([*self.before, *after])
        self.partial = partial_in([*self.before, *after])  # their counts and times are too low
        self._growing = baseline.is_live, candidate.is_live
        self._drift = drift

    @property
    def total(self) -> str:
        """The measure of a whole run: its wall time if both sides have that, or else its extent."""
        timed = all("wall_ns" in run.whole for run in (*self.before, *self.after))
        return "wall_ns" if timed else "extent_ns"

    def matching(self, pattern: str) -> list[str]:
        return matching(pattern, self.names, self.functions)

    def values(self, name: str | None, measure: str) -> tuple[list[int], list[int]]:
        return series(self.before, name, measure), series(self.after, name, measure)

    def typical(self, name: str | None, measure: str) -> tuple[int, int]:
        before, after = self.values(name, measure)
        return round(median(before)), round(median(after))

    def estimate(self, name: str | None, measure: str, alpha: float) -> Estimate:
        before, after = self.values(name, measure)
        if all(self._growing):
            return intervals.paired(before, after, alpha)
        return intervals.unpaired(before, after, alpha, growing=self._growing, drift=self._drift)
