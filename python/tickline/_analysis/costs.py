"""What each span adds to its row of a summary."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tickline import _kernels
from tickline._analysis.names import (
    FOLDABLE_KINDS,
    bookkeeping_labels,
    failed_allocation_labels,
    first_alike,
    partial_labels,
)
from tickline._analysis.slices import Slice
from tickline._model.columns import NO_ROWS, Events, Int32s, Int64s, Mask
from tickline._model.kinds import DEVICE_KINDS, Extra, Kind
from tickline._model.operator_inputs import classify

if TYPE_CHECKING:
    from numpy.typing import NDArray


class SpanCosts:
    """What every span of a slice adds in that slice.

    `columns` has an array for each field of `Costs` that the trace has data for. As in torch, an
    operator's only child of the same name is folded into it: the child's own costs move to the
    parent, and the child is not counted.
    """

    def __init__(self, part: Slice, *, raw: bool) -> None:
        self.part, self.timeline = part, part.timeline
        timeline, labels, spans = part.timeline, part.timeline.labels, part.spans
        self.names = labels.names if raw else part.names
        self.hidden = np.zeros(len(labels), bool) if raw else bookkeeping_labels(timeline)
        self.tree = part.tree_without(self.hidden) if self.hidden.any() else part.tree
        self.parent = self.tree.parent
        self.folded, self.folded_into = (NO_ROWS, NO_ROWS) if raw else self._find_folds()
        count = np.ones(len(spans), np.int8)
        count[spans.extra(Extra.RESUMED).rows] = 0
        self.columns: dict[str, NDArray[Any]] = {
            "count": self._where_own(count),
            "total_ns": self._where_own(spans.duration),
            "self_ns": self.tree.self_ns,
        }
        self._add_device_time()
        self._add_thread_time()
        self.unclaimed = self._add_memory()
        self._add_flops()
        self._fold()

    @cached_property
    def counted(self) -> Mask:
        """The spans that are neither hidden nor folded."""
        counted: Mask = ~self.hidden[self.timeline.spans.label]
        counted[self.folded] = False
        return counted

    @cached_property
    def name_ids(self) -> Int32s:
        """For each label, the first one that has the same row name."""
        key = first_alike, self.names is self.timeline.labels.names
        return self.timeline.labels.derived(key, lambda: first_alike(self.names))

    @cached_property
    def partial(self) -> Mask:
        """The labels whose row lacks some calls, with the other host spans of their names."""
        partial = partial_labels(self.timeline)
        if not partial.any():
            return partial
        alike = np.isin(self.name_ids, self.name_ids[partial])
        return alike & ~self.timeline.labels_of(*DEVICE_KINDS)

    def _find_folds(self) -> tuple[Int64s, Int64s]:
        foldable = self.timeline.labels_of(*FOLDABLE_KINDS)
        if not foldable.any():
            return NO_ROWS, NO_ROWS
        name_ids = np.where(foldable, self.name_ids, np.int32(-1))
        names = name_ids[self.timeline.spans.label]
        folds = children, _ = _kernels.only_children(self.parent, names)
        doubtful = children[self.part.crosses(self.parent[children])].tolist()
        if others := [row for row in doubtful if self._has_other_children(self.parent[row])]:
            parent = self.parent.copy()
            parent[others] = -1
            return _kernels.only_children(parent, names)
        return folds

    def _has_other_children(self, parent: int) -> bool:
        """It has one child in this slice, and reaches into others."""
        from tickline._analysis.intervals import union_of_rows

        spans, run = self.timeline.spans, self.part.run
        assert run is not None

        def twins(among: Events) -> Int64s:
            keys = ("start", "duration", "track", "label")
            alike = [getattr(among, key) == getattr(spans, key)[parent] for key in keys]
            return np.flatnonzero(np.logical_and.reduce(alike))

        nth, children = twins(spans).searchsorted(parent), 0
        for other in run.windows(union_of_rows(spans, np.array([parent]))):
            for row in twins(other.spans)[nth:][:1]:
                children += int(
                    (other.is_own & (other.tree_without(self.hidden).parent == row)).sum()
                )
            if children > 1:
                return True
        return False

    def _where_own(self, column: NDArray[Any]) -> NDArray[Any]:
        return column if self.part.run is None else column * self.part.is_own

    def _add_device_time(self) -> None:
        launched = self.tree.self_device_ns
        if launched is None or self.tree.device_ns is None:
            return
        spans = self.timeline.spans
        tasks = self.timeline.rows_of(spans, *DEVICE_KINDS)
        self.columns["device_ns"] = self.tree.device_ns.copy()
        self.columns["self_device_ns"] = launched.copy()
        self.columns["self_ns"] = self.tree.self_ns.copy()
        for name in ("self_ns", "device_ns", "self_device_ns"):
            self.columns[name][tasks] = spans.duration[tasks]

    def _add_thread_time(self) -> None:
        spans = self.timeline.spans
        if Extra.THREAD_TIME in spans.extras:
            given = spans.extra(Extra.THREAD_TIME).dense(len(spans))
            total = self.columns["thread_ns"] = self._where_own(given)
            own = (total - self.tree.add_at(self.parent, total)) * (given > 0)
            # A span that crosses has its total in one slice, and its children in several.
            self.columns["self_thread_ns"] = np.where(self.part.crosses(), own, np.maximum(own, 0))

    def _add_memory(self) -> Int64s:
        """Add the memory columns.

        Returns the allocations outside every span, as rows of the marks.
        """
        timeline, marks = self.timeline, self.timeline.marks
        rows = timeline.rows_of(marks, Kind.ALLOCATION)
        if not len(rows) and not timeline.metadata.get("profile_memory"):
            return rows
        owner = self.tree.innermost_at(marks.track[rows], marks.start[rows])
        owner[failed_allocation_labels(timeline)[marks.label[rows]]] = -1
        size = marks.extra(Extra.BYTES).at(rows, 0)
        on_device = marks.extra(Extra.DEVICE).at(rows) >= 0
        for side, chosen in (("cpu", ~on_device), ("device", on_device)):
            own = self.tree.add_at(owner[chosen], size[chosen])
            self.columns[f"{side}_memory_usage"] = self.tree.with_descendants(own)
            self.columns[f"self_{side}_memory_usage"] = own
        return rows[owner < 0]

    def _add_flops(self) -> None:
        if self.timeline.metadata.get("with_flops"):
            numbers, values = classify(self.timeline, "flops", _as_count)
            # There may be none: the commands do not read arguments, and Kineto's files have no FLOP
            # counts.
            if any(values):
                self.columns["flops"] = self._where_own(np.array(values, np.int64)[numbers])

    def _fold(self) -> None:
        if not len(self.folded):
            return
        for name, shared in self.columns.items():
            column = self.columns[name] = shared.copy()
            if name.startswith("self_"):
                np.add.at(column, self.folded_into, column[self.folded])
            column[self.folded] = 0


def _as_count(value: object) -> int:
    return value if type(value) is int and 0 < value < 2**63 else 0
