"""An optimizer that takes much of each step."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from tickline._analysis.explain.account import phases_of
from tickline._analysis.explain.blame import by_name
from tickline._analysis.explain.diagnosis import Diagnosis, Evidence
from tickline._analysis.explain.lines import lines_during
from tickline._analysis.explain.wording import brief
from tickline._analysis.intervals import union_of_rows
from tickline._analysis.names import labels_matching, optimizer_step_labels
from tickline._analysis.run import Run
from tickline._model.columns import Int64s
from tickline._model.kinds import Kind
from tickline._text.phrases import percent

# Of a step. Adam takes up to a quarter in the healthy programs of benchmarks/diagnosed.
_SHARE = 0.4
# Making a dense gradient writes the whole table once, and an update reads and writes it about ten
# times. That took 2% to 22% of the updates' time for a large embedding, depending on page faults,
# and up to 2% for a small one. So the lower share counts only if one tensor dominates the update.
_DENSE_GRADIENT_SHARE, _DENSE_GRADIENT_SHARE_IF_DOMINANT = 0.03, 0.01
# Of an update, for its longest operator. That took 37% or more with one large tensor, and 14% at
# most where the largest had a seventh of the parameters.
_DOMINANT_SHARE = 0.2
_ON_ONE_TENSOR = re.compile(r"^aten::(?!_foreach_|_fused_)")
_DENSE_GRADIENT = re.compile(r"^aten::(embedding_dense_backward|_embedding_bag_dense_backward)$")
_FUSED = re.compile(r"^aten::_fused_")
CAN_FUSE = re.compile(r"#(Adam|AdamW|Adagrad|SGD)\.step")


def optimizer(run: Run) -> Iterator[Diagnosis]:
    phases, head = phases_of(run), run.head
    if (time := phases.get("optimizer", 0)) < _SHARE * sum(phases.values()) or not time:
        return
    if not len(rows := run.rows(optimizer_step_labels(head))):
        return
    updates, cost = union_of_rows(run.spans, rows) & run.steady, time * run.steady_steps
    name = by_name(run, run.spans.duration[rows], rows).most_common(1)[0][0]
    detailed = rows[run.is_detailed(run.spans.track[rows], run.spans.start[rows])]

    def total_ns(pattern: re.Pattern[str]) -> int:
        return int(run.census.total_ns[labels_matching(head, pattern, Kind.OPERATOR)].sum())

    dense = total_ns(_DENSE_GRADIENT) / run.spans.duration[detailed].sum() if len(detailed) else 0
    if dense > _DENSE_GRADIENT_SHARE or (
        dense > _DENSE_GRADIENT_SHARE_IF_DOMINANT and _one_tensor_dominates(run, detailed)
    ):
        cause = "An embedding has dense gradients, so every row of it is updated in every step."
        advice = (
            "Give the embedding sparse=True, and an optimizer that takes sparse gradients, such as "
            "SparseAdam or SGD."
        )
    elif not total_ns(_FUSED) and CAN_FUSE.search(name):
        cause = "It updates one tensor at a time, with several operators for each."
        advice = (
            "Pass fused=True to the optimizer, or use a larger batch so that it steps less often."
        )
    else:
        cause = "The model has many parameters for the work in a batch."
        advice = "Use a larger batch or accumulate gradients, so that it steps less often."
    share = percent(time, sum(phases.values()))
    yield Diagnosis(
        "optimizer",
        share,
        f"{brief(name)} took {share} of {run.steady_name}. {cause}",
        advice,
        cost,
        [Evidence(name, cost, cost)],
        lines=lines_during(run, run.main_threads, updates, cost),
    )


def _one_tensor_dominates(run: Run, updates: Int64s) -> bool:
    """Whether a single operator takes a large share of the median update."""
    middle = updates[np.argsort(run.spans.duration[updates])[[len(updates) // 2]]]
    update, longest = union_of_rows(run.spans, middle), 0
    for part in run.slices(update):
        rows = part.rows(labels_matching(run.head, _ON_ONE_TENSOR, Kind.OPERATOR))
        is_inside = update.covers(part.spans.start[rows])
        is_inside &= part.spans.track[rows] == run.spans.track[middle]
        longest = part.spans.duration[rows[is_inside]].max(initial=longest)
    return bool(longest > _DOMINANT_SHARE * update.length)


CHECKS = (optimizer,)
