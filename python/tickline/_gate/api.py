"""The public comparison."""

import os

from tickline._analysis import diff as _analysis
from tickline._load import load
from tickline._model.paths import StrPath
from tickline._model.trace import Trace


def diff(a: Trace | StrPath, b: Trace | StrPath) -> _analysis.Diff:
    """What changed from trace `a` to trace `b`, by name, with the largest change first.

    Each is a trace or the path of one. A function that only moved is the same function.
    """
    return _analysis.diff(*(load(x) if isinstance(x, str | os.PathLike) else x for x in (a, b)))
