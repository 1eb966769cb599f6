"""The summary of a recording that is too large to hold, made from one slice at a time.

A span that is open at the end of a slice appears again in the next one, with its true start. Its
self time is counted in each slice, for the new part only. Its count and total time are added in the
last slice that has it, because only then is it known whether the span folds.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tickline import _kernels
from tickline._analysis.costs import SpanCosts
from tickline._analysis.names import FOLDABLE_KINDS
from tickline._analysis.summary.columns import RowColumns
from tickline._analysis.summary.torch_table import TableContext
from tickline._analysis.summary.totals import Summary, group_by_name
from tickline._model.columns import Events, Int32s, Int64s, Sparse
from tickline._model.kinds import CLIPPED_BY_SLICE, Extra
from tickline._model.trace import Timeline


def summarize_slices(slices: Iterable[Timeline], raw: bool = False) -> Summary:
    columns, context = sum_slices(slices, raw)
    return Summary(columns.rows(), context)


def sum_slices(slices: Iterable[Timeline], raw: bool) -> tuple[RowColumns, TableContext]:
    """There must be a slice, and each must hold only host spans.

    Each has the labels and tracks of earlier slices.
    """
    columns: RowColumns | None = None
    context = TableContext()
    held = Events.empty()
    for timeline in slices:
        if len(held):
            timeline = timeline.replace(spans=Events.concatenate([held, timeline.spans]))
        costs = SpanCosts(timeline, raw=raw)
        held = _hold_back(costs)
        _forget_earlier_self_time(costs)
        added, _ = RowColumns.of(costs, *group_by_name(costs))
        columns = added if columns is None else _merged(columns.followed_by(added), costs.name_ids)
        context = TableContext.of(costs)
        del timeline, costs  # before the next slice is decoded
    assert columns is not None
    return columns, context


def _merged(columns: RowColumns, name_ids: Int32s) -> RowColumns:
    """Add each row to the first one of its name."""
    group, groups = name_ids[columns.label], len(name_ids)
    first = _kernels.earliest_by(group, np.arange(len(group)), groups)
    first = np.sort(first[first >= 0])
    sums = {
        name: _kernels.sum_by(group, column, groups)[group[first]]
        for name, column in columns.sums.items()
    }
    return replace(columns.take(first), sums=sums)


def _hold_back(costs: SpanCosts) -> Events:
    """Leave unfinished spans out of this slice's counts, and return the spans to carry over.

    An operator folds if it has exactly one child, so the first two children of each unfinished
    operator are carried into the next slice, and are counted there.
    """
    spans = costs.timeline.spans
    clipped = spans.extra(Extra.CLIPPED)
    unfinished = clipped.rows[clipped.values == CLIPPED_BY_SLICE]
    foldable = unfinished[costs.timeline.labels_of(*FOLDABLE_KINDS)[spans.label[unfinished]]]
    children = np.flatnonzero(np.isin(costs.parent, foldable)) if len(foldable) else foldable
    children = children[np.argsort(costs.parent[children], kind="stable")]
    parents = costs.parent[children]
    among_first_two = np.arange(len(children)) - np.searchsorted(parents, parents) < 2
    carried = np.setdiff1d(children[among_first_two], unfinished)

    for name in ("count", "total_ns"):
        costs.columns[name] = costs.columns[name].copy()
        costs.columns[name][np.append(unfinished, carried)] = 0
    held = replace(spans, extras={}).take(carried)
    return replace(held, extras={Extra.CONTINUED: Sparse(np.arange(len(held)), held.duration)})


def _forget_earlier_self_time(costs: SpanCosts) -> None:
    spans = costs.timeline.spans
    earlier = spans.extra(Extra.CONTINUED)
    rows: Int64s = earlier.rows
    outside = costs.tree.outside[rows]
    _, counted = _kernels.nest(spans.start[rows], earlier.values, spans.track[rows], outside)
    costs.columns["self_ns"][rows] -= counted
