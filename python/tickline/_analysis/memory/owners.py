"""Which operator, and which of the user's code, asked for each block."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tickline._analysis.memory.allocations import Allocations
from tickline._analysis.names import operator_labels, row_name
from tickline._analysis.tasks import group_rows
from tickline._analysis.tree import Tree
from tickline._analysis.user_code import user_labels
from tickline._model.columns import Int32s, Int64s
from tickline._model.trace import Timeline

NO_OPERATOR = "(no operator)"
NO_CODE = "(no function or span of yours)"


class Share(NamedTuple):
    names: tuple[str, ...]
    blocks: int
    bytes: int


class Owners:
    def __init__(self, timeline: Timeline, tree: Tree) -> None:
        self._timeline = timeline
        self._tree = tree
        # The innermost operator is nearly always aten::empty, which says nothing.
        self.operator = tree.outermost(operator_labels(timeline)), NO_OPERATOR
        self.code = tree.inside(user_labels(timeline)), NO_CODE

    def shares(
        self, events: Allocations, blocks: Int64s, *kinds: tuple[Int32s, str]
    ) -> Sequence[Share]:
        """The blocks, grouped by `self.operator`, `self.code` or both, largest group first."""
        timeline, rows = self._timeline, events.rows[blocks]
        span = self._tree.innermost_at(timeline.marks.track[rows], timeline.marks.start[rows])
        label_of = np.append(timeline.spans.label, [-1])
        labels = np.array([label_of[np.append(owner, [-1])[span]] for owner, _ in kinds])
        key = np.zeros(len(rows), np.int64)
        for column in labels:
            key = key * (len(timeline.labels) + 1) + column + 1
        counts: Counter[tuple[str, ...]] = Counter()
        sizes: Counter[tuple[str, ...]] = Counter()
        for _, group in group_rows(key):
            names = tuple(
                missing if label < 0 else row_name(timeline.labels[label])
                for label, (_, missing) in zip(labels[:, group[0]].tolist(), kinds, strict=True)
            )
            counts[names] += len(group)
            sizes[names] += int(events.size[blocks[group]].sum())
        return [Share(names, counts[names], size) for names, size in sizes.most_common()]
