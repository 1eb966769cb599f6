"""Reads columns of an SQLite database into arrays.

The names of tables and columns are constants of ours, or else are quoted.
"""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tickline import _kernels
from tickline._io.nsight.connection import connected
from tickline._model.columns import NO_ROWS, Int64s
from tickline._model.errors import ReadError

NULL = -1  # what an integer that is null reads as
NO_TIME = -(2**63 - 1)  # the same for a start or an end, since those may be negative

_CHUNK_ROWS = 32_768  # bounds the text that SQLite builds at once to a few megabytes
_DAMAGED = "the database is damaged or cut off"
_MOST_PARAMETERS = 900
_LARGEST_ROW = 2**63 - 1

Columns = dict[str, Int64s]


@contextmanager
def opened_read_only(path: str) -> Iterator[Database]:
    try:
        with connected(path) as connection:
            database = Database(connection)
            # SQLite reads what is missing from the last page as zeros, which would be wrong rows.
            (page_bytes,) = connection.execute("PRAGMA page_size").fetchone()
            if os.path.getsize(path) % page_bytes:
                raise ReadError(f"{_DAMAGED} (it ends within a page); export it again")
            yield database
    except sqlite3.OperationalError as error:
        raise ReadError(f"SQLite says {str(error)!r}") from None
    except (sqlite3.Error, UnicodeError) as error:
        raise ReadError(f"{_DAMAGED} (SQLite says {str(error)!r}); export it again") from None


class Database:
    """A table that is absent reads as an empty one, since Nsight leaves those out."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        connection.text_factory = bytes  # one name that is not UTF-8 must not fail a query
        self._execute = connection.execute
        listed = self._execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        self.tables = [decoded(name) for (name,) in listed]

    def columns_of(self, table: str) -> set[str]:
        described = self._execute(f"PRAGMA table_info({_quoted(table)})")
        return {decoded(row[1]) for row in described}

    def has_rows(self, table: str) -> bool:
        return bool(self._execute(f"SELECT 1 FROM {_quoted(table)} LIMIT 1").fetchall())

    def integers(self, table: str, *needed: str, optional: Sequence[str] = ()) -> Columns:
        """SQLite joins each column into text, which is faster than an object for each cell."""
        if table not in self.tables or not self.has_rows(table):
            return dict.fromkeys((*needed, *optional), NO_ROWS)
        present = self.columns_of(table)
        if lacking := [name for name in needed if name not in present]:
            raise ReadError(f"its table {table} has no column {lacking[0]}; export it again")
        parts: dict[str, list[Int64s]] = {x: [] for x in (*needed, *optional) if x in present}
        nulls = {name: NO_TIME if name in ("start", "end") else NULL for name in parts}
        joined = ", ".join(f"group_concat(ifnull({_quoted(x)}, {nulls[x]}))" for x in parts)
        for rows in self._chunks(table):
            count, *texts = self._execute(f"SELECT count(*), {joined} {rows}").fetchone()
            for name, text in zip(parts, texts, strict=True):
                if (values := _kernels.parse_integers(text or b"", count)) is None:
                    raise ReadError(f"its column {table}.{name} holds a value that is no integer")
                parts[name].append(values)
        columns = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
        absent = np.broadcast_to(np.int64(NULL), len(columns[needed[0]]))
        return dict.fromkeys(optional, absent) | columns

    def texts(self, table: str, column: str) -> Iterator[list[bytes]]:
        """A column in chunks, in the order of `integers`. A null reads as empty."""
        if table in self.tables:
            value = _quoted(column) if column in self.columns_of(table) else "NULL"
            for rows in self._chunks(table):
                cells = self._execute(f"SELECT ifnull(CAST({value} AS TEXT), '') {rows}")
                yield [text for (text,) in cells]

    def rows(self, table: str, *columns: str) -> list[tuple[Any, ...]]:
        """A small table that only describes events, or nothing if it lacks these columns."""
        if not self.columns_of(table).issuperset(columns):
            return []
        wanted = ", ".join(map(_quoted, columns))
        return self._execute(f"SELECT {wanted} FROM {_quoted(table)}").fetchall()

    def strings(self, ids: Sequence[int]) -> list[str]:
        """Only these entries of StringIds, which may also hold millions of others."""
        found: dict[int, object] = {}
        for first in range(0, len(ids), _MOST_PARAMETERS):
            batch = ids[first : first + _MOST_PARAMETERS]
            places = ",".join("?" * len(batch))
            query = f"SELECT id, value FROM StringIds WHERE id IN ({places})"
            found.update(self._execute(query, batch))
        return [decoded(found.get(id_, f"(missing string {id_})")) for id_ in ids]

    def _chunks(self, table: str) -> Iterator[str]:
        """The FROM clause of each run of rows. Rows may have been deleted between them."""
        source, last = f"FROM {_quoted(table)}", -_LARGEST_ROW
        following = f"SELECT min(rowid) {source} WHERE rowid > ?"
        while (first := self._execute(following, [last]).fetchone()[0]) is not None:
            if first <= last:
                raise sqlite3.DatabaseError("rows are out of order")
            last = min(first + _CHUNK_ROWS - 1, _LARGEST_ROW)
            yield f"{source} WHERE rowid BETWEEN {first:d} AND {last:d}"


def decoded(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
