"""A process's name, and its rank in its job."""

import os
import sys
from typing import Any

from tickline._record.import_hooks import imported
from tickline._record.introspection import name_of_process
from tickline._record.launcher import place_in_job
from tickline._record.sources.torch.versions import process_groups


def distributed_info() -> dict[str, Any]:
    """The rank and the job's size, in Kineto's form: from torch.distributed, or else from the
    launcher.
    """
    place = place_in_job()
    distributed = imported("torch.distributed")
    if getattr(distributed, "is_initialized", bool)() and distributed:
        rank, size = distributed.get_rank(), distributed.get_world_size()
        if size > 1 or not place:
            info = {"backend": str(distributed.get_backend()), "rank": rank, "world_size": size}
            return {"distributedInfo": info | process_groups(distributed)}
    return {"distributedInfo": {"rank": place.rank, "world_size": place.size}} if place else {}


def process_name() -> str:
    if (processes := imported("multiprocessing.process")) and processes.parent_process():
        return name_of_process(processes.current_process())
    program = getattr(sys, "argv", None) or ["python"]
    return os.path.basename(program[0]) or "python"
