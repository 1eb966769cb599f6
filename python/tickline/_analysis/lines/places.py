"""Which line of a sampled stack its time is charged to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tickline import _kernels
from tickline._model.columns import Int32s, Int64s
from tickline._model.samples import STATE_NAMES, Frame, Samples


class Place(NamedTuple):
    file: str
    line: int
    function: str
    callee: str | None


def is_launcher(function: str, file: str) -> bool:
    """The script that starts an installed tool is in no library, but is not the user's."""
    return function == "<module>" and not file.endswith((".py", ">"))


def charged_places(samples: Samples, waiting: Int64s) -> tuple[list[Place], Int32s]:
    """As `places_of`, but every row that has a stack has a place.

    `waiting` are the rows in which the main thread waited for others. A library's thread works for
    the line that waits then. Any other row with no line of the user's gets a library's.
    """
    places, place = places_of(samples, in_libraries=False)
    if all(is_launcher(x.function, x.file) for x in places):
        return places_of(samples, in_libraries=True)
    if not len(rows := np.flatnonzero((place < 0) & (samples.stack >= 0))):
        return places, place
    inner, inner_place = places_of(samples.take(rows), in_libraries=True)
    at = np.append(waiting, -1)[samples.start[waiting].searchsorted(samples.end()[rows]) - 1]
    outer = np.where((at >= 0) & (samples.end()[at] > samples.start[rows]), place[at], -1)
    pairs, pair = np.unique((outer + 1).astype(np.int64) << 32 | inner_place, return_inverse=True)
    place[rows] = len(places) + pair
    for own, called in ((x >> 32, inner[x & 0xFFFFFFFF]) for x in pairs.tolist()):
        callee = called.callee or called.function
        places.append(places[own - 1]._replace(callee=callee) if own else called)
    return places, place


def places_of(samples: Samples, *, in_libraries: bool) -> tuple[list[Place], Int32s]:
    """The distinct places, and each row's, or -1 if its stack has no line of the user's.

    A place is the user's innermost line or, with `in_libraries`, the innermost line of all.
    """
    frames = samples.frames
    is_eligible = np.array([in_libraries or x.is_users for x in frames], bool)[samples.frame]
    owner = _kernels.nearest_member(samples.parent, is_eligible)
    is_called = ~is_eligible & np.append(is_eligible, False)[samples.parent]
    inner = _kernels.nearest_member(samples.parent, is_called | is_eligible)

    places: dict[Place, int] = {}
    of_stack = np.full(len(owner) + 1, -1, np.int32)
    for stack in np.unique(samples.stack).tolist():
        if stack < 0 or owner[stack] < 0:
            continue
        frame = frames[samples.frame[owner[stack]]]
        callee = frame.called
        if not callee and inner[stack] != owner[stack]:
            called = _called(samples, stack, int(inner[stack]))
            callee = called.called if called.is_import else called.function
        place = Place(frame.file, frame.line, frame.function, callee or None)
        of_stack[stack] = places.setdefault(place, len(places))
    return list(places), of_stack[samples.stack]


def _called(samples: Samples, stack: int, outermost: int) -> Frame:
    """The frame at `outermost` or, for `from package import name`, the import that it leads to."""
    called: Frame = samples.frames[samples.frame[outermost]]
    if called.function == "_handle_fromlist":
        while stack != outermost:
            frame, stack = samples.frames[samples.frame[stack]], samples.parent[stack]
            called = frame if frame.is_import else called
    return called


def times_by_state(samples: Samples, times: Int64s, place: Int32s, place_count: int) -> Int64s:
    """Add up a time for each row, into a table of places by states."""
    states = len(STATE_NAMES)
    cell = np.where(place < 0, place, place * states + samples.state)
    return _kernels.sum_by(cell, times, place_count * states).reshape(-1, states)
