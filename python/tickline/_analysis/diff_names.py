"""Which name in one trace is which in another."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

_FILE = r"(?P<file>.*?\.py[cwx]?|\./.+?|<.*>)"
_FUNCTIONS = (
    re.compile(rf"(?P<function>\S+) \({_FILE}(:-?\d+)?\)"),  # ours, and VizTracer's
    re.compile(rf"{_FILE}\(\d+\): (?P<function>\S+)"),  # torch.profiler's
)
_ADDRESS = re.compile(r" at 0x[0-9a-f]+(?=>$)")


class Function(NamedTuple):
    name: str
    file: str


def function_in(name: str) -> Function | None:
    for pattern in _FUNCTIONS:
        if found := pattern.fullmatch(name):
            return Function(found["function"], found["file"])
    return None


def lasting_name(name: str) -> str:
    """Without the line number or the address, which change while the function does not."""
    if function := function_in(name):
        return f"{function.name} ({function.file})"
    return _ADDRESS.sub("", name) if name.startswith("<") else name


def moved(
    baseline: Collection[str], candidate: Collection[str], *, to_any_file: bool = False
) -> dict[str, str]:
    """From lasting names that only the baseline has, to the same functions in the candidate.

    Two functions of one name pair up when each one's path ends most like the other's.
    """
    gone = _by_function(name for name in baseline if name not in candidate)
    new = _by_function(name for name in candidate if name not in baseline)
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
    for function in filter(None, map(function_in, names)):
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
