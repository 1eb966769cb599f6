"""The names of capture files, which are RUN-PID-RANDOM.tickline."""

import errno
import os

from tickline._model.paths import StrPath

SUFFIX, SAMPLES_SUFFIX = ".tickline", ".samples"
TALLY_SUFFIX = ".slow"


def capture_files(folder: StrPath, run: int | None = None) -> list[str]:
    """The capture files of one run, or of all runs.

    A missing folder has none. One that we may not read raises PermissionError.
    """
    prefix = "" if run is None else f"{run:016x}-"
    try:
        names = os.listdir(folder) if _is_folder(os.fspath(folder)) else []
    except FileNotFoundError:
        return []
    wanted = (name for name in sorted(names) if name.startswith(prefix) and name.endswith(SUFFIX))
    return [os.path.join(folder, name) for name in wanted if not name.startswith(".")]


def end_time_file(capture_file: str) -> str:
    """Where `tickline run` writes the Unix time, in nanoseconds, at which a program was killed."""
    return capture_file.removesuffix(SUFFIX) + ".ended"


def tally_file(capture_file: str) -> str:
    """Where `keep_slow` counts the slow requests and steps of that file's run."""
    return os.path.join(os.path.dirname(capture_file), run_of(capture_file) + TALLY_SUFFIX)


def with_samples(capture_file: str) -> list[str]:
    """A process's capture file and, if it has one, the file of its samples."""
    samples = capture_file.removesuffix(SUFFIX) + SAMPLES_SUFFIX
    return [capture_file, samples] if os.path.exists(samples) else [capture_file]


def disk_bytes(capture_file: str) -> int:
    return sum(os.stat(path).st_blocks * 512 for path in with_samples(capture_file))


def run_of(path: str) -> str:
    return os.path.basename(path).partition("-")[0]


def pid_of(path: str) -> int | None:
    fields = os.path.basename(path).split("-")
    return int(fields[1]) if len(fields) == 3 and fields[1].isdecimal() else None


def _is_folder(path: str) -> bool:
    """Whether `path` is a folder. Raises PermissionError if a folder above it is closed to us.

    It does not rely on errno, which free-threaded Python can lose when a signal arrives.
    """
    if os.path.isdir(path):
        return True
    above = os.path.dirname(os.path.abspath(path))
    while not os.path.exists(above):
        above = os.path.dirname(above)
    if os.path.isdir(above) and not os.access(above, os.X_OK, effective_ids=True):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    return False
