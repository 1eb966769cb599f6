"""Two traces, compared by name."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from tickline._analysis.diff_names import moved
from tickline._analysis.diff_totals import Totals, totals_of
from tickline._analysis.result import Record, Result
from tickline._model.notes import Note
from tickline._model.trace import Trace
from tickline._text.grid import Grid, Prose
from tickline._text.units import format_bytes, format_time

_QUEUE_KEYS = ("tasks", "max_depth", "busy_ns", "idle_ns", "starved_ns")
_BYTES = {"copied_bytes": "Copied", "allocated_bytes": "Allocated"}


@dataclass(frozen=True)
class Pair:
    """One name on both sides. A side that lacks it has None."""

    name: str
    baseline: Record | None
    candidate: Record | None

    @property
    def status(self) -> str:
        return "new" if self.baseline is None else "gone" if self.candidate is None else ""

    def values(self, key: str) -> tuple[int, int]:
        return (self.baseline or {}).get(key, 0), (self.candidate or {}).get(key, 0)

    def change(self, key: str) -> int:
        before, after = self.values(key)
        return after - before


@dataclass(frozen=True, repr=False)
class Diff(Result):
    rows: Sequence[Pair]
    queues: Sequence[Pair]
    whole: Pair
    notes: Sequence[Note]
    row_limit: int = 30
    _main_table = "rows"

    def _tables(self) -> dict[str, list[Record]]:
        tables = {"rows": self.rows, "queues": self.queues, "totals": [self.whole]}
        return {key: [asdict(pair) for pair in pairs] for key, pairs in tables.items()}

    def _blocks(self) -> Sequence[Grid | Prose | str]:
        grids = [self._time_grid(), self._bytes_grid(), self._queue_grid()]
        shown = [grid if self.row_limit < 0 else grid.top(self.row_limit) for grid in grids]
        return [Prose(list(self._headlines())), *(grid for grid in shown if grid.rows)]

    def _headlines(self) -> Iterator[str]:
        for key, title in {"extent_ns": "First to last event", **_BYTES}.items():
            spell: Callable[[int], str] = format_bytes if key in _BYTES else format_time
            before, after = self.whole.values(key)
            if before or after:
                yield f"{title}: {spell(before)} -> {spell(after)} ({percent(before, after)})"
        statuses = [pair.status for pair in self.rows]
        yield (
            f"Names: {statuses.count(''):,} in both, {statuses.count('new'):,} new, "
            f"{statuses.count('gone'):,} gone"
        )

    def _time_grid(self) -> Grid:
        headers = ["Name", "Calls", "Self before", "Self after", "Self change", "%"]
        rows = [
            [
                pair.name,
                _from_to(pair, "count", "{:,}".format),
                *map(format_time, pair.values("self_ns")),
                signed_time(pair.change("self_ns")),
                pair.status or percent(*pair.values("self_ns")),
                signed_time(pair.change("total_ns")),
                pair.status or percent(*pair.values("total_ns")),
            ]
            for pair in self.rows
        ]
        return Grid("Time, largest change first", [*headers, "Total change", "%"], rows)

    def _bytes_grid(self) -> Grid:
        changed = [pair for pair in self.rows if any(map(pair.change, _BYTES))]
        changed.sort(key=lambda pair: -sum(abs(pair.change(key)) for key in _BYTES))
        rows = [[p.name, *(_from_to(p, key, "{:,}".format) for key in _BYTES)] for p in changed]
        return Grid("Bytes that changed", ["Name", *_BYTES.values()], rows)

    def _queue_grid(self) -> Grid:
        rows = [
            [
                pair.name,
                *(_from_to(pair, key, "{:,}".format) for key in ("tasks", "max_depth")),
                *map(format_time, pair.values("idle_ns")),
                signed_time(pair.change("idle_ns")),
                pair.status or percent(*pair.values("idle_ns")),
            ]
            for pair in self.queues
        ]
        headers = ["Queue", "Tasks", "Peak depth", "Idle before", "Idle after", "Change", "%"]
        return Grid("Queues", headers, rows)


def diff(baseline: Trace, candidate: Trace) -> Diff:
    before, after = totals_of(baseline), totals_of(candidate)
    renamed = moved(before.names, after.names)
    rows = _pairs(
        {renamed.get(key, key): asdict(row) for key, row in before.names.items()},
        {key: asdict(row) for key, row in after.names.items()},
        ("self_ns", "total_ns", "count"),
    )
    whole = (_pick(side, "extent_ns", *_BYTES) for side in (before, after))
    return Diff(
        rows,
        _pairs(_queues(before), _queues(after), ("idle_ns",)),
        Pair("total", *whole),
        [
            *of_side("baseline", before.notes),
            *of_side("candidate", after.notes),
            *_unlike(before, after),
        ],
    )


def of_side(side: str, notes: Sequence[Note]) -> list[Note]:
    return [replace(note, message=f"{side}: {note.message}") for note in notes]


def percent(before: float, after: float) -> str:
    if not before:
        return "from 0" if after else "+0.0%"
    return f"{after / before - 1:+.1%}"


def signed_time(nanoseconds: float) -> str:
    return "-+"[nanoseconds >= 0] + format_time(abs(nanoseconds))


def _pairs(
    before: Mapping[str, Record], after: Mapping[str, Record], order: Sequence[str]
) -> list[Pair]:
    pairs = [
        Pair(row["name"], before.get(key), after.get(key))
        for key, row in {**before, **after}.items()
    ]
    return sorted(pairs, key=lambda p: ([-abs(p.change(key)) for key in order], p.name))


def _queues(totals: Totals) -> dict[str, Record]:
    return {queue.name: _pick(queue, "name", *_QUEUE_KEYS) for queue in totals.queues}


def _pick(source: Any, *keys: str) -> Record:
    return {key: getattr(source, key) for key in keys}


def _from_to(pair: Pair, key: str, spell: Callable[[int], str]) -> str:
    before, after = pair.values(key)
    return spell(after) if before == after else f"{spell(before)} -> {spell(after)}"


def _unlike(before: Totals, after: Totals) -> Iterator[Note]:
    if before.has_calls != after.has_calls:
        yield Note("calls_on_one_side", 1, "only one side traced Python calls, which slows it")
    if before.has_allocations != after.has_allocations:
        yield Note("allocations_on_one_side", 1, "only one side recorded allocations")
