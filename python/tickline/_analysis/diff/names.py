"""Matches functions between two traces, though their files or lines may have changed."""

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import filterfalse
from typing import NamedTuple

_FORMS = (
    re.compile(r"(?P<function>.+?) \((?P<file>.*?)(:-?\d+)?\)"),  # ours, and VizTracer's
    re.compile(r"(?P<file>.*)\(\d+\): (?P<function>.+)"),  # torch.profiler's
)
_ADDRESS = re.compile(r" at 0x[0-9a-f]+(?=>$)")
# The made-up file of a cell, which changes with each edit. These are the forms of Jupyter's two
# kernels, IPython and Colab, Python's own prompt, marimo and Databricks.
_CELL_FILE = re.compile(
    r"(ipykernel|xpython)_\d+[/\\]\d+\.py$|python-input-[-\da-f]+(>|\.py)$|<stdin(-\d+)?>$"
    r"|__marimo__cell_\w+\.py$|(<|ipykernel/\d+/)command-[-\d]+>?$"
)
_CELL = "<cell>"


class Function(NamedTuple):
    name: str
    file: str


def split_function_name(name: str) -> Function | None:
    """For the name of a row that is known to be a function. A built-in one has no file."""
    for pattern in _FORMS:
        if found := pattern.fullmatch(name):
            return Function(found["function"], found["file"])
    return None


@functools.lru_cache(maxsize=4096)  # many functions share a file
def _is_cell(file: str) -> bool:
    return _CELL_FILE.search(file) is not None


def stable_function_name(name: str) -> str:
    """Without the line number, the address or the cell, which change while the function stays."""
    # This gives what the first form would, in a third of the time, for the usual name.
    head, _, line = name.rpartition(":")
    is_usual = line[:-1].isdecimal() and line[-1] == ")" and " (" in head[1:] and "\n" not in head
    if is_usual and not _is_cell(head.rpartition(" (")[2]):
        return f"{head})"
    if function := split_function_name(name):
        return f"{function.name} ({_CELL if _is_cell(function.file) else function.file})"
    return _ADDRESS.sub("", name)


def moved(
    baseline: Collection[str], candidate: Collection[str], *, to_any_file: bool = False
) -> dict[str, str]:
    """Given each side's functions, map those that only the baseline has to their new names.

    Two functions of one name pair up if each one's path is the closest to the other's, counting
    the parts that they share at the end.
    """
    gone = _by_function(filterfalse(candidate.__contains__, baseline))
    new = _by_function(filterfalse(baseline.__contains__, candidate))
    least = 0 if to_any_file else 1
    pairs = {}
    for function, old_files in gone.items():
        new_files = new.get(function, [])
        for old in old_files:
            closest = _closest(old, new_files, least)
            if closest is not None and _closest(closest, old_files, least) == old:
                pairs[f"{function} ({old})"] = f"{function} ({closest})"
    return pairs


def _by_function(names: Iterable[str]) -> dict[str, list[str]]:
    files = defaultdict(list)
    for function in filter(None, map(split_function_name, names)):
        files[function.name].append(function.file)
    return files


def _closest(file: str, others: list[str], least: int) -> str | None:
    scores = [_shared_ending(file, other) for other in others]
    best = max(scores, default=-1)
    return others[scores.index(best)] if best >= least and scores.count(best) == 1 else None


def _shared_ending(one: str, other: str) -> int:
    parts = (reversed(path.replace("\\", "/").split("/")) for path in (one, other))
    alike = [left == right for left, right in zip(*parts, strict=False)]
    return [*alike, False].index(False)


def matching(pattern: str, names: Collection[str], functions: Iterable[str] = ()) -> list[str]:
    """The name itself, or else all that fit. One of `functions` also fits without its file."""
    if pattern in names:
        return [pattern]
    fits = re.compile(".*".join(map(re.escape, pattern.split("*"))), re.DOTALL).fullmatch
    by_bare_name = (n for n in functions if (f := split_function_name(n)) and fits(f.name))
    return sorted({*filter(fits, names), *by_bare_name})
