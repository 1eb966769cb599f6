"""How the answers of a job's ranks, each of which is analysed alone, become the job's answer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tickline._analysis.result import Record, Result, Tables
from tickline._model.notes import Note

if TYPE_CHECKING:
    from tickline._analysis.straggler import Straggler
    from tickline._text.grid import Grid


class Job(NamedTuple):
    details: Sequence[tuple[int, Any]]  # each file's rank, and what `details` kept of its answer
    slowest: Straggler | None
    notes: Sequence[Note]


class Combining:
    """The ranks' tables are joined, and the ranks are compared by `figures` and `items`."""

    item_header = "Name"  # what the names of `items` are
    measure = ""  # the name of the number that `items` gives
    # Whether the items are the names of spans. That of a muted function is then marked as partial.
    items_are_spans = False
    # Whether a rank that lacks an item counts as 0 for it, or is left out of its spread.
    absent_is_zero = True

    def figures(self, tables: Tables) -> dict[str, int]:
        """The headline numbers of one rank."""
        return {}

    def items(self, tables: Tables) -> Mapping[str, int]:
        """A number for each row of one rank, by a name that other ranks may have too."""
        return {}

    def order_items(self, largest: Mapping[str, int]) -> list[str]:
        """The order in which to list the items, given each one's largest number on any rank."""
        return sorted(largest, key=lambda name: -largest[name])

    def below_ranks(self, tables: Tables) -> Sequence[Grid | str]:
        """What to show after the comparison of the ranks, given all their rows."""
        return []

    def details(self, result: Result) -> object:
        """What `answer` needs of one rank. It is sent between processes, so keep it small."""
        return None

    def answer(self, job: Job) -> Result | None:
        """The job's answer, if that is not the comparison."""
        return None


def column_sums(rows: Sequence[Record], *keys: str) -> dict[str, int]:
    return {key: sum(row[key] for row in rows) for key in keys}


def sums_by_name(pairs: Iterable[tuple[str, int]]) -> Counter[str]:
    sums: Counter[str] = Counter()
    for name, value in pairs:
        sums[name] += value
    return sums
