"""Sentences and tables, in the form that the page's template lays out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tickline._analysis.result import Result
from tickline._model.notes import Note
from tickline._text.grid import Grid

MOST_ROWS = 40
# The first columns of the commands' tables that hold the names of spans.
_SPAN_HEADERS = frozenset({"Name", "Span", "Operator", "Code", "Call", "The host was in"})


class Listing(NamedTuple):
    """A table. The other fields are empty, or have an entry for each of its rows."""

    grid: Grid
    spans: Sequence[str] = ()  # the name that a click on the row looks for
    shares: Sequence[float] = ()  # from 0 to 1, drawn as a bar behind the row's name
    depths: Sequence[int] = ()  # how far the name is indented, in a tree


class Panel(NamedTuple):
    """A section that is made of text and tables."""

    sentences: Sequence[str]
    listings: Sequence[Listing]
    notes: Sequence[Note] = ()
    legend: str = ""  # on how to read the tables; it never has a user's text


def listing_of(grid: Grid, shares: Sequence[float] = ()) -> Listing:
    spans = [row[0] for row in grid.rows] if grid.headers[0] in _SPAN_HEADERS else []
    return Listing(grid, spans, shares)


def listings_of(result: Result) -> list[Listing]:
    """The tables that the matching command prints."""
    return [listing_of(x.top(MOST_ROWS)) for x in result._blocks() if isinstance(x, Grid)]
