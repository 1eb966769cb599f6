"""Which line of a sampled stack its time is charged to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tickline import _kernels
from tickline._model.columns import Int32s
from tickline._model.samples import Frame, Samples


class Place(NamedTuple):
    file: str
    line: int
    function: str
    callee: str | None


def places_of(samples: Samples, *, in_libraries: bool) -> tuple[list[Place], Int32s]:
    """The distinct places, and each row's, or -1 if its stack has no line of the user's.

    A place is the user's innermost line or, with `in_libraries`, the innermost line of all.
    """
    frames = samples.frames
    is_eligible = np.array([in_libraries or frame.is_users for frame in frames], bool)[
        samples.frame
    ]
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
