"""How labels become the rows of a summary, by torch.profiler's rules."""

import re

import numpy as np

from tickline import _kernels
from tickline._model.columns import Mask
from tickline._model.kinds import Kind
from tickline._model.trace import Label, Timeline

STEP_PREFIX = "ProfilerStep#"
FOLDABLE_KINDS = (Kind.OPERATOR, Kind.SCOPE)

_BOOKKEEPING = frozenset(
    {
        "profiler::_record_function_enter",
        "profiler::_record_function_enter_new",
        "profiler::_record_function_exit",
        "aten::is_leaf",
        "aten::output_nr",
        "aten::_version",
    }
)


def is_bookkeeping(label: Label) -> bool:
    return label.name in _BOOKKEEPING and label.kind == Kind.OPERATOR


def row_name(label: Label) -> str:
    name = label.name
    if name.startswith(STEP_PREFIX):
        return "ProfilerStep*"
    return _kernels.demangle(name) if name.startswith("_Z") else name


def labels_matching(timeline: Timeline, pattern: re.Pattern[str], *kinds: Kind) -> Mask:
    """The labels of these kinds in whose name `pattern` is found."""
    matching = timeline.labels_of(*kinds)
    for index in np.flatnonzero(matching).tolist():
        matching[index] = pattern.search(timeline.labels[index].name) is not None
    return matching


def operator_labels(timeline: Timeline) -> Mask:
    # Old Kineto files a step under the operators too.
    return labels_matching(timeline, re.compile(f"^(?!{STEP_PREFIX})"), Kind.OPERATOR)
