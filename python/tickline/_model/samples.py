"""What the sampler saw each thread doing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tickline._model.columns import Int32s, Int64s, Mask

if TYPE_CHECKING:
    from numpy.typing import NDArray


class ThreadState(IntEnum):
    """Files store these numbers; `ThreadState` in csrc/core/sample_record.h has the same ones."""

    RUNNING = 0
    GIL = 1  # waiting for it
    CORE = 2  # ready to run, but given no core
    LOCK = 3
    SOCKET = 4
    FILE = 5
    CHILD = 6
    SLEEP = 7
    OTHER = 8


STATE_NAMES = tuple(state.name.lower() for state in ThreadState)


class Frame(NamedTuple):
    function: str
    file: str
    line: int
    # What the line is calling, where the next frame does not say that well. The frame of an import
    # has "import MODULE".
    called: str
    is_users: bool
    is_import: bool


# The columns that have an entry for each row, with their types.
ROW_COLUMNS: dict[str, type] = {"start": np.int64, "duration": np.int64}
ROW_COLUMNS |= dict.fromkeys(("track", "count", "state", "stack", "task"), np.int32)
ROW_COLUMNS |= {"holds_gil": np.bool_, "turns": np.int32}

_NO_IDS: Int32s = np.empty(0, np.int32)


@dataclass(eq=False, repr=False)
class Samples:
    """A row is a thread as it was seen at `start`, and it stands for the time until the next row.

    A thread that had not run was seen `count` times in all, at even intervals. Rows are in order of
    track and then of time. Stack `i` is the frame `frame[i]` inside the stack `parent[i]`, which is
    an earlier one. A stack, a parent or a task of -1 is none.
    """

    start: Int64s
    duration: Int64s
    track: Int32s
    count: Int32s
    state: Int32s
    stack: Int32s
    task: Int32s
    holds_gil: Mask
    turns: Int32s  # of the thread's main loop since its previous row, or -1 if another loop began
    parent: Int32s
    frame: Int32s
    frames: Sequence[Frame]
    tasks: Sequence[str]

    def __len__(self) -> int:
        return len(self.start)

    def end(self) -> Int64s:
        return self.start + self.duration

    def take(self, rows: NDArray[Any]) -> Samples:
        return replace(self, **{name: getattr(self, name)[rows] for name in ROW_COLUMNS})

    def in_order(self) -> Samples:
        return self.take(np.lexsort((self.start, self.track)))

    def within(self, start: int, end: int) -> Samples:
        """The samples that were taken in this window, which stand for no time outside it."""
        period = np.maximum(self.duration / self.count, 1)
        first, last = (
            np.clip(np.ceil((time - self.start) / period), 0, self.count) for time in (start, end)
        )
        starts = self.start + np.ceil(first * period).astype(np.int64)
        return replace(
            self,
            start=starts,
            duration=np.maximum(np.minimum(self.end(), end) - starts, 0),
            count=(last - first).astype(np.int32),
        ).take(last > first)

    def frames_of(self, stack: int) -> list[Frame]:
        """Outermost first."""
        frames = []
        while stack >= 0:
            frames.append(self.frames[self.frame[stack]])
            stack = self.parent[stack]
        return frames[::-1]

    @classmethod
    def concatenate(cls, parts: Sequence[Samples]) -> Samples:
        """Join the samples of traces that number their tracks in the same way."""
        if not (parts := [part for part in parts if len(part)]):
            return NO_SAMPLES

        def joined(column: str, table: str = "") -> Any:
            """With `table`, the column holds indexes into that, which are renumbered."""
            columns = [getattr(part, column) for part in parts]
            if table:
                firsts = np.cumsum([0, *(len(getattr(x, table)) for x in parts[:-1])]).tolist()
                columns = [
                    np.where(x < 0, x, x + at) for x, at in zip(columns, firsts, strict=True)
                ]
            return np.concatenate(columns)

        return cls(
            **{name: joined(name) for name in ROW_COLUMNS.keys() - {"stack", "task"}},
            stack=joined("stack", "parent"),
            task=joined("task", "tasks"),
            parent=joined("parent", "parent"),
            frame=joined("frame", "frames"),
            frames=[frame for part in parts for frame in part.frames],
            tasks=[task for part in parts for task in part.tasks],
        )


_NO_COLUMNS: dict[str, Any] = {name: np.empty(0, kind) for name, kind in ROW_COLUMNS.items()}
NO_SAMPLES = Samples(**_NO_COLUMNS, parent=_NO_IDS, frame=_NO_IDS, frames=(), tasks=())
