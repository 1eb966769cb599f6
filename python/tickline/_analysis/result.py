"""What every analysis result can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from tickline._model.notes import Note
from tickline._model.trace import import_pandas
from tickline._text.cells import printable
from tickline._text.grid import Grid, Prose, note_lines

if TYPE_CHECKING:
    import pandas

Record = dict[str, Any]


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

    def __str__(self) -> str:
        blocks = [printable(b) if isinstance(b, str) else str(b) for b in self._blocks()]
        return "\n\n".join(filter(None, [*blocks, "\n".join(note_lines(self.notes))]))

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        """What Jupyter shows."""
        from tickline._text.notebook import grid_of, to_html

        blocks = self._blocks()
        if type(self).__str__ is not Result.__str__:
            # A result with a layout of its own has no grid, so its main table stands in.
            rows = self._tables()[self._main_table]
            if not rows:
                return to_html([str(self)])
            rows.sort(key=lambda row: -row.get("self_ns", 0))
            blocks = [grid_of("", rows)]
        return to_html([*blocks, "\n".join(note_lines(self.notes))])
