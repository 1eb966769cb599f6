"""Forward operators that run again in the backward pass, as with activation checkpointing."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from tickline import _kernels
from tickline._analysis.backward import backward_labels, forward_operators
from tickline._analysis.explain.diagnosis import Diagnosis, Remedy, largest
from tickline._analysis.names import labels_matching
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._analysis.sliced_run import summed
from tickline._analysis.slices import Slice
from tickline._model.columns import Int64s
from tickline._model.kinds import Kind
from tickline._text.phrases import percent

_LEAST_SHARE = 0.05  # of the steady time; low, since noise cannot make an operator run twice
# No derivative calls these, so they tell a second forward pass from `create_graph=True`.
_LAYERS = re.compile(r"^aten::(linear|conv[123]d|layer_norm|scaled_dot_product_attention)$")


def times_in(run: Run, part: Slice) -> tuple[int, Counter[str]]:
    """The steady time that recomputing took, and the same by operator."""
    rows = _recomputed(part)
    if not len(rows):
        return 0, Counter()
    times = run.detail.time_of(part, rows)
    return run.detail.cost_of(part, _with_tasks(part, rows)), part.by_name(times, rows)


def recomputation(run: Run) -> Iterator[Diagnosis]:
    costs, by_name = zip(*run.measured(times_in), strict=True)
    cost = sum(costs)
    if not cost or cost < _LEAST_SHARE * run.steady_ns:
        return
    share = percent(cost, run.steady_ns)
    yield Diagnosis(
        "recomputation",
        share,
        f"Running forward operators again in the backward pass took {share} of {run.steady_name}.",
        "Gradient checkpointing spends this time to save memory. If the activations fit, turn it "
        "off, or use it on fewer layers.",
        cost,
        largest(summed(by_name)),
        remedy=Remedy(
            "Keeping the activations",
            lambda x: Change.of_spans(x.spans, _with_tasks(x, _recomputed(x))),
            needs_operators=True,
        ),
    )


def _with_tasks(part: Slice, rows: Int64s) -> Int64s:
    tasks, launcher, _ = part.tree.launched
    if not len(rows) or not len(tasks):
        return rows
    is_recomputed = np.zeros(len(part.spans), bool)
    is_recomputed[rows] = True
    within = _kernels.nearest_member(part.tree.parent, is_recomputed)
    return np.append(rows, tasks[(launcher >= 0) & (within[launcher] >= 0)])


def _recomputed(part: Slice) -> Int64s:
    spans, timeline, rows = part.spans, part.timeline, forward_operators(part.timeline)
    is_layer = labels_matching(timeline, _LAYERS, Kind.OPERATOR)[spans.label[rows]]
    node = part.tree.inside(backward_labels(timeline))[rows]
    rows = rows[np.isin(node, node[is_layer & (node >= 0)])]
    return part.own(rows[~np.isin(part.tree.parent[rows], rows)])
