"""What was measured of one side: a few numbers for each name, in each run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from tickline._analysis.diff.totals import Totals
from tickline._gate.scopes import Scope
from tickline._model.errors import TicklineError
from tickline._model.notes import Note

MEASURES = ("count", "total_ns", "self_ns", "copied_bytes", "allocated_bytes")

Numbers = Mapping[str, int]  # by measure


class CannotCompareError(TicklineError):
    """A side is missing, failed, or lost data. `note` says which."""

    def __init__(self, note: Note) -> None:
        super().__init__(note.message)
        self.note = note


@dataclass(frozen=True)
class Run:
    """`whole` has extent_ns, the two sizes and, where a command was timed, wall_ns."""

    whole: Numbers
    names: Mapping[str, Numbers]
    functions: Set[str]  # the names that are Python functions
    partial: Set[str] = frozenset()  # the names that lack some calls, which need not be in `names`
    scope_ns: Mapping[str, int] = field(default_factory=dict)  # the time within each scope
    resumed: Set[str] | None = None  # as in Totals
    operators: Set[str] = frozenset()

    @classmethod
    def of(cls, totals: Totals, wall_ns: int | None, scopes: Iterable[Scope] = ()) -> Run:
        whole = {"extent_ns": totals.extent_ns} | ({"wall_ns": wall_ns} if wall_ns else {})
        whole |= {"copied_bytes": totals.copied_bytes, "allocated_bytes": totals.allocated_bytes}
        names = {
            name: {measure: getattr(row, measure) for measure in MEASURES}
            for name, row in totals.names.items()
        }
        functions = totals.functions
        scope_ns = {
            str(scope): totals.within(scope.members(names, functions), "total_ns")
            for scope in scopes
        }
        return cls(
            whole, names, functions, totals.partial, scope_ns, totals.resumed, totals.operators
        )


@dataclass
class Side:
    """One side of the comparison.

    Times are judged on the `timed` runs. The `traced` runs also record Python calls, which slows
    them, and are used to find culprits and to count calls.
    """

    source: str
    machine: Mapping[str, str]
    timed: list[Run] = field(default_factory=list)
    traced: list[Run] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    has_allocations: bool = False
    timed_with_calls: bool = False  # as saved traces may have been
    is_live: bool = False  # a command, which can run again

    def add(self, totals: Totals, wall_ns: int | None, scopes: Iterable[Scope]) -> None:
        self.timed.append(Run.of(totals, wall_ns, scopes))
        self.has_allocations |= totals.has_allocations
        self.timed_with_calls |= totals.has_calls
        self.note(totals.notes)

    def note(self, notes: Iterable[Note]) -> None:
        """Add notes. Most runs have the same ones, so only the first of each code is kept."""
        known = {note.code for note in self.notes}
        self.notes += [note for note in notes if note.code not in known]


def names_in(runs: Iterable[Run]) -> set[str]:
    return {name for run in runs for name in run.names}


def functions_in(runs: Iterable[Run]) -> set[str]:
    return {name for run in runs for name in run.functions}


def partial_in(runs: Iterable[Run]) -> set[str]:
    return {name for run in runs for name in run.partial}


def resumed_in(runs: Sequence[Run]) -> set[str] | None:
    if any(run.resumed is None for run in runs):
        return None
    return {name for run in runs for name in run.resumed or ()}


def series(runs: Iterable[Run], name: str | None, measure: str) -> list[int]:
    """One number from each run: of a name, where absence is 0, or of the whole."""
    if name is None:
        return [run.whole[measure] for run in runs]
    return [run.names[name][measure] if name in run.names else 0 for run in runs]


def renamed(runs: Sequence[Run], new_names: Mapping[str, str]) -> Sequence[Run]:
    if not new_names:
        return runs
    return [
        replace(
            run,
            names={new_names.get(name, name): row for name, row in run.names.items()},
            functions={new_names.get(name, name) for name in run.functions},
            partial={new_names.get(name, name) for name in run.partial},
            resumed=run.resumed and {new_names.get(name, name) for name in run.resumed},
        )
        for run in runs
    ]
