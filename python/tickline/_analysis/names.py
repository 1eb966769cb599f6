"""How labels become the rows of a summary, by torch.profiler's rules."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tickline import _kernels
from tickline._model.columns import Int32s, Int64s, Mask
from tickline._model.detail import pids_lacking_operators
from tickline._model.kinds import LAUNCH_KINDS, Kind
from tickline._model.metadata import muted_calls_in
from tickline._model.trace import Label, Timeline

STEP_PREFIX = "ProfilerStep#"
STEP_ROW = "ProfilerStep*"
# The kinds that torch's own annotations may have, depending on who wrote the trace.
ANNOTATION_KINDS = (Kind.SCOPE, Kind.OPERATOR, Kind.SPAN)
FOLDABLE_KINDS = (Kind.OPERATOR, Kind.SCOPE)

NO_SPAN = "(outside any span)"
MODULE_PREFIX = "nn.Module: "

_DATA_WAIT = re.compile(r"^enumerate\(Data(Loader|Pipe)\)")
_OPTIMIZER = re.compile(r"^Optimizer\.(step|zero_grad)#")
_OPTIMIZER_STEP = re.compile(r"^Optimizer\.step#")
# Old versions of Kineto give ProfilerStep spans the category of an operator.
_OPERATOR = re.compile(f"^(?!{STEP_PREFIX})")
_LAYERS = re.compile(
    r"^aten::(linear|conv[123]d|layer_norm|scaled_dot_product_attention"
    r"|_transformer_encoder_layer_fwd)$"
)
_ATEN = re.compile(r"^aten::")
_LAUNCHES_KERNEL = re.compile(r"Launch(Cooperative)?Kernel")
_REPLAYS = re.compile(r"GraphLaunch")
_COMPILE = re.compile(r"compile_inner \(dynamo_timed\)$")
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


def bookkeeping_labels(timeline: Timeline) -> Mask:
    return timeline.labels.named(_BOOKKEEPING, Kind.OPERATOR)


def muted_labels(timeline: Timeline) -> Mask:
    if muted := muted_calls_in(timeline.metadata):
        return timeline.labels.named(muted, Kind.CALL, Kind.IMPORT)
    return np.zeros(len(timeline.labels), bool)


def partial_labels(timeline: Timeline) -> Mask:
    """The functions and operators of which an overhead budget let only some calls be recorded."""
    if pids_lacking_operators(timeline.metadata):
        return muted_labels(timeline) | timeline.labels_of(Kind.OPERATOR)
    return muted_labels(timeline)


def has_partial_rows(timeline: Timeline) -> bool:
    return bool(muted_calls_in(timeline.metadata) or pids_lacking_operators(timeline.metadata))


def partial_names(timeline: Timeline, *, raw: bool) -> frozenset[str]:
    """The names of the rows that those are counted in."""
    names = timeline.labels.names_where(partial_labels(timeline))
    return frozenset(names if raw else map(_as_row_name, names))


def row_name(label: Label) -> str:
    return _as_row_name(label.name)


def row_names(timeline: Timeline) -> list[str]:
    """`row_name` of every label."""
    labels = timeline.labels
    # Few names can change, and looking at the first letter is the quickest way to rule one out.
    return labels.derived(
        row_names, lambda: [_as_row_name(x) if x[:1] in "P_" else x for x in labels.names]
    )


def _as_row_name(name: str) -> str:
    if name.startswith(STEP_PREFIX):
        return STEP_ROW
    return _kernels.demangle(name) if name.startswith("_Z") else name


def first_alike(names: Sequence[str]) -> Int32s:
    """For each name, the index at which it first occurs."""
    firsts = np.arange(len(names), dtype=np.int32)
    # Sorting the hashes is several times quicker than filling a dict of a million names, and only
    # names that share a hash can be equal.
    hashes = np.fromiter(map(hash, names), np.int64, len(names))
    ordered = np.sort(hashes)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        nearest = np.minimum(np.searchsorted(repeated, hashes), len(repeated) - 1)
        suspects = np.flatnonzero(repeated[nearest] == hashes).tolist()
        seen: dict[str, int] = {}
        firsts[suspects] = [seen.setdefault(names[at], at) for at in suspects]
    return firsts


def labels_matching(timeline: Timeline, pattern: re.Pattern[str], *kinds: Kind) -> Mask:
    """The labels of these kinds in whose name `pattern` is found."""

    def find() -> Mask:
        matching = timeline.labels_of(*kinds)
        if names := timeline.labels.names_where(matching):
            matching[matching] = list(map(bool, map(pattern.search, names)))
        return matching

    return timeline.labels.derived((pattern.pattern, kinds), find).copy()


def sum_by_name(label: Int32s, values: Int64s, names: Sequence[str]) -> Counter[str]:
    by_label = _kernels.sum_by(label, values, len(names))
    by_name: Counter[str] = Counter()
    for index in np.flatnonzero(by_label).tolist():
        by_name[names[index]] += int(by_label[index])
    return by_name


def largest_first(sums: Counter[str]) -> list[tuple[str, int]]:
    """Equal sums are ordered by name, and not by the slice in which each was first seen."""
    return sorted(sums.items(), key=lambda item: (-item[1], item[0]))


def data_wait_labels(timeline: Timeline) -> Mask:
    """The span in which a DataLoader fetches a batch."""
    return labels_matching(timeline, _DATA_WAIT, *ANNOTATION_KINDS)


def failed_allocation_labels(timeline: Timeline) -> Mask:
    return timeline.labels.named(frozenset({"[OutOfMemory]"}), Kind.ALLOCATION)


def optimizer_labels(timeline: Timeline) -> Mask:
    return labels_matching(timeline, _OPTIMIZER, *ANNOTATION_KINDS)


def optimizer_step_labels(timeline: Timeline) -> Mask:
    return labels_matching(timeline, _OPTIMIZER_STEP, *ANNOTATION_KINDS)


def operator_labels(timeline: Timeline) -> Mask:
    return labels_matching(timeline, _OPERATOR, Kind.OPERATOR)


def aten_labels(timeline: Timeline) -> Mask:
    return labels_matching(timeline, _ATEN, Kind.OPERATOR)


def module_labels(timeline: Timeline) -> Mask:
    names = timeline.labels.names
    return timeline.labels.derived(
        module_labels, lambda: np.array([x.startswith(MODULE_PREFIX) for x in names], bool)
    )


def kernel_launch_labels(timeline: Timeline) -> Mask:
    return labels_matching(timeline, _LAUNCHES_KERNEL, *LAUNCH_KINDS)


def replay_labels(timeline: Timeline) -> Mask:
    """The calls that launch a device's graph."""
    return labels_matching(timeline, _REPLAYS, *LAUNCH_KINDS)


def layer_labels(timeline: Timeline) -> Mask:
    """The operators that only a model's forward pass calls."""
    return labels_matching(timeline, _LAYERS, Kind.OPERATOR)


def compile_labels(timeline: Timeline) -> Mask:
    """The span around each of torch.compile's compilations."""
    return labels_matching(timeline, _COMPILE, *ANNOTATION_KINDS)
