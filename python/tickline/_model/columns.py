"""The arrays that a trace is made of."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tickline import _kernels
from tickline._model.kinds import Extra

if TYPE_CHECKING:
    from numpy.typing import NDArray

Int64s = np.ndarray[Any, np.dtype[np.int64]]
Int32s = np.ndarray[Any, np.dtype[np.int32]]
Mask = np.ndarray[Any, np.dtype[np.bool_]]

NO_ROWS: Int64s = np.empty(0, np.int64)

# Up to about this many, decoding texts one by one is quicker than setting up to do all at once.
_FEW_TEXTS = 200


class Sparse(NamedTuple):
    """A column that only some events have. `rows` ascends."""

    rows: Int64s
    values: NDArray[Any]

    def at(self, rows: NDArray[Any], missing: int = -1) -> NDArray[Any]:
        """The value of each of `rows`, or `missing`."""
        if not len(self.rows):
            return np.full(len(rows), missing, self.values.dtype)
        if len(rows) == len(self.rows) and np.array_equal(rows, self.rows):
            return self.values.copy()
        position = np.minimum(self.rows.searchsorted(rows), len(self.rows) - 1)
        return np.where(self.rows[position] == rows, self.values[position], missing)

    def dense(self, length: int, missing: int = 0) -> NDArray[Any]:
        column = np.full(length, missing, self.values.dtype)
        column[self.rows] = self.values
        return column

    def where(self, keep: Mask) -> Sparse:
        return Sparse(self.rows[keep], self.values[keep])


ABSENT = Sparse(NO_ROWS, NO_ROWS)


# These classes are not frozen, because defining a frozen dataclass adds a millisecond to the time
# of the first table.
@dataclass(eq=False, repr=False)
class Texts:
    """Many UTF-8 strings in one buffer; string `i` is `blob[offsets[i]:offsets[i + 1]]`."""

    blob: NDArray[np.uint8]
    offsets: Int64s

    @classmethod
    def of(cls, strings: Iterable[str]) -> Texts:
        encoded = [string.encode() for string in strings]
        offsets = np.zeros(len(encoded) + 1, np.int64)
        np.cumsum([len(string) for string in encoded], out=offsets[1:])
        return cls(np.frombuffer(b"".join(encoded), np.uint8), offsets)

    @classmethod
    def concatenate(cls, parts: Sequence[Texts]) -> Texts:
        firsts = np.cumsum([0, *(len(part.blob) for part in parts)])
        ends = [part.offsets[1:] + first for part, first in zip(parts, firsts, strict=False)]
        return cls(np.concatenate([part.blob for part in parts]), np.concatenate([[0], *ends]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def tolist(self) -> list[str]:
        if len(self) > _FEW_TEXTS and self.blob.all():
            # No text has a NUL, so one call can split them all at NULs.
            first, last = self.offsets[[0, -1]]
            parted = np.insert(self.blob[first:last], self.offsets[1:-1] - first, 0)
            return parted.tobytes().decode().split("\0")
        data = self.blob.tobytes()
        return [data[first:last].decode() for first, last in pairwise(self.offsets.tolist())]

    def __getitem__(self, index: int) -> str:
        return self.blob[self.offsets[index] : self.offsets[index + 1]].tobytes().decode()


@dataclass(eq=False, repr=False)
class Events:
    """A table of events. Times are nanoseconds, and a mark has a duration of 0."""

    start: Int64s
    duration: Int64s
    label: Int32s
    track: Int32s
    extras: Mapping[Extra, Sparse] = field(default_factory=dict)

    @classmethod
    def empty(cls) -> Events:
        return cls(NO_ROWS, NO_ROWS, np.empty(0, np.int32), np.empty(0, np.int32))

    @classmethod
    def from_kernel(cls, table: _kernels.EventColumns) -> Events:
        *columns, extras = table
        sparse = {Extra(key): Sparse(*column) for key, column in extras.items()}
        return cls(*columns, extras=sparse)  # type: ignore[misc, arg-type]

    @classmethod
    def concatenate(cls, tables: Sequence[Events]) -> Events:
        """Join tables that number their labels, tracks and arguments in the same way."""
        firsts = np.cumsum([0, *map(len, tables)])
        extras = {}
        for key in {key for table in tables for key in table.extras}:
            parts = [(t.extras[key], at) for t, at in zip(tables, firsts) if key in t.extras]  # noqa: B905
            extras[key] = Sparse(
                np.concatenate([part.rows + at for part, at in parts]),
                np.concatenate([part.values for part, _ in parts]),
            )
        return cls(
            np.concatenate([table.start for table in tables]),
            np.concatenate([table.duration for table in tables]),
            np.concatenate([table.label for table in tables]),
            np.concatenate([table.track for table in tables]),
            extras,
        )

    def __len__(self) -> int:
        return len(self.start)

    def extra(self, key: Extra) -> Sparse:
        return self.extras.get(key, ABSENT)

    def end(self, rows: NDArray[Any] | slice = slice(None)) -> Int64s:
        return self.start[rows] + self.duration[rows]

    def take(self, rows: NDArray[Any]) -> Events:
        """A table of these rows, in this order. No row may be repeated."""
        extras = {}
        if self.extras:
            new_row = np.full(len(self), -1, np.int64)
            new_row[rows] = np.arange(len(rows))
            for key, column in self.extras.items():
                kept = Sparse(new_row[column.rows], column.values)
                kept = kept.where(kept.rows >= 0)
                order = np.argsort(kept.rows, kind="stable")
                extras[key] = Sparse(kept.rows[order], kept.values[order])
        columns = self.start, self.duration, self.label, self.track
        start, duration, label, track = (column[rows] for column in columns)
        return Events(start, duration, label, track, extras)

    def where(self, keep: Mask) -> Events:
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def with_extra(self, key: Extra, column: Sparse) -> Events:
        """A copy with this sparse column replaced, or removed if the new one is empty."""
        others = {other: values for other, values in self.extras.items() if other != key}
        return replace(self, extras=others | {key: column} if len(column.rows) else others)

    def in_timeline_order(self) -> Events:
        """Sorted by track, then by start, then longest first, so that parents precede children."""
        order = _kernels.timeline_order(self.start, self.duration, self.track)
        return self if order is None else self.take(order)
