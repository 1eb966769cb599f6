"""Which forward operator each node of the backward pass belongs to."""

from __future__ import annotations

import numpy as np

from tickline._model.columns import NO_ROWS, Int64s, Sparse
from tickline._model.kinds import Extra
from tickline._model.operator_inputs import classify
from tickline._model.trace import Timeline

_SEQUENCE_BITS = 40  # the width of a sequence number in a record


def autograd_links(timeline: Timeline) -> tuple[Int64s, Int64s]:
    """Pair forward operators with the backward nodes that they made, as two arrays of rows.

    Each thread has its own sequence numbers, so a node also names its forward thread in the
    argument "Fwd tid".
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
    # An operator that needs no gradient has the same sequence number as the next one that does, so
    # the last operator with each number made the node. Both columns are nearly sorted already,
    # which makes a stable sort fast.
    order = np.argsort(spans.start[forward.rows], kind="stable")
    order = order[np.argsort(keys[order], kind="stable")]
    last = order[np.diff(keys[order], append=-1) != 0]
    makers = Sparse(keys[last], forward.rows[last])

    pairs, position = np.unique(
        spans.track[nodes.rows] * len(tids) + which[nodes.rows], return_inverse=True
    )
    places = [
        (timeline.tracks[pair // len(tids)].process, tids[pair % len(tids)]) for pair in pairs
    ]
    found = np.full(len(nodes.rows), -1)
    # The track of an asyncio task has no tid. Nodes that match no thread are matched against those.
    for tried in (places, [(process, None) for process, _ in places]):
        thread = np.array([threads.get(place, len(threads)) for place in tried], np.int64)
        found = np.where(
            found >= 0, found, makers.at(thread[position] << _SEQUENCE_BITS | nodes.values)
        )
    linked = (found >= 0) & (spans.start[found] < spans.start[nodes.rows])
    return found[linked], nodes.rows[linked]
