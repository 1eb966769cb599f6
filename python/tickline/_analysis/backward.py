"""The spans of autograd's backward pass, and the forward operators that they belong to."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from tickline import _kernels
from tickline._analysis.names import labels_matching, operator_labels
from tickline._analysis.tree import Tree
from tickline._model.autograd import autograd_links
from tickline._model.columns import Int32s, Int64s, Mask
from tickline._model.kinds import Extra, Kind
from tickline._model.trace import Timeline, rows_labelled

# The engine's span around each node, the bare nodes of older traces, and DDP's work on gradients.
_BACKWARD = re.compile(
    r"^autograd::engine::|^\w+Backward\d*$|^torch::autograd::|^torch\W+distributed\W.*reducer"
)
_ENGINE = re.compile(r"^autograd::engine::evaluate_function")


class Backward(NamedTuple):
    """The nodes of the backward pass. A node's row is the engine's span around it, if any."""

    rows: Int64s
    number: Int64s  # autograd's sequence number, or -1
    forward: Int64s  # the row of its forward operator, or -1
    is_outermost: Mask  # checkpointing runs a whole backward pass inside a node
    is_inside: Mask  # over all spans


def backward_labels(timeline: Timeline) -> Mask:
    return labels_matching(timeline, _BACKWARD, Kind.OPERATOR, Kind.SCOPE)


def find_backward(timeline: Timeline, tree: Tree) -> Backward:
    spans, is_backward = timeline.spans, backward_labels(timeline)
    outermost = tree.outermost(is_backward)
    is_node = labels_matching(timeline, _ENGINE, Kind.OPERATOR, Kind.SCOPE)[spans.label]
    is_node |= outermost == np.arange(len(spans))
    rows = np.flatnonzero(is_node)
    node_of = np.searchsorted(rows, _kernels.nearest_member(tree.parent, is_node))

    def of_node(found: Int64s) -> Mask:
        """The engine's span may leave the sequence number to a child, which hooks may precede."""
        return is_backward[spans.label[found]] & (is_node[found] | is_node[tree.parent[found]])

    numbers = spans.extra(Extra.SEQUENCE)
    own, wanted = numbers.where(of_node(numbers.rows)), np.full(len(rows), -1)
    np.maximum.at(wanted, node_of[own.rows], own.values)
    candidates = numbers.where(~is_backward[spans.label[numbers.rows]])
    is_outermost, forward = outermost[rows] == rows, np.full(len(rows), -1)
    # The operators that an inner node belongs to were themselves run in the backward pass.
    for is_inner in (False, True):
        chosen = is_outermost != is_inner
        makers = candidates.where((outermost[candidates.rows] >= 0) == is_inner)
        forward[chosen] = _latest_before(timeline, *makers, rows[chosen], wanted[chosen])
    if len(np.unique(spans.track[candidates.rows])) > 1:
        # Each thread has its own numbers. Our own traces say which thread a node came from.
        made_by, nodes = autograd_links(timeline)
        forward[node_of[nodes[of_node(nodes)]]] = made_by[of_node(nodes)]
    return Backward(rows, wanted, forward, is_outermost, outermost >= 0)


def forward_operators(timeline: Timeline) -> Int64s:
    """The operators that ran while gradients were being recorded, and so have a sequence number."""
    numbers = timeline.spans.extra(Extra.SEQUENCE)
    is_node = backward_labels(timeline)[timeline.spans.label[numbers.rows]]
    return numbers.where(~is_node & (numbers.values >= 0)).rows


def charged_operators(timeline: Timeline, tree: Tree, outermost: Int32s) -> Int32s:
    """`outermost` has each span's outermost operator. This changes it where a node recomputes.

    With checkpointing, the first node that needs an activation runs a block's forward pass again,
    and may run its backward pass too. Those operators and nodes get their own time.
    """
    spans, is_backward = timeline.spans, backward_labels(timeline)
    is_operator = operator_labels(timeline)
    rows = forward_operators(timeline)
    rows = rows[is_operator[spans.label[rows]] & (outermost[rows] != rows)]
    rows = rows[is_backward[spans.label[outermost[rows]]]]
    if not len(rows):
        return outermost
    is_charged = outermost == np.arange(len(spans))
    is_charged[rows] = is_backward[spans.label[tree.nearest(tree.parent[rows], is_operator)]]
    is_charged[rows_labelled(spans, labels_matching(timeline, _ENGINE, Kind.OPERATOR))] = True
    return _kernels.nearest_member(tree.parent, is_charged)


def backward_passes(timeline: Timeline) -> tuple[Int64s, Mask]:
    """The nodes that have a sequence number, and which of them begin a backward pass.

    A pass runs its nodes from the newest to the oldest, so a new one begins where the number rises.
    """
    numbers = timeline.spans.extra(Extra.SEQUENCE)
    is_node = backward_labels(timeline)[timeline.spans.label[numbers.rows]]
    rows, values = numbers.where(is_node & (numbers.values >= 0))
    is_new_track = np.diff(timeline.spans.track[rows], prepend=-1) != 0
    return rows, is_new_track | (np.diff(values, prepend=-1) > 0)


def _latest_before(
    timeline: Timeline, candidates: Int64s, numbers: Int64s, nodes: Int64s, wanted: Int64s
) -> Int64s:
    """For each node, the last candidate of its process to start before it with its number.

    Operators that need no gradient have the number of the next one that does, so it is the last.
    """
    if not len(candidates) or not len(nodes):
        return np.full(len(nodes), -1)
    spans = timeline.spans
    rows, number = np.append(candidates, nodes), np.append(numbers, wanted)
    source = timeline.track_sources()[spans.track[rows]]
    order = np.lexsort((spans.start[rows], number, source))
    is_candidate = order < len(candidates)
    latest = order[np.maximum.accumulate(np.where(is_candidate, np.arange(len(order)), 0))]
    matches = (latest < len(candidates)) & (number[latest] == number[order])
    matches &= (source[latest] == source[order]) & (number[order] >= 0)
    found = np.empty(len(rows), np.int64)
    found[order] = np.where(matches, rows[latest], -1)
    return found[len(candidates) :]
