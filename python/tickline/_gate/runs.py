"""What was measured of one side: a few numbers for each name, in each run."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tickline._analysis.diff_names import function_in
from tickline._analysis.diff_totals import Totals
from tickline._model.errors import TicklineError
from tickline._model.notes import Note

MEASURES = ("count", "total_ns", "self_ns", "copied_bytes", "allocated_bytes")

Numbers = Mapping[str, int]  # by measure


class CannotCompareError(TicklineError):
    """A side is missing, failed, or lost data. `code` is that of the note that says so."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Run:
    """`whole` has extent_ns, the two sizes and, where a command was timed, wall_ns."""

    whole: Numbers
    names: Mapping[str, Numbers]

    @classmethod
    def of(cls, totals: Totals, wall_ns: int | None = None) -> Run:
        whole = {"extent_ns": totals.extent_ns} | ({"wall_ns": wall_ns} if wall_ns else {})
        whole |= {"copied_bytes": totals.copied_bytes, "allocated_bytes": totals.allocated_bytes}
        names = {
            name: {measure: getattr(row, measure) for measure in MEASURES}
            for name, row in totals.names.items()
        }
        return cls(whole, names)


@dataclass
class Side:
    """`timed` runs decide on time. `traced` ones also have Python calls, which slow them."""

    source: str
    machine: Mapping[str, str]
    timed: list[Run] = field(default_factory=list)
    traced: list[Run] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    has_allocations: bool = False
    timed_with_calls: bool = False  # as saved traces may have been
    is_live: bool = False  # a command, which can run again

    def add(self, totals: Totals, wall_ns: int | None = None) -> None:
        self.timed.append(Run.of(totals, wall_ns))
        self.has_allocations |= totals.has_allocations
        self.timed_with_calls |= totals.has_calls
        self.note(totals.notes)

    def note(self, notes: Iterable[Note]) -> None:
        """Each run is likely to say the same, so only the first of a kind is kept."""
        known = {note.code for note in self.notes}
        self.notes += [note for note in notes if note.code not in known]


def names_in(runs: Iterable[Run]) -> set[str]:
    return {name for run in runs for name in run.names}


def series(runs: Iterable[Run], name: str | None, measure: str) -> list[int]:
    """One number from each run: of a name, where absence is 0, or of the whole."""
    if name is None:
        return [run.whole[measure] for run in runs]
    return [run.names[name][measure] if name in run.names else 0 for run in runs]


def renamed(runs: Sequence[Run], new_names: Mapping[str, str]) -> Sequence[Run]:
    if not new_names:
        return runs
    return [
        replace(run, names={new_names.get(name, name): row for name, row in run.names.items()})
        for run in runs
    ]


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """The name itself, else functions of that name, else whatever fits with `*` as any text."""
    if pattern in names:
        return [pattern]
    if functions := [n for n in names if (found := function_in(n)) and found.name == pattern]:
        return sorted(functions)
    wildcard = re.compile(".*".join(map(re.escape, pattern.split("*"))), re.DOTALL)
    return sorted(filter(wildcard.fullmatch, names))
