"""A trace that is still on disk. Each format that can be read has a subclass."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tickline._model.notes import Note
from tickline._model.trace import Timeline

# It is told how many bytes of the input have been read.
OnProgress = Callable[[int], None]


class StoredTrace(ABC):
    def __init__(self, path: str) -> None:
        self.path = path  # opening this path, in any process, finds this trace again

    @abstractmethod
    def read(self, *, keep_args: bool, on_progress: OnProgress | None = None) -> Timeline:
        """The whole trace. Without `keep_args` it can be analysed, but makes a poor export."""

    def slices(self) -> Iterator[Timeline] | None:
        """The trace in parts of bounded size, or None if it is small or cannot be divided.

        Each slice has the labels and tracks of those before it, and only the last has the notes.
        """
        return None


class Contents(NamedTuple):
    """What a format finds at a path."""

    traces: Sequence[StoredTrace]  # one, or one for each rank
    notes: Sequence[Note] = ()  # on the path as a whole
    # What to load or export in place of `traces`, if those leave out a process such as a launcher.
    whole: Sequence[StoredTrace] = ()
