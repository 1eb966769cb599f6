"""Pairs the names of two traces, and orders them by how much they changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from tickline._analysis.diff.names import moved
from tickline._analysis.diff.totals import TraceTotals
from tickline._analysis.result import Record
from tickline._model.columns import Int64s
from tickline._model.lacks import lacks_of

if TYPE_CHECKING:
    from numpy.typing import NDArray

_ORDER = ("self_ns", "total_ns", "count")
BYTE_KEYS = ("copied_bytes", "allocated_bytes")


@dataclass(frozen=True)
class Pair:
    """One name on both sides. A side that lacks it has None.

    `is_partial` says that some side lacks some of its calls, so its change is not known.
    """

    name: str
    baseline: Record | None
    candidate: Record | None
    is_partial: bool = False

    @property
    def status(self) -> str:
        if self.baseline is None:
            return "new"
        return "gone" if self.candidate is None else ""

    def values(self, key: str) -> tuple[int, int]:
        return (self.baseline or {}).get(key, 0), (self.candidate or {}).get(key, 0)

    def change(self, key: str) -> int:
        before, after = self.values(key)
        return after - before


class Matching:
    """Each name that either side has is a place in these columns."""

    def __init__(self, before: TraceTotals, after: TraceTotals) -> None:
        self._sides = old, new = before.names, after.names
        renamed = moved(before.functions, after.functions)
        row_of = dict(zip(map(renamed.get, old.ids, old.ids), range(len(old)), strict=True))
        # The baseline's names come first, and then those that only the candidate has.
        place_of = dict(zip(row_of, range(len(row_of)), strict=True))
        places = np.fromiter(map(place_of.get, new.ids, repeat(-1)), np.int64, len(new))
        added = np.flatnonzero(places < 0)
        places[added] = len(row_of) + np.arange(len(added))
        self._keys = [*row_of, *(new.ids[row] for row in added.tolist())]
        self._rows = np.full((2, len(self._keys)), -1)  # each place's row on each side, or -1
        self._rows[0, : len(row_of)] = np.fromiter(row_of.values(), np.int64, len(row_of))
        self._rows[1, places] = np.arange(len(new))
        self._partial = {renamed.get(key, key) for key in (*before.partial, *after.partial)}
        # An operator that one side lacks may have run there while operators were off.
        if lacks_of([*before.notes, *after.notes]).operators:
            self._partial |= {*before.operators, *after.operators}

    def statuses(self) -> Counter[str]:
        new, gone = (self._rows < 0).sum(axis=1).tolist()
        return Counter({"": len(self._keys) - new - gone, "new": new, "gone": gone})

    def by_time(self, count: int = -1) -> Int64s:
        """The `count` places whose time changed most, or all if it is negative."""
        places = np.arange(len(self._keys))
        if 0 < count < len(places):
            change = self._change(_ORDER[0], places)
            places = places[change >= np.partition(change, -count)[-count]]
        return self._in_time_order(places)[: count if count >= 0 else None]

    def by_bytes(self) -> Int64s:
        """The places whose bytes changed, the largest change first."""
        places = np.arange(len(self._keys))
        copied, allocated = (self._change(key, places) for key in BYTE_KEYS)
        places = self._in_time_order(places[(copied | allocated) > 0])
        # The sum may need 65 bits, so its carry is a key of its own.
        low = copied[places] + allocated[places]
        return places[np.lexsort((~low, low >= copied[places]))]

    def pairs(self, places: Int64s) -> list[Pair]:
        records = [
            side.records(rows[places]) for side, rows in zip(self._sides, self._rows, strict=True)
        ]
        partial = (self._keys[place] in self._partial for place in places.tolist())
        return list(map(Pair, self._names(places), *records, partial))

    def _names(self, places: Int64s) -> Sequence[str]:
        old, new = (side.shown for side in self._sides)
        rows = zip(*self._rows[:, places].tolist(), strict=True)
        return [new[after] if after >= 0 else old[before] for before, after in rows]

    def _in_time_order(self, places: Int64s) -> Int64s:
        names = self._names(places)
        places = places[sorted(range(len(names)), key=names.__getitem__)]
        return places[np.lexsort([~self._change(key, places) for key in reversed(_ORDER)])]

    def _change(self, key: str, places: Int64s) -> NDArray[np.uint64]:
        """The size of each change. It is unsigned, so that it is exact for any two values."""
        before, after = (
            np.append(side.sums[key], 0)[rows[places]]
            for side, rows in zip(self._sides, self._rows, strict=True)
        )
        size: Int64s = np.maximum(before, after) - np.minimum(before, after)
        return size.view(np.uint64)
