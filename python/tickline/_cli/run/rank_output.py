"""Gives each rank of a job its own output file, when they are all told to write the same one."""

import os
import re

from tickline._io.formats import export_format
from tickline._record.launcher import place_in_job


def for_this_rank(path: str) -> str:
    """trace.json becomes trace.rank1.json, unless the path has this rank's number already."""
    place = place_in_job()
    if place is None or _names_rank(path, place.rank):
        return path
    suffix = max((x for x in export_format(path).suffixes if path.lower().endswith(x)), key=len)
    return f"{path[: -len(suffix)]}.rank{place.rank}{path[-len(suffix) :]}"


def _names_rank(path: str, rank: int) -> bool:
    """Only one number of a path is looked at, so no two ranks can both claim the same path."""
    folder, name = os.path.split(path)
    in_folder = re.fullmatch(r"(?:rank[-_]?)?([0-9]+)", os.path.basename(folder))
    in_name = re.findall(r"[0-9]+", name)
    if in_folder:
        return int(in_folder[1]) == rank
    return bool(in_name) and int(in_name[-1]) == rank
