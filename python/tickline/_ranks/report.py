"""The result for a folder of ranks: its rows, and its text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from tickline._analysis.combining import Combining
from tickline._analysis.result import Record, Result, Tables
from tickline._analysis.straggler import Straggler, if_lagging, straggler_sentence
from tickline._model.lacks import lacks_of
from tickline._model.notes import Note
from tickline._ranks.worker import Failure
from tickline._text.cells import marked_partial
from tickline._text.grid import Grid
from tickline._text.phrases import counted
from tickline._text.units import format_bytes, format_estimate, format_time

OUTSIDE = "outside_collectives_ns"

_LISTED_RANKS = 16


class Rank(NamedTuple):
    rank: int
    file: str
    figures: dict[str, int]
    tables: Tables
    notes: Sequence[Note]
    details: object = None


@dataclass(frozen=True)
class Spread:
    """One number over the ranks."""

    name: str
    min: int
    median: int
    max: int
    min_rank: int
    max_rank: int


@dataclass(frozen=True, repr=False)
class RanksReport(Result):
    _combining: Combining
    ranks: Sequence[Rank]
    spread: Sequence[Spread]  # of each figure
    items: Sequence[Spread]  # of each row's measure
    _slowest: Straggler | None
    failed: Sequence[Failure]
    folder_notes: Sequence[Note]
    _main_table: str
    row_limit: int
    time_unit: str | None
    _partial_items: frozenset[str] = frozenset()  # those that some rank recorded only in part

    @property
    def notes(self) -> Sequence[Note]:  # type: ignore[override]
        """The ranks' notes are added up by code, so that a thousand ranks give a few lines."""
        by_code: dict[str, list[tuple[int, Note]]] = defaultdict(list)
        for rank in self.ranks:
            for note in rank.notes:
                by_code[note.code].append((rank.rank, note))
        return [*self.folder_notes, *map(_added_up, by_code.values())]

    @property
    def straggler(self) -> Straggler | None:
        return if_lagging(self._slowest)

    def to_dict(self) -> dict[str, Any]:
        straggler = None if self.straggler is None else self.straggler.to_dict()
        return super().to_dict() | {"straggler": straggler}

    def _rows(self) -> Tables:
        tables = {
            name: [{"rank": r.rank, **row} for r in self.ranks for row in r.tables.get(name, ())]
            for name in dict.fromkeys(name for rank in self.ranks for name in rank.tables)
        }
        if self._has_partial_rows:
            for row in tables[self._main_table]:
                row.setdefault("partial", False)
        return tables

    @property
    def _has_partial_rows(self) -> bool:
        firsts = (row for r in self.ranks for row in r.tables.get(self._main_table, ())[:1])
        return bool(self._partial_items) or any("partial" in row for row in firsts)

    def _tables(self) -> dict[str, list[Record]]:
        items = [asdict(spread) | {"measure": self._combining.measure} for spread in self.items]
        if self._has_partial_rows:
            for item in items:
                item["partial"] = item["name"] in self._partial_items
        return self._rows() | {
            "ranks": [
                {"rank": r.rank, "file": r.file, **r.figures, "notes": list(map(asdict, r.notes))}
                for r in self.ranks
            ],
            "spread": [asdict(spread) for spread in self.spread],
            "row_spread": items,
            "failed": [{"file": failure.file, "error": failure.error} for failure in self.failed],
        }

    def _blocks(self) -> Sequence[Grid | str]:
        below = self._combining.below_ranks(self._rows())
        return [self._verdict(), self._rank_grid(), *self._item_grid(), *below]

    def _verdict(self) -> str:
        count = len({rank.rank for rank in self.ranks})
        opening = counted(count, "rank")
        if self.failed:
            opening += f", and {len(self.failed):,} that could not be read"
        is_partial = lacks_of(self.folder_notes).ranks
        return f"{opening}. {straggler_sentence(self._slowest, self.time_unit, is_partial)}"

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
        measure = self._combining.measure
        rows = [
            [
                self._shown(s.name),
                *(self._cell(measure, x) for x in (s.min, s.median, s.max)),
                str(s.max_rank),
            ]
            for s in self.items
        ]
        if rows:
            headers = [self._combining.item_header, "Min", "Median", "Max", "Rank of max"]
            noun = " time" if measure.endswith("_ns") else ""
            yield Grid(f"{_title(measure)}{noun}, across ranks", headers, rows).top(self.row_limit)

    def _shown(self, item: str) -> str:
        return marked_partial(item) if item in self._partial_items else item

    def _cell(self, key: str, value: int) -> str:
        if key == "estimated_ns":
            return format_estimate(value, 2, self.time_unit)
        if key.endswith("_ns"):
            return format_time(value, self.time_unit)
        return format_bytes(value) if key.endswith(("bytes", "memory_usage")) else f"{value:,}"


def _added_up(notes: Sequence[tuple[int, Note]]) -> Note:
    rank, first = notes[0]
    message = first.message
    if any(note.message != message for _, note in notes):
        # The messages differ in a figure, such as a clock skew, so say which rank this one is from.
        message = f"as on rank {rank}, with other details elsewhere: {message}"
    return Note(first.code, sum(note.count for _, note in notes), message)


def _title(key: str) -> str:
    return key.removesuffix("_ns").replace("_", " ").capitalize()
