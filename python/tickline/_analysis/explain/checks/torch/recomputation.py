"""Forward operators that run again in the backward pass, as with activation checkpointing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from tickline import _kernels
from tickline._analysis.backward import backward_labels, forward_operators
from tickline._analysis.explain.diagnosis import Diagnosis, Remedy, largest, mostly_in
from tickline._analysis.explain.lines import lines_of, samples_in, times_of
from tickline._analysis.names import layer_labels
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._analysis.sliced_run import summed
from tickline._analysis.slices import Slice
from tickline._model.columns import Int64s
from tickline._text.phrases import percent


def times_in(run: Run, part: Slice) -> tuple[int, Counter[str], Int64s]:
    """The steady time that recomputing took, the same by operator, and the samples in it."""
    rows = _recomputed(part)
    seen = samples_in(run, part, rows)
    if not len(rows):
        return 0, Counter(), seen
    times = run.detail.time_of(part, rows)
    return run.detail.cost_of(part, _with_tasks(part, rows)), part.by_name(times, rows), seen


def recomputation(run: Run) -> Iterator[Diagnosis]:
    costs, by_name, seen = zip(*run.measured(times_in), strict=True)
    if not (cost := sum(costs)):
        return
    share, evidence = percent(cost, run.steady_ns), largest(summed(by_name))
    yield Diagnosis(
        "recomputation",
        share,
        f"Running forward operators again in the backward pass took {share} of {run.steady_name}"
        f"{mostly_in(evidence)}.",
        "Gradient checkpointing spends this time to save memory. If the activations fit, turn it "
        "off, or use it on fewer layers.",
        cost,
        evidence,
        remedy=Remedy("Keeping the activations", _without_recomputing, needs_operators=True),
        lines=lines_of(run, times_of(run, seen), cost),
    )


def _without_recomputing(part: Slice) -> Change:
    """The Python code between the operators goes too, and in a small model it takes longer."""
    spans, rows = part.spans, _recomputed(part)
    node = part.tree.inside(backward_labels(part.timeline))[rows]
    follows = np.append(np.diff(node) == 0, False)[: len(rows)]
    change = Change.of_spans(spans, _with_tasks(part, rows))
    change.end[np.flatnonzero(follows)] = spans.start[rows[1:][follows[:-1]]]
    return change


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
    # No derivative calls a layer, so those tell a second forward pass from `create_graph=True`.
    is_layer = layer_labels(timeline)[spans.label[rows]]
    node = part.tree.inside(backward_labels(timeline))[rows]
    rows = rows[np.isin(node, node[is_layer & (node >= 0)])]
    return part.own(rows[~np.isin(part.tree.parent[rows], rows)])


CHECKS, MEASURES = (recomputation,), (times_in,)
