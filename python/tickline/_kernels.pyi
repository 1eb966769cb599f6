"""Bulk routines over arrays, which release the GIL. The headers in csrc/kernels document them."""

from enum import Enum, IntEnum
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

_Int64s: TypeAlias = NDArray[np.int64]
_Int32s: TypeAlias = NDArray[np.int32]
_Mask: TypeAlias = NDArray[np.bool_]

# The start, duration, label and track columns, then the rows and values of each sparse column.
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
def order_boundaries(
    start: _Int64s, duration: _Int64s, track: _Int32s, outside: _Mask, on: _Int32s, at: _Int64s
) -> tuple[_Int32s, _Int32s]: ...
def replay(
    recorded: _Int64s,
    source: _Int32s,
    target: _Int32s,
    cost: _Int64s,
    is_binding: _Mask,
    job_edge: _Int32s,
    job_end: _Int32s,
    job_pool: _Int32s,
    workers: _Int32s,
    profile: _Int32s,
    resource: _Int32s,
    amount: NDArray[np.float64],
    capacity: NDArray[np.float64],
) -> tuple[_Int64s, _Int32s, _Int32s, _Int32s]: ...
def walk_back(cause: _Int32s, last: int) -> _Int32s: ...
def last_at_most(
    group: _Int64s, key: _Int64s, query_group: _Int64s, query_key: _Int64s
) -> _Int64s: ...
def nesting_levels(start: _Int64s, duration: _Int64s, track: _Int32s) -> _Int32s: ...
def nearest_member(parent: _Int32s, is_member: NDArray[np.bool_]) -> _Int32s: ...
def only_children(parent: _Int32s, name: _Int32s) -> tuple[_Int64s, _Int64s]: ...
def sum_up(parent: _Int32s, own: _Int64s) -> _Int64s: ...
def sum_by(group: _Int32s, values: _Int64s | NDArray[np.int8], groups: int) -> _Int64s: ...
def earliest_by(group: _Int32s, start: _Int64s, groups: int) -> _Int64s: ...
def pack_boxes(
    start: _Int64s,
    duration: _Int64s,
    track: _Int32s,
    outside: _Mask,
    label: _Int32s,
    stride: _Int64s,
    grain: int,
    most_depth: int,
    most_boxes: int,
) -> tuple[_Int64s, _Int64s] | None: ...
def number_paths(parent: _Int32s, name: _Int32s) -> tuple[_Int32s, _Int32s]: ...
def parse_integers(text: bytes, count: int) -> _Int64s | None: ...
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

class EventType(Enum):
    SLICE = 1
    INSTANT = 3
    COUNTER = 4

class Field(Enum):
    INTEGER = 0
    REAL = 1
    FLAG = 2
    MEMBERS = 3
    COUNTER_VALUE = 4
    ARROW_START = 5
    ARROW_END = 6

_Texts: TypeAlias = tuple[NDArray[np.uint8], _Int64s]

class TrackEvents:
    def __init__(
        self,
        type: EventType,
        start: _Int64s,
        duration: _Int64s,
        label: _Int32s,
        track: _Int32s,
        names: _Texts,
        categories: _Texts,
        first_sequence: int,
    ) -> None: ...
    def add(
        self, field: Field, key: str, rows: _Int64s, values: _Int64s, texts: _Texts
    ) -> None: ...
    def next_chunk(self) -> memoryview: ...
    def next_sequence(self) -> int: ...

MAX_JSON_DEPTH: int
LATEST_TIME: int

class Shape(IntEnum):
    SLICE = 0
    INSTANT = 1
    COUNTER = 2
    FLOW = 3
    OTHER = 4

class Table(IntEnum):
    SPANS = 0
    OVERLAYS = 1
    MARKS = 2
    NONE = 3

class Arg(IntEnum):
    CORRELATION = 0
    EXTERNAL_ID = 1
    SEQUENCE = 2
    DEVICE = 3
    STREAM = 4
    BYTES = 5
    SIZE = 6
    DIRECTION = 7
    BANDWIDTH = 8
    QUEUE = 9
    VALUE = 10
    ALLOCATED = 11
    DEVICE_ID = 13
    CLIPPED = 14
    ASYNC = 15
    ADDRESS = 16
    TOTAL_ALLOCATED = 17
    EVENT_INDEX = 18
    LINK = 19
    COPY_DETAILS = 20
    RESUMED = 21

class Rule:
    def __init__(
        self,
        shape: Shape,
        category: str | None,
        name: str | None,
        kind: int,
        table: Table,
        args: int,
    ) -> None: ...
    @property
    def kind(self) -> int: ...

# The cause, the byte offset, and what was expected there.
ScanError: TypeAlias = tuple[Literal["syntax", "too_deep", "too_long", "execution_trace"], int, str]

class ScannedTables(TypedDict):
    """The members of `Tables` in csrc/kernels/chrome_tables.h. `namings` is `metadata_events`."""

    events: list[EventColumns]
    texts: tuple[NDArray[np.uint8], _Int64s]
    args: tuple[NDArray[np.uint8], _Int64s]
    namings: tuple[NDArray[np.uint8], _Int64s]
    labels: NDArray[np.uint8]
    tracks: NDArray[np.uint8]
    label_rules: _Int32s

class Scanner:
    metadata: str
    is_bare_array: bool
    has_events: bool
    has_started: bool
    with_phase: int
    is_complete: bool
    ends_within_value: bool
    ends_with_empty_entry: bool
    def __init__(self, rules: list[Rule], keep_args: bool, longest_value: int) -> None: ...
    def feed(self, piece: bytes) -> ScanError | None: ...
    def finish(self) -> ScanError | None: ...
    def counts(self) -> dict[str, int]: ...
    def take_tables(self) -> ScannedTables: ...
