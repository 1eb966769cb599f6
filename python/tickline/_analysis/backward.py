"""The spans of autograd's backward pass, and the forward operators that they belong to."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from tickline._analysis.names import labels_matching
from tickline._analysis.tree import Tree
from tickline._model.autograd import autograd_links
from tickline._model.columns import Int64s, Mask
from tickline._model.kinds import Extra, Kind
from tickline._model.trace import Timeline

# The engine's span around each node, the bare nodes of older traces, and DDP's work on gradients.
_BACKWARD = re.compile(
    r"^autograd::engine::|^\w+Backward\d*$|^torch::autograd::|^torch\W+distributed\W.*reducer"
)


class Backward(NamedTuple):
    """The outermost backward spans, and for each the row of its forward operator, or -1."""

    rows: Int64s
    forward: Int64s
    is_inside: Mask  # over all spans


def backward_labels(timeline: Timeline) -> Mask:
    return labels_matching(timeline, _BACKWARD, Kind.OPERATOR, Kind.SCOPE)


def find_backward(timeline: Timeline, tree: Tree) -> Backward:
    spans = timeline.spans
    outermost = tree.outermost(backward_labels(timeline))
    rows = np.flatnonzero(outermost == np.arange(len(spans)))
    numbers = spans.extra(Extra.SEQUENCE)
    # The engine's span may leave the sequence number to its node, which is the next row.
    has_node = outermost[np.minimum(rows + 1, len(spans) - 1)] == rows
    wanted = np.maximum(numbers.at(rows), np.where(has_node, numbers.at(rows + 1), -1))
    candidates = numbers.where(outermost[numbers.rows] < 0)
    forward = _latest_before(timeline, candidates.rows, candidates.values, rows, wanted)
    if len(np.unique(spans.track[candidates.rows])) > 1:
        # Each thread has its own numbers. Our own traces say which thread a node came from.
        makers, nodes = autograd_links(timeline)
        is_outer = (nodes == outermost[nodes]) | (nodes - 1 == outermost[nodes])
        forward[np.searchsorted(rows, outermost[nodes[is_outer]])] = makers[is_outer]
    return Backward(rows, forward, outermost >= 0)


def _latest_before(
    timeline: Timeline, candidates: Int64s, numbers: Int64s, nodes: Int64s, wanted: Int64s
) -> Int64s:
    """For each node, the last candidate of its process to start before it with its number.

    Operators that need no gradient have the number of the next one that does, so it is the last.
    """
    if not len(candidates):
        return np.full(len(nodes), -1)
    spans = timeline.spans
    rows, number = np.append(candidates, nodes), np.append(numbers, wanted)
    source = np.array([track.process.source for track in timeline.tracks])[spans.track[rows]]
    order = np.lexsort((spans.start[rows], number, source))
    is_candidate = order < len(candidates)
    latest = order[np.maximum.accumulate(np.where(is_candidate, np.arange(len(order)), 0))]
    matches = (latest < len(candidates)) & (number[latest] == number[order])
    matches &= (source[latest] == source[order]) & (number[order] >= 0)
    found = np.empty(len(rows), np.int64)
    found[order] = np.where(matches, rows[latest], -1)
    return found[len(candidates) :]
