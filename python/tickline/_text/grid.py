"""Tables and paragraphs of plain text, which can be fitted to a terminal's width."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tickline._model.notes import Note
from tickline._text.cells import display_width, pad, printable, room_for_marks, shorten_all

_NAME_WIDTH = 70
_NARROWEST_NAME = 24  # names get less room than this only in a very narrow terminal
_GUTTER = "  "


class Grid(NamedTuple):
    """A table whose first column is aligned left, and whose others are aligned right."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]

    def top(self, count: int, total: int | None = None) -> Grid:
        """Only the first rows, with a title that says so. A negative count keeps all.

        `total` is how many rows there are, if the later ones were never made.
        """
        total = len(self.rows) if total is None else total
        if count < 0 or total <= count:
            return self
        title = f"{self.title} (top {count} of {total:,})"
        return self._replace(title=title, rows=self.rows[:count])

    def __str__(self) -> str:
        return self.fitted(None)

    def fitted(self, width: int | None) -> str:
        """Names are shortened to fit. If that is not enough, later columns go in a table below."""
        title = wrapped(self.title, width) if self.title else []
        names = [row[0] for row in self.rows]
        columns = [
            [header, *(printable(row[at]) for row in self.rows)]
            for at, header in enumerate(self.headers)
        ][1:]
        if width is None:
            return "\n".join([*title, *self._lines(names, _NAME_WIDTH, columns)])
        least = min(
            _NARROWEST_NAME, width // 3, _width_of([self.headers[0], *map(printable, names)])
        )
        least = room_for_marks(names, least)
        columns = [_cut_to(column, width - least - len(_GUTTER)) for column in columns]
        tables = []
        for part in _in_groups(columns, width - least):
            room = width - sum(_width_of(column) + len(_GUTTER) for column in part)
            tables.append("\n".join(self._lines(names, room, part, exactly=True)))
        return "\n".join([*title, "\n\n".join(tables)])

    def _lines(
        self, names: list[str], room: int, columns: list[list[str]], *, exactly: bool = False
    ) -> Iterator[str]:
        short = shorten_all(names, room)
        first = [self.headers[0], *(short[name] for name in names)]
        columns = [_cut_to(first, room) if exactly else first, *columns]
        widths = list(map(_width_of, columns))
        headers, *rows = zip(*columns, strict=True)
        for cells in (headers, ["-" * width for width in widths], *rows):
            yield _GUTTER.join(pad(x, widths[at], left=at == 0) for at, x in enumerate(cells))


class Prose(NamedTuple):
    """A paragraph of lines."""

    lines: Sequence[str]

    def __str__(self) -> str:
        return self.fitted(None)

    def fitted(self, width: int | None) -> str:
        return "\n".join(part for line in self.lines for part in wrapped(line, width))


def laid_out(blocks: Iterable[Grid | Prose | str], width: int | None = None) -> str:
    texts = ((Prose([b]) if isinstance(b, str) else b).fitted(width) for b in blocks)
    return "\n\n".join(filter(None, texts))


def note_lines(notes: Iterable[Note]) -> list[str]:
    return [f"Note: {printable(str(note))}" for note in notes]


def wrapped(line: str, width: int | None) -> list[str]:
    """One line as several that fit, each indented at least as far as the first."""
    text = printable(line)
    if width is None or display_width(text) <= width:
        return [text]
    indent = " " * min(len(text) - len(text.lstrip()), width // 4)
    # textwrap counts characters, and some take two columns.
    for room in range(width, len(indent), -1):
        lines = textwrap.wrap(text, room, subsequent_indent=indent, break_on_hyphens=False)
        if _width_of(lines) <= width:
            break
    return lines


def _width_of(cells: Iterable[str]) -> int:
    return max(map(display_width, cells), default=0)


def _cut_to(cells: list[str], room: int) -> list[str]:
    def cut(cell: str) -> str:
        if display_width(cell) <= room:
            return cell
        cell = cell[:room]
        while cell and display_width(cell) > room - 3:
            cell = cell[:-1]
        return cell + "..."

    return list(map(cut, cells))


def _in_groups(columns: list[list[str]], room: int) -> list[list[list[str]]]:
    groups: list[list[list[str]]] = [[]]
    left = room
    for column in columns:
        needed = _width_of(column) + len(_GUTTER)
        if needed > left and groups[-1]:
            groups.append([])
            left = room
        groups[-1].append(column)
        left -= needed
    return groups
