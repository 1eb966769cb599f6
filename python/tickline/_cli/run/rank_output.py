"""Gives each rank of a job its own output file, when they are all told to write the same one."""

import os
import re

from tickline._io.formats import export_format

# The variables with a process's rank and its job's size: torchrun's, Slurm's, Open MPI's, MPICH's.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
)


def for_this_rank(path: str) -> str:
    """trace.json becomes trace.rank1.json, unless the path has this rank's number already."""
    rank = _rank_among_several()
    if rank is None or _names_rank(path, rank):
        return path
    suffix = max((x for x in export_format(path).suffixes if path.lower().endswith(x)), key=len)
    return f"{path[: -len(suffix)]}.rank{rank}{path[-len(suffix) :]}"


def _rank_among_several() -> int | None:
    for names in _LAUNCHERS:
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal():
            return int(rank) if int(size) > 1 else None
    return None


def _names_rank(path: str, rank: int) -> bool:
    """Only one number of a path is looked at, so no two ranks can both claim the same path."""
    folder, name = os.path.split(path)
    in_folder = re.fullmatch(r"(?:rank[-_]?)?([0-9]+)", os.path.basename(folder))
    in_name = re.findall(r"[0-9]+", name)
    if in_folder:
        return int(in_folder[1]) == rank
    return bool(in_name) and int(in_name[-1]) == rank
