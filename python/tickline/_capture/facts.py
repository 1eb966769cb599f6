"""What a process says about itself in its recording, so that a capture file stands alone."""

import json
import os
import sys
import warnings
from typing import Any

from tickline import _recorder
from tickline._capture.imports import imported
from tickline._capture.naming import name_of_process
from tickline._capture.torch_versions import process_groups
from tickline._model.errors import TicklineWarning

_MOST_NOTED = 100

_noted: tuple[object, set[str]] = None, set()  # a process's recording, and what it has been told


def publish(recording: _recorder.Recording | None = None, **facts: Any) -> None:
    """By default to the active recording, if there is one."""
    if recording := recording or _recorder.active():
        recording.add_fact(json.dumps(facts))


def publish_note(code: str, message: str, count: int = 1) -> None:
    if count:
        publish(notes=[[code, count, message]])


def note_once(code: str, message: str) -> None:
    """For a cause that may recur with every thread or task, and would then fill the recording."""
    global _noted
    if recording := _recorder.active():
        if _noted[0] != (place := (os.getpid(), recording.run)):
            _noted = place, set()
        if message not in _noted[1] and len(_noted[1]) < _MOST_NOTED:
            _noted[1].add(message)
            publish_note(code, message)


def warn_and_note(code: str, message: str) -> None:
    """Tell the user now, and whoever reads the trace later. A child does only the latter."""
    publish_note(code, message)
    if _recorder.followed_settings() is None:
        warn(message)


def warn(message: str) -> None:
    """Blames the nearest caller outside tickline."""
    package = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TicklineWarning, stacklevel=level)


def distributed_info() -> dict[str, Any]:
    """As Kineto's metadata: from torch.distributed once it is up, or else from the launcher."""
    distributed = imported("torch.distributed")
    if getattr(distributed, "is_initialized", bool)() and distributed:
        rank, size = distributed.get_rank(), distributed.get_world_size()
        info = {"backend": str(distributed.get_backend()), "rank": rank, "world_size": size}
        return {"distributedInfo": info | process_groups(distributed)}
    rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    if rank.isdecimal() and size.isdecimal():
        return {"distributedInfo": {"rank": int(rank), "world_size": int(size)}}
    return {}


def job_id() -> str:
    """The same in every rank of one launch, as far as its launcher tells."""
    keys = ("TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE")
    return " ".join(os.environ.get(key, "") for key in keys).strip()


def process_name() -> str:
    if (processes := imported("multiprocessing.process")) and processes.parent_process():
        return name_of_process(processes.current_process())
    program = getattr(sys, "argv", None) or ["python"]
    return os.path.basename(program[0]) or "python"
