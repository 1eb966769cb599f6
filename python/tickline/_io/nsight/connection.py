"""Opens an SQLite database without writing anything beside it.

Even a read-only connection to a database in WAL mode makes -wal and -shm files, or fails where it
cannot.
"""

from __future__ import annotations

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tickline._model.errors import ReadError

_READ_VERSION_AT, _WAL_VERSION = 19, b"\2"  # in the file's header


@contextmanager
def connected(path: str) -> Iterator[sqlite3.Connection]:
    """All queries see the same rows, including those that are still in the write-ahead log."""
    path = os.path.realpath(path)  # the log lies beside the file, and not beside a link to it
    log = f"{path}-wal"
    before = _version(path), _version(log)
    if before[1] is not None:
        connection = _connect_to_copy(path, log)
    elif _is_in_wal_mode(path):
        connection = _connect(path, "immutable=1")
    else:
        with closing(_connect(path, "mode=ro")) as connection:
            yield connection
        return
    try:
        with closing(connection):
            yield connection
    finally:
        # Neither way takes SQLite's locks, so a writer could have mixed old pages with new ones.
        if (_version(path), _version(log)) != before:
            raise ReadError("it changed while it was read; try again once it has been written")


def _version(path: str) -> tuple[int, int] | None:
    """What any write changes, or None if the file is absent or empty."""
    with suppress(OSError):
        if (status := os.stat(path)).st_size:
            return status.st_size, status.st_mtime_ns
    return None


def _is_in_wal_mode(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:  # SQLite will report the error
        file.seek(_READ_VERSION_AT)
        return file.read(1) == _WAL_VERSION
    return False


def _connect(path: str, options: str) -> sqlite3.Connection:
    """The first read opens every file that the connection needs."""
    connection = sqlite3.connect(f"{Path(path).as_uri()}?{options}", uri=True)
    try:
        connection.execute("PRAGMA trusted_schema = OFF")
        connection.execute("BEGIN")
        connection.execute("PRAGMA schema_version").fetchall()
    except BaseException:
        connection.close()
        raise
    return connection


def _connect_to_copy(path: str, log: str) -> sqlite3.Connection:
    """The copy is deleted as soon as it is open, so that a killed reader leaves nothing behind."""
    try:
        with tempfile.TemporaryDirectory(prefix="tickline-") as folder:
            copy = shutil.copyfile(path, os.path.join(folder, "export"))
            shutil.copyfile(log, f"{copy}-wal")
            return _connect(copy, "mode=ro")
    except OSError as error:
        raise ReadError(
            f"part of it is still in {log!r}, and the two cannot be copied to be read together "
            f"({error.strerror}); make both readable, and set TMPDIR to a folder with room for them"
        ) from None
