"""The capture folder of a recording that was given none."""

import os
from contextlib import suppress

from tickline._record.launcher import ranks_on_machine
from tickline._record.memory_limit import memory_limit

PREFIX = "tickline-"

# All the processes together may fill this share of the free disk, and then overwrite their oldest
# events. One process alone takes half of that.
_DISK_SHARE = 1 / 8
_LEAST_BUDGET = 2 << 20
# An export holds every event in memory. Measured on two million calls, the export and the findings
# take 11 times the bytes of the records, or 15 times for a web page, and NumPy takes 100 MB.
_MEMORY_SHARE, _MEMORY_FOR_CODE = 1 / 16, 128 << 20


def unused_temporary_path() -> str:
    # tempfile would remember its choice of folder, and then ignore a TMPDIR that the program sets.
    candidates = (*map(os.environ.get, ("TMPDIR", "TEMP", "TMP")), "/tmp", "/var/tmp")
    parent = next((path for path in candidates if path and _has_room(path)), ".")
    with suppress(OSError):  # the current folder may have been removed
        parent = os.path.abspath(parent)
    return os.path.join(parent, PREFIX + os.urandom(12).hex())


def make_temporary_folder() -> tuple[str, str]:
    """Returns the folder to remove afterwards, and the one inside it to record into.

    Any user can write to the latter, so that a worker that changes its user can still record, but
    it has a name that nobody can guess or list.
    """
    temporary = unused_temporary_path()
    folder = os.path.join(temporary, os.urandom(12).hex())
    os.mkdir(temporary, 0o700)
    os.mkdir(folder)
    os.chmod(folder, 0o1777)
    os.chmod(temporary, 0o711)
    return temporary, folder


def budget_in(folder: str, *, exporting: bool) -> int:
    """The budget that a recording's processes share. Ranks that record apart divide it."""
    budget = _free_bytes(folder) * _DISK_SHARE
    if exporting or _is_in_memory(folder):
        budget = min(budget, (memory_limit() - _MEMORY_FOR_CODE) * _MEMORY_SHARE)
    return max(int(budget) // ranks_on_machine(), _LEAST_BUDGET)


def _has_room(folder: str) -> bool:
    with suppress(OSError):
        return os.path.isdir(folder) and os.access(folder, os.W_OK) and _free_bytes(folder) > 0
    return False


def _free_bytes(folder: str) -> float:
    status = os.statvfs(folder)
    # A file system that has no fixed size, such as ramfs, reports none.
    return status.f_bavail * status.f_frsize if status.f_blocks else memory_limit()


def _is_in_memory(folder: str) -> bool:
    """Files on a tmpfs count against the memory limit of the container or job that wrote them."""
    device = os.stat(folder).st_dev
    number = f"{os.major(device)}:{os.minor(device)}".encode()
    with suppress(Exception), open("/proc/self/mountinfo", "rb") as mounts:  # as in memory_limit
        return any(line.split()[2] == number and b" - tmpfs " in line for line in mounts)
    return False
