"""Bulk routines over arrays, from csrc/kernels. All of them release the GIL."""

from enum import Enum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Int64s: TypeAlias = NDArray[np.int64]
_Int32s: TypeAlias = NDArray[np.int32]
_Mask: TypeAlias = NDArray[np.bool_]

# start, duration, label, track, and the rows and values of each sparse column
EventColumns: TypeAlias = tuple[
    _Int64s, _Int64s, _Int32s, _Int32s, dict[int, tuple[_Int64s, NDArray[Any]]]
]

def timeline_order(start: _Int64s, duration: _Int64s, track: _Int32s) -> _Int64s | None: ...
def nest(
    start: _Int64s, duration: _Int64s, track: _Int32s, outside: _Mask
) -> tuple[_Int32s, _Int64s]: ...
def innermost_at(
    start: _Int64s, duration: _Int64s, track: _Int32s, outside: _Mask, on: _Int32s, at: _Int64s
) -> _Int32s: ...
def charge(
    start: _Int64s,
    duration: _Int64s,
    track: _Int32s,
    outside: _Mask,
    on: _Int32s,
    since: _Int64s,
    until: _Int64s,
) -> _Int64s: ...
def nesting_levels(start: _Int64s, duration: _Int64s, track: _Int32s) -> _Int32s: ...
def only_children(parent: _Int32s, name: _Int32s) -> tuple[_Int64s, _Int64s]: ...
def sum_up(parent: _Int32s, own: _Int64s) -> _Int64s: ...
def sum_by(group: _Int32s, values: _Int64s, groups: int) -> _Int64s: ...
def earliest_by(group: _Int32s, start: _Int64s, groups: int) -> _Int64s: ...
def demangle(name: str) -> str: ...

class Format(Enum):
    LITERAL = 0
    INTEGER = 1
    MICROSECONDS = 2
    REAL = 3
    LOOKUP = 4
    OPEN_OBJECT = 5
    CLOSE_OBJECT = 6

class Template:
    def __init__(self, rows: int) -> None: ...
    def add(
        self,
        format: Format,
        prefix: str,
        values: NDArray[Any] | None = None,
        rows: _Int64s | None = None,
        blob: NDArray[np.uint8] | None = None,
        offsets: _Int64s | None = None,
    ) -> None: ...
    def render(self, first: int, last: int) -> memoryview: ...
