"""Tables and sentences as HTML, for Jupyter."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from tickline._text.cells import printable, shorten_all
from tickline._text.grid import Grid, Prose
from tickline._text.units import format_bytes, format_time

_MOST_ROWS = 100
_NAME_WIDTH = 100
_LEFT = ' style="text-align:left"'


def to_html(blocks: Sequence[Grid | Prose | str]) -> str:
    body = "".join(_table(b) if isinstance(b, Grid) else _paragraph(b) for b in blocks if b)
    # These classes keep Jupyter from typesetting a name with dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def grid_of(title: str, records: Sequence[Mapping[str, Any]]) -> Grid:
    """A table of records, without the columns that are 0 or empty in every row."""
    first, *others = records[0]
    keys = [first, *(key for key in others if any(record.get(key) for record in records))]
    headers = [key.removesuffix("_ns").replace("_", " ").capitalize() for key in keys]
    return Grid(title, headers, [[_cell(key, row.get(key)) for key in keys] for row in records])


def _cell(key: str, value: Any) -> str:
    if not isinstance(value, int):
        return str(value)
    if key.endswith("_ns"):
        return format_time(value)
    return format_bytes(value) if key.endswith("memory_usage") else f"{value:,}"


def _text(text: str) -> str:
    return escape(printable(text))


def _paragraph(block: Prose | str) -> str:
    lines = block.splitlines() if isinstance(block, str) else block.lines
    return f'<p style="white-space:pre-wrap">{"<br>".join(map(_text, lines))}</p>'


def _table(grid: Grid) -> str:
    def row(tag: str, first: str, others: Sequence[str]) -> str:
        cells = "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in others)
        return f"<tr><{tag}{_LEFT}>{_text(first)}</{tag}>{cells}</tr>"

    title, rows = grid.title, grid.rows[:_MOST_ROWS]
    if len(rows) < len(grid.rows):
        title += f" (first {len(rows)} of {len(grid.rows):,} rows; to_dict() has all)"
    names = shorten_all((cells[0] for cells in rows), _NAME_WIDTH)
    head = row("th", grid.headers[0], grid.headers[1:])
    body = "".join(row("td", names[cells[0]], cells[1:]) for cells in rows)
    return (
        f"<table><caption{_LEFT}>{_text(title)}</caption>"
        f"<thead>{head}</thead><tbody>{body}</tbody></table>"
    )
