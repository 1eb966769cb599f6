"""Notes say what a trace or an answer lost, repaired or left out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from tickline._model.note_catalog import entry_for, message_for


@dataclass(frozen=True)
class Note:
    """`code` is stable, for programs. `message` is for people and never holds the count."""

    code: str
    count: int
    message: str

    def __str__(self) -> str:
        if self.count <= 1:
            return self.message
        return f"{self.message} ({self.count:,} {entry_for(self.code).unit})"


def make_note(code: str, count: int = 1, /, **fields: object) -> Note:
    """The catalog's note of this code, with `fields` filled into its message."""
    return Note(code, count, message_for(code, **fields))


def merge_notes(notes: Iterable[Note]) -> tuple[Note, ...]:
    """Add up the notes that say the same thing, and drop those that count nothing."""
    merged: dict[tuple[str, str], Note] = {}
    for note in notes:
        earlier = merged.get((note.code, note.message))
        total = note.count + (earlier.count if earlier else 0)
        merged[note.code, note.message] = replace(note, count=total)
    return tuple(note for note in merged.values() if note.count)
