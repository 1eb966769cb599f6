"""One trace, reduced to what can be compared with another."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import compress, starmap
from typing import Any, NamedTuple

import numpy as np

from tickline import _kernels
from tickline._analysis.copies import copies
from tickline._analysis.costs import SpanCosts
from tickline._analysis.diff.names import stable_function_name
from tickline._analysis.names import (
    failed_allocation_labels,
    first_alike,
    has_partial_rows,
    partial_names,
)
from tickline._analysis.queues.report import QueueStats
from tickline._analysis.queues.statistics import queue_depth
from tickline._analysis.result import Record
from tickline._analysis.run import Run
from tickline._analysis.summary.columns import RowColumns
from tickline._analysis.summary.totals import group_by_name
from tickline._model.columns import Int32s, Int64s, Mask
from tickline._model.kinds import COPY_KINDS, Extra, Kind
from tickline._model.metadata import marks_resumptions
from tickline._model.notes import Note, merge_notes
from tickline._model.trace import Timeline, Trace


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
    is_function: bool = False


_FIELDS = tuple(one.name for one in fields(NameTotals))
_SUMS = _FIELDS[2:-1]


@dataclass(eq=False, repr=False)
class NameColumns(Mapping[str, NameTotals]):
    """The totals of each name as columns. Objects are made only if it is read as a mapping."""

    ids: list[str]  # the keys of the mapping
    shown: list[str]
    on_device: Mask
    sums: dict[str, Int64s]
    is_function: Mask

    def records(self, rows: Int64s) -> list[Record | None]:
        """The fields of NameTotals for each of these rows, or None for -1."""
        found = (dict(zip(_FIELDS, row)) for row in self._fields(rows[rows >= 0]))  # noqa: B905
        return [next(found) if row >= 0 else None for row in rows.tolist()]

    def _fields(self, rows: Int64s) -> Iterator[tuple[Any, ...]]:
        return zip(
            map(self.shown.__getitem__, rows.tolist()),
            ("device" if flag else "host" for flag in self.on_device[rows].tolist()),
            *(self.sums[key][rows].tolist() for key in _SUMS),
            self.is_function[rows].tolist(),
            strict=True,
        )

    @cached_property
    def _by_key(self) -> dict[str, NameTotals]:
        rows = starmap(NameTotals, self._fields(np.arange(len(self))))
        return dict(zip(self.ids, rows, strict=True))

    def __getitem__(self, key: str) -> NameTotals:
        return self._by_key[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class Totals:
    names: Mapping[str, NameTotals]  # a function's key has no line number
    queues: Sequence[QueueStats]
    extent_ns: int
    copied_bytes: int
    allocated_bytes: int
    has_allocations: bool
    has_calls: bool
    notes: Sequence[Note]
    partial: Set[str] = frozenset()  # the keys that lack some calls, which need not be in `names`
    has_partial_rows: bool = False
    operators: Set[str] = frozenset()
    # The keys of the generators and coroutines that resumed, or None if the trace does not say.
    resumed: Set[str] | None = None

    @property
    def functions(self) -> set[str]:
        return {key for key, row in self.names.items() if row.is_function}

    def within(self, keys: Collection[str], measure: str) -> int:
        """The total time, bytes copied or bytes allocated of these names together."""
        return sum(getattr(self.names[key], measure) for key in keys)


class _Spans(NamedTuple):
    """The spans behind a trace's totals. Several groups of spans may share a key."""

    parent: Int32s
    group: Int32s  # of each span, or -1 if it is not counted
    keys: list[str]
    groups_of_keys: Int32s
    inclusive: dict[str, Int64s]  # the measures in which a span includes its descendants


@dataclass(frozen=True)
class TraceTotals(Totals):
    """Totals that come straight from a trace, and so have their names as columns."""

    names: NameColumns
    _spans: _Spans = field(kw_only=True)

    @property
    def functions(self) -> set[str]:
        return set(compress(self.names.ids, self.names.is_function.tolist()))

    def within(self, keys: Collection[str], measure: str) -> int:
        """A span that lies inside another of these names is counted once, with the outer one."""
        spans, wanted = self._spans, set(keys)
        chosen = np.fromiter(map(wanted.__contains__, spans.keys), bool, len(spans.keys))
        is_member = np.isin(spans.group, spans.groups_of_keys[chosen])
        innermost = _kernels.nearest_member(spans.parent, is_member)
        is_nested = (spans.parent >= 0) & (innermost[spans.parent] >= 0)
        return int(spans.inclusive[measure][is_member & ~is_nested].sum())


def totals_of(trace: Trace) -> TraceTotals:
    run = Run.of(trace)
    (whole,) = run.slices()
    timeline, costs = whole.timeline, SpanCosts(whole, raw=False)
    queues, copied = queue_depth(run), copies(run)
    allocations, sizes = _allocations(timeline)
    owners = costs.tree.innermost_at(
        timeline.marks.track[allocations], timeline.marks.start[allocations]
    )
    allocated = costs.tree.with_descendants(costs.tree.add_at(owners, sizes))
    first, last = timeline.extent(overlays=False)
    names, spans = _by_name(costs, _copied(costs), allocated)
    return TraceTotals(
        names=names,
        queues=queues.queues,
        extent_ns=last - first,
        copied_bytes=sum(row.bytes for row in copied.copies),
        allocated_bytes=int(sizes.sum()),
        has_allocations=bool(len(allocations) or timeline.metadata.get("profile_memory")),
        has_calls=bool(len(timeline.rows_of(timeline.spans, Kind.CALL))),
        notes=merge_notes([*queues.notes, *(n for n in copied.notes if n not in timeline.notes)]),
        partial=_partial_keys(timeline),
        has_partial_rows=has_partial_rows(timeline),
        operators=frozenset(timeline.labels.names_where(timeline.labels_of(Kind.OPERATOR))),
        resumed=_resumed_keys(timeline, spans),
        _spans=spans,
    )


def _allocations(timeline: Timeline) -> tuple[Int64s, Int64s]:
    """The allocations, as rows of the marks, and their sizes.

    Frees count as 0, since allocating and freeing again and again is a cost too.
    """
    marks = timeline.marks
    rows = timeline.rows_of(marks, Kind.ALLOCATION)
    rows = rows[~failed_allocation_labels(timeline)[marks.label[rows]]]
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


def _partial_keys(timeline: Timeline) -> frozenset[str]:
    """A row that begins with a span of a function's name keeps that whole name as its key."""
    names = partial_names(timeline, raw=False)
    return names.union(map(stable_function_name, names))


def _resumed_keys(timeline: Timeline, spans: _Spans) -> set[str] | None:
    if not marks_resumptions(timeline.metadata):
        return None
    groups = spans.group[timeline.spans.extra(Extra.RESUMED).rows]
    return set(compress(spans.keys, np.isin(spans.groups_of_keys, groups).tolist()))


def _by_name(costs: SpanCosts, copied: Int64s, allocated: Int64s) -> tuple[NameColumns, _Spans]:
    group, groups = group_by_name(costs)
    rows, first_spans = RowColumns.of(costs, group, groups)
    counted = np.where(costs.counted, group, np.int32(-1))
    sizes = {"copied_bytes": copied, "allocated_bytes": allocated}
    sums = {key: rows.cost(key) for key in _SUMS} | {
        key: _kernels.sum_by(counted, column, groups)[group[first_spans]]
        for key, column in sizes.items()
    }
    names, is_function, on_device = rows.keys(), rows.of_kinds(Kind.CALL), rows.on_device
    keys = names.copy()
    for row in np.flatnonzero(is_function).tolist():
        keys[row] = stable_function_name(keys[row])
    name_ids = costs.name_ids[rows.label]
    for row in np.flatnonzero(on_device & np.isin(name_ids, name_ids[~on_device])).tolist():
        keys[row] += " [device]"

    # Rows with one key, such as two lambdas of a file, are added to the first of them.
    into = first_alike(keys)
    is_first = into == np.arange(len(into))
    kept = is_first.tolist()
    columns = NameColumns(
        ids=list(compress(keys, kept)),
        shown=list(compress(names, kept)),
        on_device=on_device[is_first],
        sums={key: _kernels.sum_by(into, x, len(into))[is_first] for key, x in sums.items()},
        is_function=np.bincount(into[is_function], minlength=len(into))[is_first] > 0,
    )
    inclusive = sizes | {"total_ns": costs.columns["total_ns"]}
    return columns, _Spans(costs.parent, counted, keys, group[first_spans], inclusive)
