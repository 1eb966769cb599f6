"""Which forward operator each node of the backward pass belongs to."""

from __future__ import annotations

import numpy as np

from tickline._model.columns import NO_ROWS, Int64s, Sparse
from tickline._model.kinds import Extra
from tickline._model.operator_inputs import classify
from tickline._model.trace import Timeline

_SEQUENCE_BITS = 40  # as many as a record holds


def autograd_links(timeline: Timeline) -> tuple[Int64s, Int64s]:
    """The rows of forward operators, and beside each the row of a backward node that it made.

    Each thread numbers its own operators, so a node also names its forward thread, as "Fwd tid".
    """
    spans = timeline.spans
    numbered = spans.extra(Extra.SEQUENCE)
    if not len(numbered.rows):
        return NO_ROWS, NO_ROWS
    which, tids = classify(timeline, "Fwd tid", lambda tid: tid if type(tid) is int else None)
    is_node = which[numbered.rows] > 0
    if not is_node.any():
        return NO_ROWS, NO_ROWS
    is_forward = classify(timeline, "Fwd thread id", bool)[0][numbered.rows] == 0
    nodes, forward = numbered.where(is_node), numbered.where(is_forward)

    threads: dict[object, int] = {}
    of_track = np.array(
        [threads.setdefault((x.process, x.tid), len(threads)) for x in timeline.tracks]
    )
    keys = of_track[spans.track[forward.rows]] << _SEQUENCE_BITS | forward.values
    # Operators that need no gradient carry the next number too; the last with it made the node.
    # Both columns are nearly in order already, which a stable sort is quick at.
    order = np.argsort(spans.start[forward.rows], kind="stable")
    order = order[np.argsort(keys[order], kind="stable")]
    last = order[np.diff(keys[order], append=-1) != 0]
    makers = Sparse(keys[last], forward.rows[last])

    pairs, position = np.unique(
        spans.track[nodes.rows] * len(tids) + which[nodes.rows], False, True
    )
    places = [
        (timeline.tracks[pair // len(tids)].process, tids[pair % len(tids)]) for pair in pairs
    ]
    found = np.full(len(nodes.rows), -1)
    # The track of an asyncio task has no tid, so those are tried for the nodes that are left.
    for tried in (places, [(process, None) for process, _ in places]):
        thread = np.array([threads.get(place, len(threads)) for place in tried], np.int64)
        found = np.where(
            found >= 0, found, makers.at(thread[position] << _SEQUENCE_BITS | nodes.values)
        )
    linked = (found >= 0) & (spans.start[found] < spans.start[nodes.rows])
    return found[linked], nodes.rows[linked]
