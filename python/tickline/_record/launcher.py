"""A process's place in its job, from the variables that the job's launcher sets."""

import os
import re
from typing import Any, NamedTuple


class _Variables(NamedTuple):
    rank: str
    size: str
    ranks_on_machine: str
    launch: str = ""  # tells one launch from the next


# Innermost first. A launcher's processes inherit the variables of the one that started it: under
# mpirun in a Slurm job, all the ranks of a node have the SLURM_PROCID of mpirun's daemon.
_LAUNCHERS = (
    _Variables("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"),  # torchrun
    _Variables(
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
        "PMIX_NAMESPACE",
    ),
    _Variables("PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"),  # MPICH, and those derived from it
    # A batch script has SLURM_PROCID and SLURM_NTASKS too, but only srun sets the step's size.
    _Variables(
        "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE", "SLURM_STEP_ID"
    ),
)
_JOB = ("TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "MASTER_ADDR", "MASTER_PORT")


class Place(NamedTuple):
    rank: int
    size: int
    launcher: int  # higher for one that is further out
    job: str  # a text that is the same in every rank of one job


def place_in_job() -> Place | None:
    """According to the innermost launcher that started several processes, if any did."""
    for launcher, names in enumerate(_LAUNCHERS):
        rank, size = (os.environ.get(name, "") for name in (names.rank, names.size))
        if rank.isdecimal() and size.isdecimal() and int(size) > 1:
            job = _values_of(*_JOB, names.size, names.launch)
            return Place(int(rank), int(size), launcher, job)
    return None


def job_facts() -> dict[str, Any]:
    """What a capture needs so that it can be told which other captures belong to its job."""
    place = place_in_job()
    return {"job": place.job, "launcher": place.launcher} if place else {"job": _values_of(*_JOB)}


def ranks_on_machine() -> int:
    """How many ranks may share this machine, by the launcher that puts most on it."""
    counts = [1]
    for names in _LAUNCHERS:
        # Slurm lists every node's count, as in "8(x3),4".
        listed = re.sub(r"\(x\d+\)", "", os.environ.get(names.ranks_on_machine, ""))
        counts += (int(count) for count in listed.split(",") if count.isdecimal())
    return max(counts)


def _values_of(*names: str) -> str:
    return " ".join(os.environ.get(name, "") for name in names).strip()
