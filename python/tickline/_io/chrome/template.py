"""Text with one piece per event, rendered from columns without a Python object per event."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tickline import _kernels
from tickline._kernels import Format
from tickline._model.columns import Sparse, Texts

# Rows per call. About 1 MB of text, which stays in the cache between rendering and writing.
_CHUNK_ROWS = 8192

Column = NDArray[Any] | Sparse


class Template:
    """Each method adds a piece to every row or, given a `Sparse`, to the rows that it has."""

    def __init__(self, rows: int) -> None:
        self._rows = rows
        self._native = _kernels.Template(rows)

    def literal(self, text: str) -> Self:
        self._native.add(Format.LITERAL, text)
        return self

    def integer(self, prefix: str, column: Column) -> Self:
        return self._add(Format.INTEGER, prefix, column)

    def microseconds(self, prefix: str, nanoseconds: Column) -> Self:
        return self._add(Format.MICROSECONDS, prefix, nanoseconds)

    def real(self, prefix: str, column: Column) -> Self:
        return self._add(Format.REAL, prefix, column)

    def flag(self, text: str, column: Sparse) -> Self:
        return self._add(Format.LITERAL, text, column)

    def lookup(self, prefix: str, ids: Column, texts: Texts) -> Self:
        return self._add(Format.LOOKUP, prefix, ids, texts)

    def open_object(self, prefix: str) -> Self:
        """Start a JSON object whose members each begin with a comma."""
        self._native.add(Format.OPEN_OBJECT, prefix)
        return self

    def close_object(self) -> Self:
        self._native.add(Format.CLOSE_OBJECT, "")
        return self

    def chunks(self) -> Iterator[memoryview]:
        """The text in chunks. They share a buffer, so use each before asking for the next."""
        for first in range(0, self._rows, _CHUNK_ROWS):
            yield self._native.render(first, min(first + _CHUNK_ROWS, self._rows))

    def _add(self, form: Format, prefix: str, column: Column, texts: Texts | None = None) -> Self:
        rows, values = (
            (column.rows, column.values) if isinstance(column, Sparse) else (None, column)
        )
        if len(values):
            if form == Format.REAL:
                values = np.ascontiguousarray(values, np.float64).view(np.int64)
            table = (texts.blob, texts.offsets) if texts is not None else (None, None)
            self._native.add(form, prefix, np.ascontiguousarray(values), rows, *table)
        return self
