"""When the host was in each phase of a training step: forward, backward and the optimizer."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tickline._analysis.detail import Detail
from tickline._analysis.intervals import Union, union_of, union_of_rows, unsorted_union
from tickline._analysis.names import (
    data_wait_labels,
    operator_labels,
    optimizer_labels,
    optimizer_step_labels,
)
from tickline._analysis.slices import Slice
from tickline._analysis.steps.bounds import StepBounds
from tickline._model.columns import Int64s
from tickline._model.trace import rows_labelled


class Phases(NamedTuple):
    forward: Union
    backward: Union
    optimizer: Union


def phase_times(part: Slice, bounds: StepBounds, detail: Detail) -> Int64s:
    """The time of each phase in each step, and then the same less our cost."""
    phases = list(map(part.within, PhaseFinder(part).phases(bounds)))
    taken = np.array([phase.overlap(bounds.start, bounds.end) for phase in phases])
    counts = np.zeros_like(taken)
    for at, phase in enumerate(phases if detail.operator_ns else ()):
        starts = np.sort(part.spans.start[detail.operators_in(part, phase) > 0])
        counts[at] = starts.searchsorted(bounds.end) - starts.searchsorted(bounds.start)
    return np.array([taken, taken - detail.operator_ns * counts])


class PhaseFinder:
    def __init__(self, part: Slice) -> None:
        self._timeline, self._tree, self._backward = part.timeline, part.tree, part.backward

    def phases(self, bounds: StepBounds) -> Phases:
        timeline, spans = self._timeline, self._timeline.spans

        is_stepping = np.zeros(len(timeline.tracks), bool)
        is_stepping[bounds.track] = True

        def on_thread(rows: Int64s) -> Int64s:
            return rows[is_stepping[spans.track[rows]]]

        updates = on_thread(rows_labelled(spans, optimizer_step_labels(timeline)))
        loading = union_of_rows(spans, on_thread(rows_labelled(spans, data_wait_labels(timeline))))
        ours = timeline.tracks_of(bounds.source)[spans.track[self._backward.rows]]
        nodes, makers = self._backward.rows[ours], self._backward.forward[ours]
        in_nodes = union_of_rows(spans, nodes)
        # An update that is given a closure runs the forward and backward passes itself.
        starts, ends = spans.start[updates], spans.end(updates)
        with_closure = updates[(in_nodes.overlap(starts, ends) > 0) & ~in_nodes.covers(starts)]
        optimizers = on_thread(rows_labelled(spans, optimizer_labels(timeline)))
        optimizer = union_of_rows(spans, np.setdiff1d(optimizers, with_closure))
        operators = on_thread(rows_labelled(spans, operator_labels(timeline)))
        operators = operators[~(optimizer | loading | in_nodes).covers(spans.start[operators])]
        operators = operators[np.argsort(spans.start[operators], kind="stable")]

        other_work = [spans.start[operators], optimizer.start, loading.start, bounds.start]
        backward = _bridged(in_nodes, np.sort(np.concatenate(other_work))) - optimizer
        # zero_grad() is no edge, since it is often called between the forward and backward passes.
        edges = [bounds.start, backward.end, ends, spans.start[with_closure], loading.end]
        forward = self._before_backward(
            backward, nodes, makers, operators, np.sort(np.concatenate(edges))
        )
        forward |= self._without_backward(bounds, backward, operators)
        forward -= loading | optimizer | backward
        optimizer |= union_of_rows(spans, with_closure) - (forward | backward | loading)
        return Phases(forward, backward, optimizer)

    def _before_backward(
        self, passes: Union, nodes: Int64s, makers: Int64s, operators: Int64s, edges: Int64s
    ) -> Union:
        """Each forward pass ends where its backward pass starts.

        It starts with the first operator that the backward pass differentiates, or with the
        outermost call around that operator. `edges` are the times that it cannot reach back past.
        """
        spans, parent = self._timeline.spans, self._tree.parent
        if not len(passes.start) or not len(operators):
            return union_of(passes.start[:0], passes.start[:0])
        earliest = edges[np.maximum(np.searchsorted(edges, passes.start, side="right") - 1, 0)]
        next_one = np.searchsorted(spans.start[operators], earliest)
        first = operators[np.minimum(next_one, len(operators) - 1)]

        which = np.maximum(np.searchsorted(passes.start, spans.start[nodes], "right") - 1, 0)
        linked = (makers >= 0) & (spans.start[makers] >= earliest[which])
        # Assigned latest first, so that the earliest operator of each pass is the one that stays.
        order = np.argsort(-spans.start[makers[linked]], kind="stable")
        first[which[linked][order]] = makers[linked][order]
        while True:
            above = parent[first]
            fits = (spans.start[above] >= earliest) & (spans.end(above) <= passes.start)
            if not (climbs := (above >= 0) & fits).any():
                break
            first = np.where(climbs, above, first)
        return unsorted_union(np.clip(spans.start[first], earliest, passes.start), passes.start)

    def _without_backward(self, bounds: StepBounds, passes: Union, operators: Int64s) -> Union:
        """In a step of inference, the forward pass is from its first operator to its last."""
        spans = self._timeline.spans
        first, last = (
            np.searchsorted(spans.start[operators], at) for at in (bounds.start, bounds.end)
        )
        chosen = (passes.overlap(bounds.start, bounds.end) == 0) & (last > first)
        reach = np.maximum.accumulate(spans.end(operators))
        return unsorted_union(spans.start[operators[first[chosen]]], reach[last[chosen] - 1])


def _bridged(pieces: Union, interruptions: Int64s) -> Union:
    """Close each gap between the pieces in which none of these sorted times falls."""
    before, after = (
        np.searchsorted(interruptions, at) for at in (pieces.end[:-1], pieces.start[1:])
    )
    end = pieces.end.copy()
    end[:-1] = np.where(before == after, pieces.start[1:], end[:-1])
    return union_of(pieces.start, end)
