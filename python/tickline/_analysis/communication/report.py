"""The result of `tickline collectives`: its rows, and its text."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from tickline._analysis.communication.records import Records
from tickline._analysis.result import Result, Tables, unless_unrecognised
from tickline._analysis.straggler import Straggler, straggler_sentence
from tickline._model.lacks import lacks_of
from tickline._model.notes import Note
from tickline._text.grid import Grid
from tickline._text.phrases import counted, percent
from tickline._text.units import format_bytes, format_time

_NONE = "No collectives: the trace has no communication kernel, and no span of gloo, MPI or UCC."
_UNKNOWN = "-"
_LISTED_RANKS = 16


@dataclass(frozen=True)
class CollectiveTotal:
    """One rank's collectives of one kind and size.

    If some of them were paired with other ranks', the wait and the bandwidth are of those.
    """

    name: str
    rank: int | None
    size_bytes: int | None  # of one
    group_size: int | None
    count: int
    bytes: int | None  # of all
    total_ns: int
    paired: int
    wait_ns: int | None
    transfer_ns: int | None
    algorithm_gb_per_s: float | None
    bus_gb_per_s: float | None
    came_last: int  # how many times other ranks waited for this one
    caused_wait_ns: int  # and for how long, added up over those ranks


@dataclass(frozen=True)
class RankTotal:
    rank: int | None
    count: int
    total_ns: int
    paired: int
    wait_ns: int | None
    came_last: int
    caused_wait_ns: int


@dataclass(frozen=True, repr=False)
class CollectiveReport(Result):
    collectives: Sequence[CollectiveTotal]
    ranks: Sequence[RankTotal]
    notes: Sequence[Note]
    _records: Records = field(compare=False)
    _after_start_up: Sequence[RankTotal]
    _slowest: Straggler | None
    _row_limit: int = -1
    _main_table = "collectives"

    def _tables(self) -> Tables:
        return {
            key: [asdict(row) for row in getattr(self, key)] for key in ("collectives", "ranks")
        }

    def _blocks(self) -> Sequence[Grid | str]:
        if not self.collectives:
            if lacks_of(self.notes).collectives:
                return ["The trace has collectives, but not in a form that can be measured."]
            return [unless_unrecognised(_NONE, self.notes)]
        if not any(rank.paired for rank in self.ranks):
            return [self._kinds(is_split=False)]
        return [self._verdict(), self._kinds(is_split=True), self._ranks()]

    def _verdict(self) -> str:
        waited = sum(rank.wait_ns or 0 for rank in self.ranks)
        total = sum(rank.total_ns for rank in self.ranks)
        opening = (
            f"{counted(len(self.ranks), 'rank')} spent {format_time(total)} in collectives, and "
            f"{format_time(waited)} of it ({percent(waited, total)}) waiting for one another."
        )
        if lacks_of(self.notes).ranks:
            opening += " Other ranks may be missing, and one of them may have come later still."
        worst = max(self._after_start_up, key=lambda rank: rank.caused_wait_ns)
        if worst.caused_wait_ns:
            opening += (
                f" Rank {worst.rank} came last to {worst.came_last:,} of {worst.paired:,} after "
                f"start-up, and the others waited {format_time(worst.caused_wait_ns)} for it."
            )
        return f"{opening} {straggler_sentence(self._slowest, None, lacks_of(self.notes).ranks)}"

    def _kinds(self, is_split: bool) -> Grid:
        alike: dict[object, list[CollectiveTotal]] = defaultdict(list)
        for row in self.collectives:
            alike[row.name, row.size_bytes, row.group_size].append(row)
        groups = sorted(alike.values(), key=lambda rows: -sum(row.total_ns for row in rows))
        headers = ["Collective", "Group", "Calls", "Bytes", "Time", "Alg. GB/s", "Bus GB/s"]
        cells = [_cells(rows) + (_split_cells(rows) if is_split else []) for rows in groups]
        title = "Collectives"
        if len(self.ranks) > 1:
            title += f", added up over {len(self.ranks):,} ranks"
        headers += ["Waiting", "Came last"] if is_split else []
        return Grid(title, headers, cells).top(self._row_limit)

    def _ranks(self) -> Grid:
        rows = [
            [
                str(rank.rank),
                f"{rank.count:,}",
                format_time(rank.total_ns),
                _UNKNOWN if rank.wait_ns is None else format_time(rank.wait_ns),
                f"{rank.came_last:,}",
                format_time(rank.caused_wait_ns),
            ]
            for rank in sorted(self.ranks, key=lambda rank: -rank.caused_wait_ns)
        ]
        headers = ["Rank", "Calls", "Time", "Waiting", "Times last", "Others waited"]
        return Grid("Who kept the others waiting", headers, rows).top(_LISTED_RANKS)


def _cells(rows: Sequence[CollectiveTotal]) -> list[str]:
    """Of the ranks' rows for one kind and size."""
    first, count = rows[0], sum(row.count for row in rows)
    size = first.size_bytes
    rated = [row for row in rows if row.paired] or rows
    return [
        f"{first.name} of {format_bytes(size)}" if size else first.name,
        str(first.group_size or _UNKNOWN),
        f"{count:,}",
        _UNKNOWN if size is None else format_bytes(count * size),
        format_time(sum(row.total_ns for row in rows)),
        _mean_rate(rated, [row.algorithm_gb_per_s for row in rated]),
        _mean_rate(rated, [row.bus_gb_per_s for row in rated]),
    ]


def _mean_rate(rows: Sequence[CollectiveTotal], rates: Sequence[float | None]) -> str:
    times = [row.transfer_ns or row.total_ns for row in rows]
    if None in rates:
        return _UNKNOWN
    rate = sum((rate or 0) * time for rate, time in zip(rates, times, strict=True)) / sum(times)
    return "<0.001" if 0 < rate < 0.001 else f"{rate:,.{3 if rate < 1 else 2}f}"


def _split_cells(rows: Sequence[CollectiveTotal]) -> list[str]:
    if not any(row.paired for row in rows):
        return [_UNKNOWN, _UNKNOWN]
    caused: Counter[int | None] = Counter()
    for row in rows:
        caused[row.rank] += row.caused_wait_ns
    ((last, most),) = caused.most_common(1)
    waited = format_time(sum(row.wait_ns or 0 for row in rows))
    return [waited, f"rank {last}" if most else _UNKNOWN]
