"""The runs of two sides, lined up under the same names."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from statistics import median
from typing import NamedTuple

from tickline._analysis.diff.names import matching, moved
from tickline._gate import intervals
from tickline._gate.intervals import Estimate
from tickline._gate.runs import (
    Run,
    Side,
    functions_in,
    names_in,
    partial_in,
    renamed,
    resumed_in,
    series,
)
from tickline._gate.scopes import Scope
from tickline._model.lacks import lacks_of


class Values(NamedTuple):
    """One number from each run of each side."""

    before: list[int]
    after: list[int]

    @property
    def typical(self) -> tuple[int, int]:
        return round(median(self.before)), round(median(self.after))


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
        # An operator that one side lacks may have run there while operators were off.
        if lacks_of([*baseline.notes, *candidate.notes]).operators:
            self.partial.update(*(run.operators for run in (*self.before, *after)))
        # The generators and coroutines of which one side counts calls, and the other resumptions.
        old, new = resumed_in(self.before), resumed_in(after)
        self.counted_unlike = (old or new or set()) if None in (old, new) else set()
        self._growing = baseline.is_live, candidate.is_live
        self._drift = drift

    @property
    def total(self) -> str:
        """The measure of a whole run: its wall time if both sides have that, or else its extent."""
        timed = all("wall_ns" in run.whole for run in (*self.before, *self.after))
        return "wall_ns" if timed else "extent_ns"

    @property
    def total_times(self) -> Values:
        return self.values(None, self.total)

    def matching(self, pattern: str) -> list[str]:
        return matching(pattern, self.names, self.functions)

    def values(self, name: str | None, measure: str) -> Values:
        return Values(series(self.before, name, measure), series(self.after, name, measure))

    def time_within(self, scope: Scope, members: Collection[str]) -> Values:
        """The time of a scope's names together.

        A baseline that was saved without this limit does not say how their spans nest. Both sides
        then use the plain sum, in which a span inside another member counts twice.
        """
        key = str(scope)
        is_known = all(key in run.scope_ns for run in (*self.before, *self.after))

        def time(run: Run) -> int:
            if is_known:
                return run.scope_ns[key]
            return sum(run.names[name]["total_ns"] for name in members if name in run.names)

        return Values(list(map(time, self.before)), list(map(time, self.after)))

    def estimate(self, values: Values, alpha: float) -> Estimate:
        if all(self._growing):
            return intervals.paired(*values, alpha)
        return intervals.unpaired(*values, alpha, growing=self._growing, drift=self._drift)
