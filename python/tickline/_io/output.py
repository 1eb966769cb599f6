"""Files that appear whole or not at all."""

import errno
import gzip
import os
from _thread import get_native_id
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, cast

from tickline._model.errors import WriteError
from tickline._model.paths import StrPath

# On a Chrome trace, level 1 is several times faster than the default for a quarter more bytes.
_GZIP_LEVEL = 1

_OPEN_FILES = "/proc/self/fd"
# A partial file is named after its thread, whose id may recur on a machine that shares the folder.
_TOKEN = os.urandom(6).hex()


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


def remove_partial_file(path: StrPath, child: int) -> None:
    """Remove what a forked child may have left, if it was killed while it wrote `path`."""
    with suppress(OSError):
        os.unlink(_partial_file(os.path.realpath(path), child))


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
    partial = _partial_file(target, get_native_id())
    try:
        with _unnamed_file(os.path.dirname(target)) or open(partial, "xb") as file:
            with suppress(OSError):  # a file that was private stays so
                os.fchmod(file.fileno(), os.stat(target).st_mode & 0o777)
            yield file
            if file.name != partial:
                # os.link follows /proc's symbolic link only if it is given a `src_dir_fd`. Any will
                # do, since the path is absolute.
                os.link(f"{_OPEN_FILES}/{file.fileno()}", partial, src_dir_fd=file.fileno())
        os.replace(partial, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(partial)
        raise


def _unnamed_file(folder: str) -> IO[bytes] | None:
    """A file that vanishes even if this process is killed. NFS, for one, cannot make such files."""
    with suppress(OSError, AttributeError):
        if os.path.isdir(_OPEN_FILES):
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _partial_file(target: str, thread: int) -> str:
    return os.path.join(os.path.dirname(target), f".tickline-{_TOKEN}-{thread}.partial")
