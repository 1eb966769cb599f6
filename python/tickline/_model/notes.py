"""What was lost, repaired or left out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Note:
    """`code` is stable, for programs. `message` is for people and never holds the count."""

    code: str
    count: int
    message: str

    def __str__(self) -> str:
        return f"{self.message} ({self.count:,})" if self.count > 1 else self.message


def merge_notes(notes: Iterable[Note]) -> tuple[Note, ...]:
    """Add up the notes that say the same thing, and drop those that count nothing."""
    merged: dict[tuple[str, str], Note] = {}
    for note in notes:
        earlier = merged.get((note.code, note.message))
        total = note.count + (earlier.count if earlier else 0)
        merged[note.code, note.message] = replace(note, count=total)
    return tuple(note for note in merged.values() if note.count)
