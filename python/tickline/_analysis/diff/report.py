"""Two traces, compared by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tickline._analysis.diff.matching import BYTE_KEYS, Matching, Pair
from tickline._analysis.diff.totals import Totals, totals_of
from tickline._analysis.result import Record, Result
from tickline._model.notes import Note, make_note
from tickline._model.trace import Trace
from tickline._text.cells import marked_partial
from tickline._text.grid import Grid, Prose, laid_out, note_lines
from tickline._text.units import format_bytes, format_time

_QUEUE_KEYS = ("tasks", "max_depth", "busy_ns", "idle_ns", "starved_ns")
_BYTES = dict(zip(BYTE_KEYS, ("Copied", "Allocated"), strict=True))
_UNKNOWN = "?"


class _Shown(NamedTuple):
    """What the text says of the names. The lists need to go no further than the row limit."""

    statuses: Counter[str]
    by_time: Sequence[Pair]
    by_bytes: Sequence[Pair]
    bytes_changed: int  # how many names would be in `by_bytes`


@dataclass(frozen=True, repr=False)
class Diff(Result):
    rows: Sequence[Pair]
    queues: Sequence[Pair]
    whole: Pair
    notes: Sequence[Note]
    row_limit: int = 30
    _has_partial_rows: bool = False
    _main_table = "rows"

    def _tables(self) -> dict[str, list[Record]]:
        tables = {"rows": self.rows, "queues": self.queues, "totals": [self.whole]}
        records = {key: list(map(_record, pairs)) for key, pairs in tables.items()}
        if self._has_partial_rows:
            for record, pair in zip(records["rows"], self.rows, strict=True):
                record["partial"] = pair.is_partial
        return records

    def _blocks(self) -> Sequence[Grid | Prose | str]:
        changed = [pair for pair in self.rows if any(map(pair.change, BYTE_KEYS))]
        changed.sort(key=lambda pair: -sum(abs(pair.change(key)) for key in BYTE_KEYS))
        statuses = Counter(pair.status for pair in self.rows)
        return self._blocks_of(_Shown(statuses, self.rows, changed, len(changed)))

    def _blocks_of(self, shown: _Shown) -> list[Grid | Prose | str]:
        limit = self.row_limit
        first = slice(limit if limit >= 0 else None)
        grids = [
            _time_grid(shown.by_time[first]).top(limit, shown.statuses.total()),
            _bytes_grid(shown.by_bytes[first]).top(limit, shown.bytes_changed),
            self._queue_grid().top(limit),
        ]
        return [Prose(list(self._headlines(shown.statuses))), *(x for x in grids if x.rows)]

    def _headlines(self, statuses: Counter[str]) -> Iterator[str]:
        for key, title in {"extent_ns": "First to last event", **_BYTES}.items():
            spell: Callable[[int], str] = format_bytes if key in _BYTES else format_time
            before, after = self.whole.values(key)
            if before or after:
                yield f"{title}: {spell(before)} -> {spell(after)} ({percent(before, after)})"
        yield f"Names: {statuses['']:,} in both, {statuses['new']:,} new, {statuses['gone']:,} gone"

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
    matching, rest = _compare(baseline, candidate)
    return replace(rest, rows=matching.pairs(matching.by_time()))


def diff_text(baseline: Trace, candidate: Trace, row_limit: int, width: int | None) -> str:
    """The text of `diff`, for which only the rows that are shown are made."""
    matching, rest = _compare(baseline, candidate)
    changed = matching.by_bytes()
    shown = _Shown(
        matching.statuses(),
        matching.pairs(matching.by_time(row_limit)),
        matching.pairs(changed[: row_limit if row_limit >= 0 else None]),
        len(changed),
    )
    blocks = replace(rest, row_limit=row_limit)._blocks_of(shown)
    return laid_out([*blocks, Prose(note_lines(rest.notes))], width)


def _compare(baseline: Trace, candidate: Trace) -> tuple[Matching, Diff]:
    """The names, and a result that has everything but them."""
    before, after = totals_of(baseline), totals_of(candidate)
    old, new = (_pick(side, "extent_ns", *_BYTES) for side in (before, after))
    return Matching(before, after), Diff(
        [],
        _queue_pairs(_queues(before), _queues(after)),
        Pair("total", old, new),
        [
            *of_side("baseline", before.notes),
            *of_side("candidate", after.notes),
            *_unlike(before, after),
        ],
        _has_partial_rows=before.has_partial_rows or after.has_partial_rows,
    )


def of_side(side: str, notes: Sequence[Note]) -> list[Note]:
    return [replace(note, message=f"{side}: {note.message}") for note in notes]


def percent(before: float, after: float) -> str:
    if not before:
        return "from 0" if after else "+0.0%"
    return f"{after / before - 1:+.1%}"


def signed_time(nanoseconds: float) -> str:
    return ("+" if nanoseconds >= 0 else "-") + format_time(abs(nanoseconds))


def _record(pair: Pair) -> Record:
    before, after = pair.baseline, pair.candidate
    return {
        "name": pair.name,
        "baseline": before and before.copy(),
        "candidate": after and after.copy(),
    }


def _time_grid(pairs: Sequence[Pair]) -> Grid:
    def change(pair: Pair, key: str) -> list[str]:
        if pair.is_partial:
            return [_UNKNOWN, _UNKNOWN]
        return [signed_time(pair.change(key)), pair.status or percent(*pair.values(key))]

    headers = ["Name", "Calls", "Self before", "Self after", "Self change", "%"]
    rows = [
        [
            _shown_name(pair),
            _UNKNOWN if pair.is_partial else _from_to(pair, "count", "{:,}".format),
            *map(format_time, pair.values("self_ns")),
            *change(pair, "self_ns"),
            *change(pair, "total_ns"),
        ]
        for pair in pairs
    ]
    return Grid("Time, largest change first", [*headers, "Total change", "%"], rows)


def _bytes_grid(pairs: Sequence[Pair]) -> Grid:
    rows = [[_shown_name(p), *(_from_to(p, key, "{:,}".format) for key in _BYTES)] for p in pairs]
    return Grid("Bytes that changed", ["Name", *_BYTES.values()], rows)


def _shown_name(pair: Pair) -> str:
    return marked_partial(pair.name) if pair.is_partial else pair.name


def _queue_pairs(before: Mapping[str, Record], after: Mapping[str, Record]) -> list[Pair]:
    pairs = [Pair(name, before.get(name), after.get(name)) for name in {**before, **after}]
    return sorted(pairs, key=lambda pair: (-abs(pair.change("idle_ns")), pair.name))


def _queues(totals: Totals) -> dict[str, Record]:
    return {queue.name: _pick(queue, "name", *_QUEUE_KEYS) for queue in totals.queues}


def _pick(source: Any, *keys: str) -> Record:
    return {key: getattr(source, key) for key in keys}


def _from_to(pair: Pair, key: str, spell: Callable[[int], str]) -> str:
    before, after = pair.values(key)
    return spell(after) if before == after else f"{spell(before)} -> {spell(after)}"


def _unlike(before: Totals, after: Totals) -> Iterator[Note]:
    if before.has_calls != after.has_calls:
        yield make_note("calls_on_one_side")
    if before.has_allocations != after.has_allocations:
        yield make_note("allocations_on_one_side")
