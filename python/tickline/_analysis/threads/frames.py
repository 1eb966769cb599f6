"""Selects samples by the frames of their stacks."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tickline import _kernels
from tickline._model.columns import Int32s, Mask
from tickline._model.samples import Frame, Samples

Wanted = Callable[[Frame], object]


def innermost_is(samples: Samples, wanted: Wanted) -> Mask:
    is_wanted: Mask = np.append(_of_stacks(samples, wanted), False)[samples.stack]
    return is_wanted


def nearest_frame(samples: Samples, wanted: Wanted) -> Int32s:
    """For each row, the index of the innermost wanted frame of its stack, or -1."""
    stack = _kernels.nearest_member(samples.parent, _of_stacks(samples, wanted))
    frame = np.append(samples.frame, np.int32(-1))[stack]
    found: Int32s = np.append(frame, np.int32(-1))[samples.stack]
    return found


def any_frame_is(samples: Samples, wanted: Wanted) -> Mask:
    return nearest_frame(samples, wanted) >= 0


def inside_users_line(samples: Samples, wanted: Wanted) -> Mask:
    """The rows that have a wanted frame inside the user's innermost line, or with no such line."""
    nearest = nearest_frame(samples, lambda frame: frame.is_users or wanted(frame))
    is_inside: Mask = np.array([*(not frame.is_users for frame in samples.frames), False])[nearest]
    return is_inside


def package_of(frame: Frame) -> str:
    return frame.file.partition("/")[0].removesuffix(".py")


def _of_stacks(samples: Samples, wanted: Wanted) -> Mask:
    of_frame = np.array([bool(wanted(frame)) for frame in samples.frames], bool)
    is_wanted: Mask = of_frame[samples.frame]
    return is_wanted
