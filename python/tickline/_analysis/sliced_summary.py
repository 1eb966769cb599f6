"""The summary of a recording that is too large to hold, from one slice of it at a time.

A span that is open at a slice's edge comes again in the next slice, from its true start. Self time
is counted slice by slice, for the part that is new. A span's count and total wait for the last
slice that has it, because only then is it known whether it folds.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tickline import _kernels
from tickline._analysis.costs import SpanCosts
from tickline._analysis.names import FOLDABLE_KINDS
from tickline._analysis.rows import Row
from tickline._analysis.summary import Summary, group_by_name, sum_groups
from tickline._analysis.torch_table import TableContext
from tickline._model.columns import Events, Int64s, Sparse
from tickline._model.kinds import Extra
from tickline._model.trace import Timeline

_CLIPPED_BY_SLICE = 2  # as in csrc/capture/decoder.h


def summarize_slices(slices: Iterable[Timeline], raw: bool = False) -> Summary:
    """The slices hold host spans alone, each with all the labels and tracks of those before it."""
    rows: dict[str, Row] = {}
    context = TableContext()
    held = Events.empty()
    for timeline in slices:
        if len(held):
            timeline = timeline.replace(spans=Events.concatenate([held, timeline.spans]))
        costs = SpanCosts(timeline, raw=raw)
        held = _hold_back(costs)
        _forget_earlier_self_time(costs)
        for row in sum_groups(costs, *group_by_name(costs)).values():
            if rows.setdefault(row.key, row) is not row:
                rows[row.key]._add(row)
        context = TableContext.of(costs)
        del timeline, costs  # before the next slice is decoded
    return Summary(rows.values(), context)


def _hold_back(costs: SpanCosts) -> Events:
    """Put off the open spans' counts, and return the finished spans that must come again.

    Those are the first two children of each open span that could fold: they decide whether it does.
    """
    spans = costs.timeline.spans
    clipped = spans.extra(Extra.CLIPPED)
    unfinished = clipped.rows[clipped.values == _CLIPPED_BY_SLICE]
    foldable = unfinished[costs.timeline.labels_of(*FOLDABLE_KINDS)[spans.label[unfinished]]]
    children = np.flatnonzero(np.isin(costs.parent, foldable)) if len(foldable) else foldable
    children = children[np.argsort(costs.parent[children], kind="stable")]
    parents = costs.parent[children]
    among_first_two = np.arange(len(children)) - np.searchsorted(parents, parents) < 2
    witnesses = np.setdiff1d(children[among_first_two], unfinished)

    for name in ("count", "total_ns"):
        costs.columns[name] = costs.columns[name].copy()
        costs.columns[name][np.append(unfinished, witnesses)] = 0
    held = replace(spans, extras={}).take(witnesses)
    return replace(held, extras={Extra.CONTINUED: Sparse(np.arange(len(held)), held.duration)})


def _forget_earlier_self_time(costs: SpanCosts) -> None:
    spans = costs.timeline.spans
    earlier = spans.extra(Extra.CONTINUED)
    rows: Int64s = earlier.rows
    outside = costs.tree.outside[rows]
    _, counted = _kernels.nest(spans.start[rows], earlier.values, spans.track[rows], outside)
    costs.columns["self_ns"][rows] -= counted
