"""The runs of two sides, lined up under the same names."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

from tickline._analysis.diff_names import moved
from tickline._gate import intervals
from tickline._gate.intervals import Estimate
from tickline._gate.runs import Run, Side, names_in, renamed, series


class Comparison:
    def __init__(self, baseline: Side, candidate: Side, drift: float | None, *, traced: bool):
        before, after = (side.traced if traced else side.timed for side in (baseline, candidate))
        if not (before and after):
            before = after = []
        self.new_names = names_in(after)
        # The two sides may be two scripts, each with its own copy of a function.
        moves = moved(names_in(before), self.new_names, to_any_file=True)
        self.before: Sequence[Run] = renamed(before, moves)
        self.after: Sequence[Run] = after
        self.old_names = names_in(self.before)
        self.names = self.old_names | self.new_names
        self._growing = baseline.is_live, candidate.is_live
        self._drift = drift

    @property
    def total(self) -> str:
        """The measure of the whole that both sides have."""
        timed = all("wall_ns" in run.whole for run in (*self.before, *self.after))
        return "wall_ns" if timed else "extent_ns"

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
