"""The capture folder of a command that was given none."""

import os
import shutil
import tempfile

from tickline._record.memory_limit import memory_limit

# Each process may fill this share of the free disk, and then overwrites its oldest events.
_DISK_SHARE = 1 / 16
_LEAST_BUDGET = 1 << 20
# An export holds every event in memory, which takes several times the bytes of the records.
_MEMORY_SHARE = 1 / 16


def make_temporary_folder() -> tuple[str, str]:
    """Returns the folder to remove afterwards, and the one inside it to record into.

    Any user can write to the latter, so that a worker that changes its user can still record, but
    it has a name that nobody can guess or list.
    """
    temporary = os.path.abspath(tempfile.mkdtemp(prefix="tickline-"))
    folder = os.path.join(temporary, os.urandom(12).hex())
    os.mkdir(folder)
    os.chmod(folder, 0o1777)
    os.chmod(temporary, 0o711)
    return temporary, folder


def budget_in(folder: str, *, exporting: bool) -> int:
    budget = shutil.disk_usage(folder).free * _DISK_SHARE
    if exporting:
        budget = min(budget, memory_limit() * _MEMORY_SHARE)
    return max(int(budget), _LEAST_BUDGET)
