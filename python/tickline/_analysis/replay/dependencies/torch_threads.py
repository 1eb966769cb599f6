"""Work that torch hands to threads of its own: the backward pass, and collectives."""

from __future__ import annotations

import re

import numpy as np

from tickline._analysis.backward import backward_labels
from tickline._analysis.collectives import host_collectives
from tickline._analysis.names import labels_matching, operator_labels
from tickline._analysis.replay.chains import latest_of
from tickline._analysis.replay.graph import GraphBuilder
from tickline._analysis.run import Run
from tickline._analysis.states import waiting_labels
from tickline._analysis.tasks import group_rows
from tickline._model.columns import Int64s
from tickline._model.kinds import LAUNCH_KINDS, Kind
from tickline._model.trace import rows_labelled

_STARTS_COLLECTIVE = re.compile(r"^c10d::")


def add_autograd(builder: GraphBuilder) -> None:
    """The main thread waits through each stretch between its nodes in which autograd's works."""
    chains = builder.chains
    timeline, spans = chains.timeline, chains.timeline.spans
    is_backward = backward_labels(timeline)
    if not is_backward.any():
        return
    operators = rows_labelled(spans, operator_labels(timeline))
    firsts = operators[np.diff(spans.track[operators], prepend=-1) != 0]
    # While an overhead budget has operators off, only its launches show that such a thread works.
    is_work = operator_labels(timeline) | timeline.labels_of(*LAUNCH_KINDS)
    work = rows_labelled(spans, is_work)
    for thread in spans.track[firsts[is_backward[spans.label[firsts]]]].tolist():
        caller = chains.main_threads.get(int(chains.source_of[thread]), thread)
        if caller == thread:
            continue
        rows = work[spans.track[work] == thread]
        rows = rows[chains.tree.outermost(is_work)[rows] == rows]
        before = chains.at_or_before(np.full(len(rows), caller), spans.start[rows])
        is_new = np.diff(before, prepend=-2) != 0
        first, last, before = rows[is_new], rows[np.roll(is_new, -1)], before[is_new]
        after = chains.following(before)
        # A caller that goes on in the midst of a backward node was not waiting for it.
        after[chains.time[after] < spans.end(last)] = -1
        what = "between a thread and autograd's"
        owner = chains.owner[chains.following(before)]
        started = chains.start_of(first)
        builder.link(what, before, started, may_block=True, owner=owner, inferred=True)
        builder.link(what, chains.end_of(last), after, may_block=True, inferred=True)


def add_host_collectives(builder: GraphBuilder, run: Run) -> None:
    """A thread starts a collective with a c10d operator. Waiting for it leaves no span.

    So it is taken to wait for one that ends while it runs no operator.
    """
    chains = builder.chains
    timeline, spans = chains.timeline, chains.timeline.spans
    collectives = rows_labelled(spans, host_collectives(timeline))
    if not len(collectives):
        return
    starters = rows_labelled(spans, labels_matching(timeline, _STARTS_COLLECTIVE, Kind.OPERATOR))
    is_work = np.append(operator_labels(timeline) & ~waiting_labels(timeline), False)
    for source, chosen in group_rows(chains.source_of[spans.track[collectives]]):
        rows = collectives[chosen]
        rows = rows[np.argsort(spans.start[rows], kind="stable")]
        starter = _starters(
            builder, starters[chains.source_of[spans.track[starters]] == source], rows
        )
        starter[~run.is_detailed(spans.track[rows], spans.start[rows])] = -1
        main = chains.main_threads[source]
        thread = np.where(starter >= 0, chains.chain_of[spans.track[starter]], main)
        apart = thread != spans.track[rows]
        rows, starter, thread = rows[apart], starter[apart], thread[apart]
        began, what = chains.start_of(starter), "between a thread and a collective"
        began[starter < 0] = builder.moment(thread[starter < 0], spans.start[rows[starter < 0]])
        builder.link(what, began, chains.start_of(rows), may_block=True, inferred=True)
        after = chains.following(chains.at_or_before(thread, spans.end(rows) - 1))
        owner = chains.owner[after]
        after[is_work[np.where(owner >= 0, spans.label[owner], -1)]] = -1
        builder.link(what, chains.end_of(rows), after, may_block=True, inferred=True)


def _starters(builder: GraphBuilder, starters: Int64s, collectives: Int64s) -> Int64s:
    """Collectives begin in the order in which they were started, if the trace has them all."""
    start = builder.chains.timeline.spans.start
    starters = starters[np.argsort(start[starters], kind="stable")]
    if len(starters) == len(collectives) and (start[starters] <= start[collectives]).all():
        return starters
    groups = np.zeros(len(starters)), np.zeros(len(collectives))
    return latest_of(starters, groups[0], start[starters], groups[1], start[collectives])
