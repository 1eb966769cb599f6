"""Forward operators that run again in the backward pass, as with activation checkpointing."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from tickline import _kernels
from tickline._analysis.backward import backward_labels
from tickline._analysis.explain.diagnosis import Diagnosis, Remedy, largest
from tickline._analysis.intervals import union_of_rows
from tickline._analysis.names import labels_matching
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._model.columns import Int64s
from tickline._model.kinds import Extra, Kind
from tickline._text.phrases import percent

_LEAST_SHARE = 0.05  # of the steady time; low, since noise cannot make an operator run twice
# No derivative calls these, so they tell a second forward pass from `create_graph=True`.
_LAYERS = re.compile(r"^aten::(linear|conv[123]d|layer_norm|scaled_dot_product_attention)$")


def recomputation(run: Run) -> Iterator[Diagnosis]:
    spans, rows = run.spans, _recomputed(run)
    if not len(rows):
        return
    tasks, launcher, _ = run.tree.launched
    is_recomputed = np.zeros(len(spans), bool)
    is_recomputed[rows] = True
    within = _kernels.nearest_member(run.tree.parent, is_recomputed)
    work = np.append(rows, tasks[(launcher >= 0) & (within[launcher] >= 0)])
    cost = union_of_rows(spans, work).shared_with(run.steady)
    if not cost or cost < _LEAST_SHARE * run.steady.length:
        return
    share = percent(cost, run.steady.length)
    yield Diagnosis(
        "recomputation",
        share,
        f"Running forward operators again in the backward pass took {share} of {run.steady_name}.",
        "Gradient checkpointing spends this time to save memory. If the activations fit, turn it "
        "off, or use it on fewer layers.",
        cost,
        largest(run.by_name(run.steady.overlap(spans.start[rows], spans.end(rows)), rows)),
        remedy=Remedy("Keeping the activations", Change.of_spans(spans, work)),
    )


def _recomputed(run: Run) -> Int64s:
    """An operator has a sequence number only while gradients are being recorded."""
    spans, timeline = run.spans, run.timeline
    numbers = spans.extra(Extra.SEQUENCE)
    rows = numbers.rows[numbers.values >= 0]
    rows = rows[~backward_labels(timeline)[spans.label[rows]]]
    is_layer = labels_matching(timeline, _LAYERS, Kind.OPERATOR)[spans.label[rows]]
    node = run.tree.inside(backward_labels(timeline))[rows]
    rows = rows[np.isin(node, node[is_layer & (node >= 0)])]
    return rows[~np.isin(run.tree.parent[rows], rows)]
