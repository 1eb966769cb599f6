"""Gradients that are prepared or computed, and that nobody uses."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tickline._analysis.backward import backward_labels, backward_passes, forward_operators
from tickline._analysis.explain.diagnosis import Diagnosis, largest, mostly_in
from tickline._analysis.explain.lines import lines_of, samples_in, times_of
from tickline._analysis.intervals import union_of
from tickline._analysis.names import labels_matching, optimizer_step_labels
from tickline._analysis.run import Run
from tickline._analysis.sliced_run import summed
from tickline._analysis.slices import Slice
from tickline._analysis.tasks import group_rows
from tickline._model.columns import Int64s
from tickline._model.kinds import Extra, Kind
from tickline._model.trace import rows_labelled
from tickline._text.phrases import percent

# What no_grad saves of a forward pass depends on how long its graph is kept, so it is not
# predicted. This share only ranks the finding.
_GRAPH_SHARE = 1 / 3
_STORES_GRADIENT = re.compile(r"^torch::autograd::AccumulateGrad$")
# For each optimizer, operators of which the first that it runs is run once for each parameter.
_ONCE_A_PARAMETER = {
    **dict.fromkeys(("Adam", "AdamW", "Adagrad", "RMSprop"), ("aten::addcdiv_", "aten::add_")),
    "SGD": ("aten::mul_", "aten::add_"),
}


class Waste(NamedTuple):
    cost: int
    by_code: Counter[str]
    seen: Int64s  # the samples that were taken in it


def graphs_in(run: Run, part: Slice) -> Waste:
    """The forward operators that made nodes of a graph, none of which ever ran."""
    spans, rows = part.spans, forward_operators(part.timeline)
    rows = rows[~part.backward.is_inside[rows] & run.own_tracks[spans.track[rows]]]
    number = spans.extra(Extra.SEQUENCE).at(rows)
    # An operator has the number that the next node will get, so it made one if that then rises.
    made = (np.diff(number) > 0) & (np.diff(spans.track[rows]) == 0)
    maker = part.outermost_operator[rows[:-1][made]].astype(np.int64)
    was_used = np.isin(number[:-1][made], part.backward.number)
    unused = np.setdiff1d(maker[~was_used], maker[was_used])
    return _waste(run, part, part.own(unused[unused >= 0]))


def unused_graphs(run: Run) -> Iterator[Diagnosis]:
    if run.detail.is_partial and run.steps is None and _ever_runs_backward(run):
        return  # a forward pass may have been recorded without its backward pass
    waste = _added_up(run.measured(graphs_in))
    share = percent(waste.cost, run.working.length)
    if waste.cost:
        yield Diagnosis(
            "unused_gradients",
            share,
            f"Forward passes that recorded a graph, and had no backward pass, took {share} of "
            f"{run.working_name}{mostly_in(largest(waste.by_code))}.",
            "Run them under `with torch.no_grad():`. That saves recording the graph, and frees its "
            "tensors at once.",
            int(_GRAPH_SHARE * waste.cost),
            largest(waste.by_code),
            lines=lines_of(run, times_of(run, [waste.seen]), waste.cost),
        )


def _ever_runs_backward(run: Run) -> bool:
    is_sampled = any(frame.called.endswith("run_backward") for frame in run.samples.frames)
    return is_sampled or bool(run.census.calls[backward_labels(run.head)].any())


def unapplied_in(run: Run, part: Slice) -> Waste:
    """The end of each backward pass, after it has as many gradients as the next update applies.

    In a GAN one of the two passes always has more, so it counts only if every pass does.
    """
    spans, timeline = part.spans, part.timeline

    def own(rows: Int64s) -> Int64s:
        rows = rows[run.own_tracks[spans.track[rows]]]
        return rows[np.argsort(spans.start[rows], kind="stable")]

    nodes, begins = backward_passes(timeline)
    passes = spans.start[own(nodes[begins])]
    stored = spans.start[
        own(rows_labelled(spans, labels_matching(timeline, _STORES_GRADIENT, Kind.OPERATOR)))
    ]
    updates = own(rows_labelled(spans, optimizer_step_labels(timeline)))
    if not len(passes) or not len(updates) or not len(stored):
        return _waste(run, part, updates[:0])
    # Several optimizers may follow one pass, and several passes may precede them.
    follows = passes.searchsorted(spans.start[updates]) - 1
    updated = _parameters_updated(part, updates)
    applied = np.bincount(follows + 1, np.where(updated > 0, updated, np.inf), len(passes) + 1)[1:]
    last_passes = np.unique(follows[follows >= 0])
    if not len(last_passes):
        return _waste(run, part, updates[:0])
    counted = np.arange(last_passes[-1] + 1)
    last_pass = last_passes[last_passes.searchsorted(counted)]
    applied = applied[last_pass]
    bounds = stored.searchsorted(np.append(passes, stored[-1] + 1))
    first, last = bounds[counted], bounds[counted + 1]
    has_more = last - first > applied
    if has_more.mean() < 0.9:
        return _waste(run, part, updates[:0])
    if run.steps is not None:  # a generator's pass comes second, and needs all that it computes
        step = run.steps.bounds.start.searchsorted(passes[counted], "right")
        has_more &= last_pass == last_pass[step.searchsorted(step)]
    needed = (first + applied)[has_more].astype(np.int64)
    tails = union_of(stored[needed - 1], stored[last[has_more] - 1])
    nodes = part.backward.rows[part.backward.is_outermost]
    return _waste(run, part, part.own(nodes[tails.covers(spans.start[nodes])]))


def _parameters_updated(part: Slice, updates: Int64s) -> Int64s:
    """For each update, or 0 if its operators do not show that."""
    spans, names, counts = (
        part.spans,
        np.array(part.names, object),
        np.zeros(len(updates), np.int64),
    )
    for label, own in group_rows(spans.label[updates]):
        optimizer = part.names[label].partition("#")[2].removesuffix(".step")
        for operator in reversed(_ONCE_A_PARAMETER.get(optimizer, ())):
            starts = np.sort(spans.start[rows_labelled(spans, names == operator)])
            found = starts.searchsorted(spans.end(updates[own])) - starts.searchsorted(
                spans.start[updates[own]]
            )
            counts[own] = np.where(found > 0, found, counts[own])
    return counts


def unapplied_gradients(run: Run) -> Iterator[Diagnosis]:
    waste = _added_up(run.measured(unapplied_in))
    share = percent(waste.cost, run.steady_ns)
    if waste.cost:
        yield Diagnosis(
            "unused_gradients",
            share,
            "The backward pass computes gradients for parameters that the optimizer does not "
            f"update. That took about {share} of {run.steady_name}.",
            "Call requires_grad_(False) on the part that is frozen, or .detach() its output.",
            waste.cost,
            largest(waste.by_code),
            lines=lines_of(run, times_of(run, [waste.seen]), waste.cost),
        )


def _waste(run: Run, part: Slice, rows: Int64s) -> Waste:
    """An evaluation may lie outside the steady steps, so those do not bound it."""
    times = run.working.overlap(part.spans.start[rows], part.spans.end(rows))
    if run.detail.is_partial and len(rows):
        times = np.maximum(times, run.detail.time_of(part, rows))
    return Waste(int(times.sum()), part.by_code(times, rows), samples_in(run, part, rows))


def _added_up(parts: list[Waste]) -> Waste:
    costs, by_code, seen = zip(*parts, strict=True)
    return Waste(sum(costs), summed(by_code), np.concatenate(seen))


CHECKS, MEASURES = (unapplied_gradients, unused_graphs), (graphs_in, unapplied_in)
