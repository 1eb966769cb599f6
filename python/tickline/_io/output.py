"""Files that appear whole or not at all."""

import errno
import gzip
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, cast

from tickline._model.errors import WriteError
from tickline._model.paths import StrPath

# On a Chrome trace, level 1 is several times faster than the default for a quarter more bytes.
_GZIP_LEVEL = 1


@contextmanager
def write_whole(path: StrPath) -> Iterator[IO[bytes]]:
    """Write beside `path` and rename into place. A `.gz` suffix compresses."""
    try:
        with _replacing(os.fspath(path)) as file:
            if not os.fspath(path).lower().endswith(".gz"):
                yield file
                return
            # No name and no time in the header, so that equal traces give equal bytes.
            with gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) as compressed:
                yield cast("IO[bytes]", compressed)
    except OSError as error:
        raise _unwritable(path, error.strerror or str(error), error.errno) from error


def check_writable(path: StrPath) -> None:
    """Raise now if `path` cannot be written, so that no slow work is wasted."""
    folder = os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path):
        raise _unwritable(path, "it is a folder")
    if os.path.islink(os.path.realpath(path)):
        raise _unwritable(path, os.strerror(errno.ELOOP), errno.ELOOP)
    if not os.path.isdir(folder):
        raise _unwritable(path, "its folder does not exist")
    if not _is_special(os.fspath(path)) and not os.access(folder, os.W_OK):
        raise _unwritable(path, "its folder is read-only")


def _unwritable(path: StrPath, cause: str, number: int | None = None) -> WriteError:
    error = WriteError(f"cannot write {os.fspath(path)!r}: {cause}; choose another path")
    error.errno = number
    return error


def _is_special(path: str) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


@contextmanager
def _replacing(path: str) -> Iterator[IO[bytes]]:
    if _is_special(path):
        # Renaming would replace a pipe or /dev/null itself.
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(path)
    if os.path.islink(target):
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
    partial = os.path.join(os.path.dirname(target), f".tickline-{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            yield file
        os.replace(partial, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(partial)
        raise
