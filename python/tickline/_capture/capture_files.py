"""The names of capture files, which are RUN-PID-RANDOM.tickline."""

import errno
import os

from tickline._model.paths import StrPath

SUFFIX = ".tickline"


def capture_files(folder: StrPath, run: int | None = None) -> list[str]:
    """Of one run, or of all. A folder that is not there has none; one that is closed raises."""
    prefix = "" if run is None else f"{run:016x}-"
    try:
        names = os.listdir(folder) if _is_folder(os.fspath(folder)) else []
    except FileNotFoundError:
        return []
    wanted = (name for name in sorted(names) if name.startswith(prefix) and name.endswith(SUFFIX))
    return [os.path.join(folder, name) for name in wanted if not name.startswith(".")]


def run_of(path: str) -> str:
    return os.path.basename(path).partition("-")[0]


def pid_of(path: str) -> int | None:
    fields = os.path.basename(path).split("-")
    return int(fields[1]) if len(fields) == 3 and fields[1].isdecimal() else None


def _is_folder(path: str) -> bool:
    """It reads no errno, which free-threaded Python loses if a signal arrives just then."""
    if os.path.isdir(path):
        return True
    above = os.path.dirname(os.path.abspath(path))
    while not os.path.exists(above):
        above = os.path.dirname(above)
    if os.path.isdir(above) and not os.access(above, os.X_OK, effective_ids=True):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    return False
