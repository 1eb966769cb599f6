"""What every analysis result can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from tickline._model.lacks import lacks_of
from tickline._model.notes import Note
from tickline._model.trace import import_pandas
from tickline._text.grid import Grid, Prose, laid_out, note_lines

if TYPE_CHECKING:
    import pandas

Record = dict[str, Any]
Tables = dict[str, list[Record]]


def unless_unrecognised(absence: str, notes: Sequence[Note]) -> str:
    """A sentence that denies some device work, or what to say if that cannot be known."""
    if lacks_of(notes).device_work:
        return (
            "This cannot be answered: the trace seems to have device work that was not recognised."
        )
    return absence


class Result(ABC):
    """Prints as a table, and converts to its command's JSON or to a data frame."""

    notes: Sequence[Note]
    _main_table: str  # the key of to_dict() whose rows make the data frame

    @abstractmethod
    def _tables(self) -> dict[str, list[Record]]:
        """Every row, with times in integer nanoseconds."""

    @abstractmethod
    def _blocks(self) -> Sequence[Grid | Prose | str]:
        """The tables and sentences to show, in order."""

    def to_dict(self) -> dict[str, Any]:
        """What the matching command prints with `--json`."""
        return {**self._tables(), "notes": [asdict(note) for note in self.notes]}

    def to_pandas(self) -> pandas.DataFrame:
        """The main table. Its `attrs` hold the notes."""
        whole = self.to_dict()
        frame: pandas.DataFrame = import_pandas().DataFrame(whole[self._main_table])
        frame.attrs["notes"] = whole["notes"]
        return frame

    def _text(self, width: int | None) -> str:
        return laid_out([*self._blocks(), Prose(note_lines(self.notes))], width)

    def __str__(self) -> str:
        return self._text(None)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        """What Jupyter shows."""
        from tickline._text.notebook import to_html

        return to_html([*self._blocks(), "\n".join(note_lines(self.notes))])
