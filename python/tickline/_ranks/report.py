"""The answer for a folder of ranks, and how it reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from tickline._analysis.result import Record, Result
from tickline._model.notes import Note
from tickline._ranks.questions import Question, Tables
from tickline._ranks.worker import Failure
from tickline._text.grid import Grid
from tickline._text.units import format_bytes, format_share, format_time

OUTSIDE = "outside_collectives_ns"

_LISTED_RANKS = 16


class Rank(NamedTuple):
    rank: int
    file: str
    figures: dict[str, int]
    tables: Tables
    notes: Sequence[Note]


@dataclass(frozen=True)
class Spread:
    """One number over the ranks."""

    name: str
    min: int
    median: int
    max: int
    min_rank: int
    max_rank: int


@dataclass(frozen=True)
class Straggler:
    rank: int
    outside_collectives_ns: int
    excess_ns: int  # over the median of the other ranks
    steps: int  # how many were compared; 0 where whole traces were


@dataclass(frozen=True, repr=False)
class RanksReport(Result):
    question: Question
    ranks: Sequence[Rank]
    spread: Sequence[Spread]  # of each figure
    items: Sequence[Spread]  # of each row's measure
    straggler: Straggler | None
    failed: Sequence[Failure]
    folder_notes: Sequence[Note]
    row_limit: int = 20
    time_unit: str | None = None

    @property
    def _main_table(self) -> str:  # type: ignore[override]
        return self.question.main_table

    @property
    def notes(self) -> Sequence[Note]:  # type: ignore[override]
        """The ranks' notes are added up by code, so that a thousand ranks give a few lines."""
        by_code: dict[str, list[tuple[int, Note]]] = defaultdict(list)
        for rank in self.ranks:
            for note in rank.notes:
                by_code[note.code].append((rank.rank, note))
        return [*self.folder_notes, *map(_added_up, by_code.values())]

    def to_dict(self) -> dict[str, Any]:
        straggler = None if self.straggler is None else asdict(self.straggler)
        return super().to_dict() | {"straggler": straggler}

    def _tables(self) -> dict[str, list[Record]]:
        rows = {
            name: [{"rank": rank.rank, **row} for rank in self.ranks for row in rank.tables[name]]
            for name in self.ranks[0].tables
        }
        measure = self.question.measure
        return rows | {
            "ranks": [
                {"rank": r.rank, "file": r.file, **r.figures, "notes": list(map(asdict, r.notes))}
                for r in self.ranks
            ],
            "spread": [asdict(spread) for spread in self.spread],
            "row_spread": [asdict(spread) | {"measure": measure} for spread in self.items],
            "failed": [{"file": failure.file, "error": failure.error} for failure in self.failed],
        }

    def _blocks(self) -> Sequence[Grid | str]:
        return [self._verdict(), self._rank_grid(), *self._item_grid()]

    def _verdict(self) -> str:
        count = len({rank.rank for rank in self.ranks})
        opening = f"{count:,} rank{'s' * (count != 1)}"
        if self.failed:
            opening += f", and {len(self.failed):,} that could not be read"
        if (slowest := self.straggler) is None:
            return f"{opening}. No rank spent longer than the others outside collectives."
        time, excess = slowest.outside_collectives_ns, slowest.excess_ns
        over = f"{slowest.steps} step{'s' * (slowest.steps > 1)}" if slowest.steps else "its trace"
        return (
            f"{opening}. The straggler is rank {slowest.rank}: over {over} it spent "
            f"{self._cell(OUTSIDE, time)} outside collectives, {self._cell(OUTSIDE, excess)} "
            f"({format_share(excess, time - excess)}) more than the others' median."
        )

    def _rank_grid(self) -> Grid:
        spreads = [spread for spread in self.spread if spread.max or spread.name == OUTSIDE]
        keys = [spread.name for spread in spreads]
        title, listed = "Per rank", self.ranks
        if len(listed) > _LISTED_RANKS:
            title += f" (the {_LISTED_RANKS} longest outside collectives, of {len(listed):,})"
            listed = sorted(listed, key=lambda rank: -rank.figures[OUTSIDE])[:_LISTED_RANKS]
        rows = [[str(r.rank), *(self._cell(key, r.figures[key]) for key in keys)] for r in listed]
        for statistic in ("min", "median", "max"):
            rows.append([statistic, *(self._cell(s.name, getattr(s, statistic)) for s in spreads)])
        return Grid(title, ["Rank", *map(_title, keys)], rows)

    def _item_grid(self) -> Iterator[Grid]:
        measure = self.question.measure
        rows = [
            [s.name, *(self._cell(measure, x) for x in (s.min, s.median, s.max)), str(s.max_rank)]
            for s in self.items
        ]
        if rows:
            headers = [self.question.item_header, "Min", "Median", "Max", "Rank of max"]
            title = f"{_title(measure)}{' time' * measure.endswith('_ns')}, across ranks"
            yield Grid(title, headers, rows).top(
                len(rows) if self.row_limit < 0 else self.row_limit
            )

    def _cell(self, key: str, value: int) -> str:
        if key.endswith("_ns"):
            return format_time(value, self.time_unit)
        return format_bytes(value) if key == "bytes" else f"{value:,}"


def _added_up(notes: Sequence[tuple[int, Note]]) -> Note:
    rank, first = notes[0]
    message = first.message
    if any(note.message != message for _, note in notes):
        # Such a message holds a figure, a skew for one, that is not true of the other ranks.
        message = f"as on rank {rank}, with other details elsewhere: {message}"
    return Note(first.code, sum(note.count for _, note in notes), message)


def _title(key: str) -> str:
    return key.removesuffix("_ns").replace("_", " ").capitalize()
