"""The paths through a tree of spans."""

from __future__ import annotations

import numpy as np

from tickline import _kernels
from tickline._analysis.costs import SpanCosts
from tickline._model.autograd import autograd_links
from tickline._model.columns import Int32s, Int64s, Mask
from tickline._model.kinds import Extra, Kind
from tickline._model.trace import Timeline, rows_labelled

_ENGINE_PREFIX = "autograd::engine::evaluate_function"


def autograd_engine_rows(timeline: Timeline) -> Int64s:
    """The engine's spans around backward nodes. Each is followed by its node."""
    is_engine = np.array([x.name.startswith(_ENGINE_PREFIX) for x in timeline.labels], bool)
    rows = rows_labelled(timeline.spans, is_engine)
    return rows[rows + 1 < len(timeline.spans)]


def sequence_numbers(timeline: Timeline) -> Int64s:
    """Autograd's number for each span, or -1. As in torch, the engine's span has its node's."""
    numbers: Int64s = timeline.spans.extra(Extra.SEQUENCE).dense(len(timeline.spans), -1)
    engine = autograd_engine_rows(timeline)
    numbers[engine] = numbers[engine + 1]
    return numbers


class Paths:
    """Numbers the distinct paths through the tree, counting only the spans that are `members`.

    `ending_at` has the number of each span's path: its ancestors that are members, and itself if it
    is one.
    """

    def __init__(self, costs: SpanCosts, members: Mask) -> None:
        self._names = costs.names
        self._links: list[tuple[int, int]] = []  # each path's parent path, and its last label
        label = costs.timeline.spans.label
        closest = np.append(_kernels.nearest_member(costs.parent, members), [-1])
        rows = np.flatnonzero(members)
        above = closest[costs.parent[rows]]
        by_parent = np.argsort(above, kind="stable")
        rows, above = rows[by_parent], above[by_parent]

        chain = np.full(len(closest), -1, np.int32)
        level = np.array([-1])
        while len(level):
            first, last = (np.searchsorted(above, level, side) for side in ("left", "right"))
            sizes = last - first
            children = np.repeat(first - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
            level = rows[children]
            keys = chain[above[children]].astype(np.int64) << 32 | label[level]
            distinct, position = np.unique(keys, return_inverse=True)
            chain[level] = len(self._links) + position
            self._links += [divmod(key, 1 << 32) for key in distinct.tolist()]
        self.ending_at: Int32s = chain[closest[:-1]]

    def __len__(self) -> int:
        return len(self._links)

    def names(self, chain: int, most: int = -1) -> list[str]:
        """Innermost first."""
        names: list[str] = []
        while chain >= 0 and len(names) != most:
            chain, label = self._links[chain]
            names.append(self._names[label])
        return names


class Stacks(Paths):
    """The Python calls that each span was made from.

    As in torch, backward work has the stack of the forward operator that it belongs to.
    """

    def __init__(self, costs: SpanCosts) -> None:
        timeline, parent = costs.timeline, costs.parent
        spans = timeline.spans
        super().__init__(costs, timeline.labels_of(Kind.CALL)[spans.label])
        self.of_span: Int32s = np.append(self.ending_at, np.int32(-1))[parent]
        if not len(self) or Extra.SEQUENCE not in spans.extras:
            return

        forward, backward = autograd_links(timeline)
        origin = np.full(len(spans) + 1, -1)
        origin[backward] = forward
        engine = autograd_engine_rows(timeline)
        origin[engine] = origin[engine + 1]
        origin = origin[_kernels.nearest_member(parent, origin[:-1] >= 0)]
        self.of_span[origin >= 0] = self.of_span[origin[origin >= 0]]
