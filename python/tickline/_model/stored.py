"""A trace that is still on disk. Each format that can be read has a subclass."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tickline._model.notes import Note
from tickline._model.trace import Timeline
from tickline._model.windows import InMemory, Windows

# It is told how many bytes of the input have been read.
OnProgress = Callable[[int], None]


class StoredTrace(ABC):
    graphs: str | None = None  # the path of the capture that is joined to it

    def __init__(self, path: str) -> None:
        self.path = path  # opening this path, in any process, finds this trace again

    @abstractmethod
    def read(self, *, keep_args: bool, on_progress: OnProgress | None = None) -> Timeline:
        """The whole trace. Without `keep_args` it can be analysed, but makes a poor export."""

    def windows(self, *, keep_args: bool, on_progress: OnProgress | None = None) -> Windows:
        """A format that can be read in parts overrides this."""
        return InMemory(self.read(keep_args=keep_args, on_progress=on_progress))


class Contents(NamedTuple):
    """What a format finds at a path."""

    traces: Sequence[StoredTrace]  # one, or one for each rank
    notes: Sequence[Note] = ()  # on the path as a whole
    # What to load or export in place of `traces`, if those leave out a process such as a launcher.
    whole: Sequence[StoredTrace] = ()
