"""One trace, reduced to what can be compared with another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tickline import _kernels
from tickline._analysis.copy_totals import copies
from tickline._analysis.costs import SpanCosts
from tickline._analysis.diff_names import lasting_name
from tickline._analysis.queue_rows import QueueStats
from tickline._analysis.queues import queue_depth
from tickline._analysis.summary import group_by_name, sum_groups
from tickline._model.columns import Int64s
from tickline._model.kinds import COPY_KINDS, Extra, Kind
from tickline._model.notes import Note, merge_notes
from tickline._model.trace import Timeline, Trace, timeline_of


@dataclass
class NameTotals:
    """A row of the table, with the bytes copied and allocated in its spans and below them."""

    name: str
    side: str
    count: int = 0
    total_ns: int = 0
    self_ns: int = 0
    device_ns: int = 0
    copied_bytes: int = 0
    allocated_bytes: int = 0


@dataclass(frozen=True)
class Totals:
    names: dict[str, NameTotals]  # by lasting name
    queues: Sequence[QueueStats]
    extent_ns: int
    copied_bytes: int
    allocated_bytes: int
    has_allocations: bool
    has_calls: bool
    notes: Sequence[Note]


def totals_of(trace: Trace) -> Totals:
    timeline = timeline_of(trace)
    costs = SpanCosts(timeline, raw=False)
    queues, copied = queue_depth(trace), copies(trace)
    allocations, sizes = _allocations(timeline)
    owners = costs.tree.innermost_at(
        timeline.marks.track[allocations], timeline.marks.start[allocations]
    )
    allocated = costs.tree.with_descendants(costs.tree.add_at(owners, sizes))
    first, last = timeline.extent(overlays=False)
    return Totals(
        names=_by_name(costs, _copied(costs), allocated),
        queues=queues.queues,
        extent_ns=last - first,
        copied_bytes=sum(row.bytes for row in copied.copies),
        allocated_bytes=int(sizes.sum()),
        has_allocations=bool(len(allocations) or timeline.metadata.get("profile_memory")),
        has_calls=bool(len(timeline.rows_of(timeline.spans, Kind.CALL))),
        notes=merge_notes([*queues.notes, *(n for n in copied.notes if n not in timeline.notes)]),
    )


def _allocations(timeline: Timeline) -> tuple[Int64s, Int64s]:
    """Rows of the marks, and their sizes. Frees are not taken off: churn is a cost too."""
    marks = timeline.marks
    rows = timeline.rows_of(marks, Kind.ALLOCATION)
    failed = np.array([label.name == "[OutOfMemory]" for label in timeline.labels], bool)
    rows = rows[~failed[marks.label[rows]]]
    return rows, np.maximum(marks.extra(Extra.BYTES).at(rows, 0), 0)


def _copied(costs: SpanCosts) -> Int64s:
    """A device's copy counts for itself, and for the host spans that launched it."""
    spans, tree = costs.timeline.spans, costs.tree
    rows = costs.timeline.rows_of(spans, *COPY_KINDS)
    own = tree.add_at(rows, np.maximum(spans.extra(Extra.BYTES).at(rows, 0), 0))
    if not len(rows):
        return own
    return tree.with_descendants(
        own + tree.add_at(tree.launched.launcher, own[tree.launched.tasks])
    )


def _by_name(costs: SpanCosts, copied: Int64s, allocated: Int64s) -> dict[str, NameTotals]:
    group, groups = group_by_name(costs)
    counted = np.where(costs.counted, group, np.int32(-1))
    copied, allocated = (_kernels.sum_by(counted, each, groups) for each in (copied, allocated))
    rows = sum_groups(costs, group, groups)
    on_host = {row.key for row in rows.values() if row.side == "host"}
    names: dict[str, NameTotals] = {}
    for span, row in rows.items():
        key = lasting_name(row.key)
        if row.side == "device" and row.key in on_host:
            key += " [device]"
        totals = names.setdefault(key, NameTotals(row.key, row.side))
        totals.count += row.count
        totals.total_ns += row.total_ns
        totals.self_ns += row.self_ns
        totals.device_ns += row.device_ns
        totals.copied_bytes += int(copied[group[span]])
        totals.allocated_bytes += int(allocated[group[span]])
    return names
