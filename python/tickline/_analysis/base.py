"""What every analysis provides. Its command, JSON, CSV and answer for many ranks follow from it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from tickline._analysis.result import Record, Result, Tables
from tickline._model.notes import Note
from tickline._model.stored import OnProgress, StoredTrace
from tickline._model.trace import Timeline, Trace

if TYPE_CHECKING:
    from argparse import ArgumentParser

    from tickline._text.grid import Grid


@dataclass(frozen=True)
class Analysis(ABC):
    """A question about a trace. Its fields are its options, named as on the command line.

    It is pickled for the workers of a cluster, so it holds only plain values.
    """

    raw: bool = False
    rows: int = 20  # how many to print of a long table; -1 is all
    time_unit: str | None = None

    @property
    def needs_arguments(self) -> bool:
        """Whether events' arguments must be read, which takes time and memory."""
        return False

    @classmethod  # noqa: B027 (most have no options of their own)
    def add_options(cls, parser: ArgumentParser) -> None:
        """Add a flag for each field that the command can set."""

    @abstractmethod
    def answer(self, trace: Trace) -> Result: ...

    def answer_stored(
        self, stored: StoredTrace, on_progress: OnProgress | None = None
    ) -> tuple[Result, Timeline]:
        """The answer, and the timeline that was read, by whose steps ranks are compared.

        An analysis that can work in slices overrides this, and returns an outline of the timeline.
        """
        timeline = stored.read(keep_args=self.needs_arguments, on_progress=on_progress)
        return self.answer(Trace(timeline)), timeline

    def answer_to_print(self, stored: StoredTrace, on_progress: OnProgress | None = None) -> Result:
        """The answer for a command, which only renders it or prints its tables."""
        return self.answer_stored(stored, on_progress)[0]

    def render(self, result: Result, width: int | None) -> str:
        """The text that the command prints. `width` is the terminal's, if it prints to one."""
        return result._text(width)

    # The rest says how ranks are combined. By default their tables are joined, and they are
    # compared by `figures` and `items`.

    # Whether the ranks must be read into one trace instead, and answered as one.
    needs_ranks_together: ClassVar[bool] = False

    item_header: ClassVar[str] = "Name"  # what the names of `items` are

    @property
    def measure(self) -> str:
        """The name of the number that `items` gives."""
        return ""

    def figures(self, tables: Tables) -> dict[str, int]:
        """The headline numbers of one rank."""
        return {}

    def items(self, tables: Tables) -> Mapping[str, int]:
        """A number for each row of one rank, by a name that other ranks may have too."""
        return {}

    # Whether the items are the names of spans. That of a muted function is then marked as partial.
    items_are_spans: ClassVar[bool] = False

    # Whether a rank that lacks an item counts as 0 for it, or is left out of its spread.
    absent_is_zero: ClassVar[bool] = True

    def order_items(self, largest: Mapping[str, int]) -> list[str]:
        """The order in which to list the items, given each one's largest number on any rank."""
        return sorted(largest, key=lambda name: -largest[name])

    def below_ranks(self, tables: Tables) -> Sequence[Grid | str]:
        """What to show after the comparison of the ranks, given all their rows."""
        return []

    def details(self, result: Result) -> object:
        """What `combine` needs of one rank. It is sent between processes, so keep it small."""
        return None

    def combine(self, ranks: Sequence[tuple[int, Any]], notes: Sequence[Note]) -> Result | None:
        """The job's answer, from each rank's number and details, or None for the default."""
        return None


def column_sums(rows: Sequence[Record], *keys: str) -> dict[str, int]:
    return {key: sum(row[key] for row in rows) for key in keys}


def sums_by_name(pairs: Iterable[tuple[str, int]]) -> Counter[str]:
    sums: Counter[str] = Counter()
    for name, value in pairs:
        sums[name] += value
    return sums
