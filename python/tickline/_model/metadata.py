"""Values in a trace's metadata, which may come from any tool or from a damaged file."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import reduce
from operator import or_
from typing import Any

from tickline._kernels import LATEST_TIME


def rank_in(metadata: Mapping[str, Any]) -> int | None:
    """The rank of the process that was recorded. torch gives -1 to one that is in no group."""
    rank = integer_in(object_in(metadata.get("distributedInfo")).get("rank"))
    return rank if rank is not None and rank >= 0 else None


def job_in(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The job's size, and the sizes of its process groups, as far as the trace gives them."""
    info = object_in(metadata.get("distributedInfo"))
    if "world_size" not in info:
        return object_in(metadata.get("job"))
    groups = info.get("pg_config")
    sizes = [object_in(x).get("pg_size") for x in groups] if isinstance(groups, list) else []
    return {"world_size": info["world_size"], "group_sizes": sizes}


def world_size_in(metadata: Mapping[str, Any]) -> int | None:
    size = integer_in(job_in(metadata).get("world_size"))
    return size if size is not None and size > 0 else None


def job_of_all(ranks: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The metadata that keeps `job_in` for a trace of several ranks, which has no rank's own."""
    jobs = [job for job in map(job_in, ranks) if job]
    if not jobs:
        return {}
    worlds = {integer_in(job.get("world_size")) for job in jobs}
    listed = [sizes for job in jobs if isinstance(sizes := job.get("group_sizes"), list)]
    # Ranks may belong to different groups, so keep each size as often as any one rank has it.
    sizes = reduce(or_, (Counter(map(integer_in, one)) for one in listed), Counter[int | None]())
    world = worlds.pop() if len(worlds) == 1 else None
    return {"job": {"world_size": world, "group_sizes": list(sizes.elements())}}


def muted_calls_in(metadata: Mapping[str, Any]) -> frozenset[str]:
    """The names of the functions of which only some calls were recorded."""
    names = metadata.get("muted_calls")
    is_sound = isinstance(names, list) and all(isinstance(name, str) for name in names)
    return frozenset(names) if names and is_sound else frozenset()


def is_own_recording(metadata: Mapping[str, Any]) -> bool:
    """Whether tickline recorded it. No other tool describes the machine under this key."""
    return "cores" in object_in(metadata.get("machine"))


def own_files_in(metadata: Mapping[str, Any]) -> frozenset[str] | None:
    """The files of the user's own functions, if libraries were traced too and the trace says."""
    files = metadata.get("own_files")
    return frozenset(map(str, files)) if isinstance(files, list) else None


def lost_stretches_in(metadata: Mapping[str, Any]) -> list[tuple[int, int, int, int]]:
    """Each has a pid, a tid, and the Unix times between which that thread's events are missing."""
    return [(x[0], x[1], x[2], x[3]) for x in _stretches(metadata.get("lost_stretches"), 4)]


def kept_stretches_in(metadata: Mapping[str, Any]) -> list[tuple[int, int, int]] | None:
    """Each has a pid, and the Unix times between which `keep_slow` saved its events."""
    listed = metadata.get("kept_stretches")
    return None if listed is None else [(x[0], x[1], x[2]) for x in _stretches(listed, 3)]


def _stretches(listed: object, width: int) -> list[list[int]]:
    return [
        x
        for x in (listed if isinstance(listed, list) else ())
        if isinstance(x, list) and len(x) == width and all(type(n) is int and n >= 0 for n in x)
        if x[-2] <= x[-1] <= LATEST_TIME
    ]


def coroutines_in(metadata: Mapping[str, Any]) -> frozenset[str]:
    """The names of the traced functions that are coroutines."""
    names = metadata.get("coroutines")
    return frozenset(map(str, names)) if isinstance(names, list) else frozenset()


def has_estimated_calls(metadata: Mapping[str, Any]) -> bool:
    """If so, the times of those functions include estimates, from samples, of their other calls."""
    return metadata.get("estimated_calls") is True


def marks_resumptions(metadata: Mapping[str, Any]) -> bool:
    """If not, each time that a generator or coroutine ran looks like a call of its own."""
    return metadata.get("marks_resumptions") is True


def object_in(value: Any) -> dict[str, Any]:
    """`value` if it is a JSON object, or else an empty one."""
    return value if isinstance(value, dict) else {}


def integer_in(value: Any) -> int | None:
    """A number, or one in quotes, that is small enough to be a time."""
    if type(value) not in (int, float, str):
        return None
    with suppress(ArithmeticError, ValueError):
        if math.fabs(float(value)) <= LATEST_TIME:
            return int(Decimal(str(value)))
    return None
