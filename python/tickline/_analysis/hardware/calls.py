"""Finds the calls whose work counts, so that each piece of work counts once, and times them."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from tickline import _kernels
from tickline._analysis.combinations import combinations
from tickline._analysis.copies import copy_labels
from tickline._analysis.devices.kernels import Trait, with_trait
from tickline._analysis.hardware.attention import ATTENTION
from tickline._analysis.hardware.convolutions import CONVOLUTIONS
from tickline._analysis.hardware.elementwise import ELEMENTWISE
from tickline._analysis.hardware.products import PRODUCTS
from tickline._analysis.hardware.work import Formula, Work
from tickline._analysis.names import (
    ANNOTATION_KINDS,
    kernel_launch_labels,
    labels_matching,
    operator_labels,
)
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.tasks import kernels_not_recorded
from tickline._analysis.tensors import Inputs, UnknownError, distinct_arguments
from tickline._analysis.tree import Tree
from tickline._model.columns import Int32s, Int64s, Mask
from tickline._model.kinds import DEVICE_KINDS, Extra, Kind
from tickline._model.launches import unstamped_rows
from tickline._model.operator_inputs import META_INPUTS, classify
from tickline._model.trace import Timeline

FORMULAS = {
    f"aten::{name}": formula
    for name, formula in (PRODUCTS | CONVOLUTIONS | ATTENTION | ELEMENTWISE).items()
}

# While torch.compile traces a function, its operators run on tensors that hold no data.
_COMPILING = re.compile(r"\(dynamo_timed\)$")
_GPU_OPERATORS = re.compile(r"^aten::_?(cudnn_|miopen_|(flash|efficient)_attention_forward)")
UNSTATED, FP32_KERNEL, TF32_KERNEL = range(3)


class Calls(NamedTuple):
    """Columns over the calls that count."""

    row: Int64s  # in the spans
    work: Int32s  # an index into `works`
    works: list[Work | None]  # None where the arguments do not say
    time: Int64s  # 0 where the trace does not hold the whole of it
    track: Int32s  # that its tasks ran on, or -1
    kernel_type: Int32s  # UNSTATED, FP32_KERNEL or TF32_KERNEL
    of_task: Int64s  # for each of the slice's tasks, the position of its call here, or -1


def find_calls(part: Slice, tree: Tree, on_device: bool, among: Mask | None = None) -> Calls:
    """Those in the slice's own operators. Their times are those of device tasks, or of the host.

    Reading arguments is slow, so `among` can pick some of the tasks, whose calls alone are found.
    """
    timeline, spans = part.timeline, part.spans
    rows = _counted_rows(timeline, tree)
    if part.run is not None:
        rows = rows[part.is_own[tree.outermost(operator_labels(timeline))[rows]]]
    tasks, launcher, _ = tree.launched
    if among is not None:
        launching = _enclosing(tree, rows)[launcher[among & (launcher >= 0)]]
        rows = rows[np.unique(launching[launching >= 0])]
    rows = rows[classify(timeline.replace(spans=spans.take(rows)), META_INPUTS, bool)[0] == 0]
    call_of = _enclosing(tree, rows)
    owner = np.where(launcher >= 0, call_of[launcher], -1).astype(np.int32)

    def has_task(wanted: Mask) -> Mask:
        return np.isin(np.arange(len(rows)), owner[wanted[spans.label[tasks]]])

    if on_device:
        time = _kernels.sum_by(owner, spans.duration[tasks], len(rows))
        lost = np.concatenate(
            [call_of[kernels_not_recorded(timeline)], owner[_is_unstamped(timeline, tasks)]]
        )
        time[lost[lost >= 0]] = 0
    else:
        time = spans.duration[rows]
    time[spans.extra(Extra.CLIPPED).at(rows, 0) > 0] = 0
    track = np.full(len(rows), -1, np.int32)
    track[owner[owner >= 0]] = spans.track[tasks[owner >= 0]]
    kernel_type = np.full(len(rows), UNSTATED, np.int32)
    kernel_type[has_task(with_trait(timeline, Trait.FP32, Trait.NO_TENSOR_CORES))] = FP32_KERNEL
    kernel_type[has_task(with_trait(timeline, Trait.TF32))] = TF32_KERNEL

    # A copy to or from a device is limited by the link, and `tickline copies` reports it.
    kept = ~has_task(timeline.labels_of(Kind.DEVICE_COPY) & ~copy_labels(timeline, "DtoD"))
    work, works = _works(timeline, rows[kept])
    of_task = np.append(np.where(kept, kept.cumsum() - 1, -1), -1)[owner]
    return Calls(rows[kept], work, works, time[kept], track[kept], kernel_type[kept], of_task)


def _counted_rows(timeline: Timeline, tree: Tree) -> Int64s:
    """Of nested operators that have a formula the outermost counts, as its time holds the others'.

    The exception is an operator that calls itself, as under autocast, a dispatch mode or a tensor
    subclass. The inner call then has the types and shapes that were really used.
    """
    numbers = {name: number for number, name in enumerate(FORMULAS)}
    of_label = np.fromiter((numbers.get(x.name, -1) for x in timeline.labels), np.int32)
    of_label[~timeline.labels_of(Kind.OPERATOR)] = -1
    name = of_label[timeline.spans.label]
    compiling = tree.inside(labels_matching(timeline, _COMPILING, *ANNOTATION_KINDS))
    counts = (name >= 0) & (compiling < 0)

    def with_callers() -> tuple[Int64s, Int32s]:
        rows = np.flatnonzero(counts)
        parent = tree.parent[rows]
        return rows, np.where(parent >= 0, _kernels.nearest_member(tree.parent, counts)[parent], -1)

    rows, caller = with_callers()
    counts[caller[(caller >= 0) & (name[caller] == name[rows])]] = False
    rows, caller = with_callers()
    return rows[caller < 0]


def _enclosing(tree: Tree, rows: Int64s) -> Int64s:
    """For every span, the position in `rows` of the span that it is or is in, or -1."""
    is_member = np.zeros(len(tree.parent), bool)
    is_member[rows] = True
    member = _kernels.nearest_member(tree.parent, is_member)
    return np.where(member >= 0, np.searchsorted(rows, member), -1)


def used_a_device(run: Run) -> bool:
    """If so, an operator's time on the host is only that of launching its work."""
    timeline = run.head
    signs = timeline.labels_of(*DEVICE_KINDS)
    signs |= kernel_launch_labels(timeline)
    signs |= labels_matching(timeline, _GPU_OPERATORS, Kind.OPERATOR)
    allocates_there = (run.outline.marks.extra(Extra.DEVICE).values >= 0).any()
    return bool(allocates_there or run.census.calls[signs].any())


def _is_unstamped(timeline: Timeline, tasks: Int64s) -> Mask:
    return np.isin(tasks, unstamped_rows(timeline))


def _works(timeline: Timeline, rows: Int64s) -> tuple[Int32s, list[Work | None]]:
    given, sets = distinct_arguments(timeline, rows)
    number, pairs = combinations(timeline.spans.label[rows], given)
    return number, [
        _applied(FORMULAS[timeline.labels[label].name], Inputs(sets[at])) for label, at in pairs
    ]


def _applied(formula: Formula, inputs: Inputs) -> Work | None:
    try:
        work = formula(inputs)
    except UnknownError:
        return None
    # Only damaged shapes give more, and no real call could have finished.
    return work if max(work.flops, work.bytes) < 2**63 else None
