"""A plain table of text."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tickline._model.notes import Note
from tickline._text.cells import display_width, pad, printable, shorten_all

_NAME_WIDTH = 70


class Grid(NamedTuple):
    """The first column names the row and lies to the left; the others lie to the right."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]

    def top(self, count: int) -> "Grid":
        """Only the first rows, with a title that says so."""
        if len(self.rows) <= count:
            return self
        title = f"{self.title} (top {count} of {len(self.rows):,})"
        return self._replace(title=title, rows=self.rows[:count])

    def __str__(self) -> str:
        names = shorten_all((row[0] for row in self.rows), _NAME_WIDTH)
        rows = [[names[row[0]], *map(printable, row[1:])] for row in self.rows]
        widths = [max(map(display_width, cells)) for cells in zip(self.headers, *rows, strict=True)]

        def line(cells: Sequence[str]) -> str:
            return "  ".join(pad(cell, widths[at], left=at == 0) for at, cell in enumerate(cells))

        rule = ["-" * width for width in widths]
        return "\n".join([printable(self.title), *map(line, [self.headers, rule, *rows])])


class Prose(NamedTuple):
    """Lines that belong together."""

    lines: Sequence[str]

    def __str__(self) -> str:
        return "\n".join(map(printable, self.lines))


def note_lines(notes: Iterable[Note]) -> list[str]:
    return [f"Note: {printable(str(note))}" for note in notes]
