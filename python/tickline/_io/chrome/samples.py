"""The samples in tickline's own export, which are columns in top-level members."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tickline._kernels import LATEST_TIME
from tickline._model.errors import ReadError
from tickline._model.samples import ROW_COLUMNS, STATE_NAMES, Frame, Samples

SAMPLES_PREFIX = "tickline.samples."
# A member of this many rows is about 10 MB, which is far below the longest value that can be read.
_ROWS_PER_MEMBER = 1 << 18
_FRAME_TYPES = (str, str, int, str, bool, bool)


def sample_members(
    samples: Samples, threads: Sequence[tuple[int, int]], shift_ns: int
) -> Iterator[tuple[str, Any]]:
    """`threads` has each track's pid and tid in the file."""
    for number, first in enumerate(range(0, len(samples), _ROWS_PER_MEMBER)):
        part = samples.take(np.arange(first, min(first + _ROWS_PER_MEMBER, len(samples))))
        yield f"{SAMPLES_PREFIX}{number}", _stored(part, threads, shift_ns)


def samples_in(
    members: Iterable[Any], track_of: Callable[[int, int], int], shift_ns: int
) -> Samples:
    """`track_of` gives the track of a pid and a tid."""
    return Samples.concatenate([_loaded(x, track_of, shift_ns) for x in members]).in_order()


def _stored(samples: Samples, threads: Sequence[tuple[int, int]], shift_ns: int) -> dict[str, Any]:
    """Only the stacks in use are kept."""
    is_used = np.zeros(len(samples.parent) + 1, bool)
    level = np.unique(samples.stack)
    while len(level := level[~is_used[level] & (level >= 0)]):
        is_used[level] = True
        level = np.unique(samples.parent[level])
    new_stack = np.where(is_used, np.cumsum(is_used) - 1, -1)
    frames, frame = np.unique(samples.frame[is_used[:-1]], return_inverse=True)
    tracks, track = np.unique(samples.track, return_inverse=True)
    tasks, task = np.unique(np.append(samples.task, np.int32(-1)), return_inverse=True)
    columns = {name: getattr(samples, name) for name in ROW_COLUMNS} | {
        "start": samples.start - shift_ns,
        "track": track,
        "stack": new_stack[samples.stack],
        "task": task[:-1] - 1,
        "parent": new_stack[samples.parent[is_used[:-1]]],
        "frame": frame,
    }
    return {name: column.tolist() for name, column in columns.items()} | {
        "threads": [threads[index] for index in tracks.tolist()],
        "frames": [samples.frames[index] for index in frames.tolist()],
        "tasks": [samples.tasks[index] for index in tasks[1:].tolist()],
    }


def _loaded(stored: Any, track_of: Callable[[int, int], int], shift_ns: int) -> Samples:
    try:
        types = ROW_COLUMNS | {"parent": np.int32, "frame": np.int32}
        columns: dict[str, Any] = {x: np.fromiter(stored[x], kind) for x, kind in types.items()}
        tracks = np.array(
            [track_of(int(pid), int(tid)) for pid, tid in stored["threads"]], np.int32
        )
        frames = [Frame(*frame) for frame in stored["frames"]]
        samples = Samples(**columns, frames=frames, tasks=list(map(str, stored["tasks"])))
        if _is_sound(samples, len(tracks)):
            samples.track, samples.start = tracks[samples.track], samples.start + shift_ns
            return samples
    except (KeyError, TypeError, ValueError, OverflowError):
        pass
    raise ReadError(
        f"its samples are damaged; export it again, or delete its members {SAMPLES_PREFIX}*"
    )


def _is_sound(samples: Samples, threads: int) -> bool:
    stacks = len(samples.parent)
    ranges: list[tuple[Any, int, Any]] = [
        (samples.start, -LATEST_TIME // 2, LATEST_TIME // 2),
        (samples.duration, 0, LATEST_TIME // 2),
        (samples.track, 0, threads),
        (samples.count, 1, 2**31 - 1),
        (samples.state, 0, len(STATE_NAMES)),
        (samples.stack, -1, stacks),
        (samples.task, -1, len(samples.tasks)),
        (samples.parent, -1, np.arange(stacks)),
        (samples.frame, 0, len(samples.frames)),
    ]
    return (
        len(samples.frame) == stacks
        and all(len(getattr(samples, name)) == len(samples) for name in ROW_COLUMNS)
        and all(((low <= column) & (column < high)).all() for column, low, high in ranges)
        and all(tuple(map(type, frame)) == _FRAME_TYPES for frame in samples.frames)
    )
