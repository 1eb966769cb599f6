"""Where the program's threads are at this moment."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import NamedTuple

from tickline import _recorder
from tickline._model.paths import PACKAGE_FOLDER
from tickline._record.import_hooks import imported


class RunningThread(NamedTuple):
    tid: int
    name: str
    frames: list[tuple[CodeType, int]]  # with their current lines, from the outermost


def running_threads() -> Iterator[RunningThread]:
    """The threads that `threading` knows of. tickline's own frames are left out."""
    threading = imported("threading")
    known = dict(threading._active) if threading else {}
    for ident, innermost in sys._current_frames().items():
        state = _recorder.attributes_of(known.get(ident))
        if type(tid := state.get("_native_id")) is int and (frames := _frames_of(innermost)):
            yield RunningThread(tid, str(state.get("_name", "")), frames)


def _frames_of(frame: FrameType | None) -> list[tuple[CodeType, int]]:
    frames, ours = [], os.path.join(PACKAGE_FOLDER, "")
    while frame:
        if not frame.f_code.co_filename.startswith(ours):
            frames.append((frame.f_code, frame.f_lineno or 0))
        frame = frame.f_back
    return frames[::-1]
