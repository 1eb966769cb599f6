"""Time per name."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from tickline import _kernels
from tickline._analysis.costs import SpanCosts
from tickline._analysis.result import Record, Result
from tickline._analysis.rows import Parent, Row
from tickline._analysis.torch_table import Layout, TableContext, render_table
from tickline._model.columns import Int32s, Int64s
from tickline._model.enums import DeviceType
from tickline._model.kinds import DEVICE_KINDS, Extra, Kind
from tickline._model.notes import Note
from tickline._model.operator_inputs import scope_of
from tickline._model.trace import Trace, timeline_of

_SHARED_BY_A_GROUP = (
    *("key", "device_type", "scope", "cpu_parent"),
    *("is_user_annotation", "is_python_function", "is_async"),
)


class Summary(Result, list[Row]):
    """A list of rows, as torch's `key_averages()` returns."""

    _main_table = "rows"

    def __init__(self, rows: Iterable[Row], context: TableContext) -> None:
        super().__init__(rows)
        self._context = context

    @property
    def notes(self) -> Sequence[Note]:  # type: ignore[override]
        return self._context.notes

    @property
    def self_cpu_time_total(self) -> float:
        return sum(row.self_ns for row in self if row.side == "host") / 1000

    def total_average(self) -> Row:
        total = Row(key="Total")
        for row in self:
            total._add(row)
            if row.side == "device":
                total.total_ns -= row.total_ns
                total.self_ns -= row.self_ns
        return total

    def key_averages(
        self,
        group_by_input_shapes: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
        include_python_functions: bool = True,
    ) -> Summary:
        """Add up the rows or events in this list by name, and by whatever else is asked."""
        groups: dict[object, Row] = {}
        for row in self if include_python_functions else self._without_python_functions():
            shapes = row.input_shapes if group_by_input_shapes else ""
            overload = row.overload_name if group_by_overload_name else ""
            stack = list(row.stack[:group_by_stack_n])
            key = row.key, row.side, str(shapes), overload, *stack
            if key not in groups:
                shared = {name: getattr(row, name) for name in _SHARED_BY_A_GROUP}
                groups[key] = Row(
                    **shared, input_shapes=shapes, overload_name=overload, stack=stack
                )
            groups[key]._add(row)
        return Summary(groups.values(), self._context)

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int | None = 75,
        max_name_column_width: int | None = 55,
        max_shapes_column_width: int | None = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
        time_unit: str | None = None,
    ) -> str:
        """The rows as text. `time_unit` is "s", "ms", "us", or None for a unit per value."""
        layout = Layout(
            sort_by,
            row_limit,
            max_src_column_width,
            max_name_column_width,
            max_shapes_column_width,
            header,
            top_level_events_only,
            time_unit,
        )
        return render_table(self, self._context, layout)

    def _without_python_functions(self) -> Summary:
        return Summary((row for row in self if not row.is_python_function), self._context)

    def _tables(self) -> dict[str, list[Record]]:
        optional = self._context.optional_costs
        grouped_by = "input_shapes", "overload_name", "stack"
        facets = [name for name in grouped_by if any(getattr(row, name) for row in self)]
        return {
            "rows": [
                {
                    "name": row.key,
                    "side": row.side,
                    "count": row.count,
                    "total_ns": row.total_ns,
                    "self_ns": row.self_ns,
                    "device_ns": row.device_ns,
                    **{name: getattr(row, name) for name in optional},
                    **{name: getattr(row, name) for name in facets},
                }
                for row in self
            ]
        }

    def _blocks(self) -> Sequence[str]:
        return [self.table()]

    def __str__(self) -> str:
        return self.table()


def summarize(trace: Trace, raw: bool = False) -> Summary:
    """Count and time the spans of each name.

    `raw` turns off torch.profiler's conventions: nothing is folded, hidden, demangled or grouped.
    """
    costs = SpanCosts(timeline_of(trace), raw=raw)
    rows = sum_groups(costs, *group_by_name(costs))
    # Allocations are not spans, so the raw numbers have no row for them.
    return Summary(rows.values() if raw else with_allocations(costs, rows), TableContext.of(costs))


def group_by_name(costs: SpanCosts) -> tuple[Int32s, int]:
    """Each span's group, or -1 if it is hidden, and the number of groups."""
    keys: dict[tuple[str, bool], int] = {}
    group_of_label = np.fromiter(
        (
            keys.setdefault((name, label.kind in DEVICE_KINDS), len(keys))
            for name, label in zip(costs.names, costs.timeline.labels, strict=True)
        ),
        np.int32,
        len(costs.names),
    )
    group_of_label[costs.hidden] = -1
    label = costs.timeline.spans.label
    each_its_own = len(keys) == len(group_of_label) and not costs.hidden.any()
    return label if each_its_own else group_of_label[label], len(keys)


def sum_groups(costs: SpanCosts, group: Int32s, groups: int) -> dict[int, Row]:
    """A row for each group of spans, in order of appearance, keyed by its first span.

    Spans of group -1 are left out.
    """
    spans = costs.timeline.spans
    first = _kernels.earliest_by(group, spans.start, groups)
    present = np.flatnonzero(first >= 0)
    present = present[np.lexsort((first[present], spans.start[first[present]]))]
    first = first[present]
    sums: dict[str, Any] = {
        name: _kernels.sum_by(group, column, groups)[present].tolist()
        for name, column in costs.columns.items()
    }
    detached = spans.extra(Extra.ASYNC).at(first) > 0
    described = zip(first.tolist(), spans.label[first].tolist(), detached.tolist(), strict=True)
    rows = {
        span: Row(
            **{name: column[at] for name, column in sums.items()},
            **identity_of(costs, label, {}),
            is_async=is_async,
            stack=[],
        )
        for at, (span, label, is_async) in enumerate(described)
    }
    for row, parent in zip(rows.values(), costs.parent[first].tolist(), strict=True):
        if parent >= 0:
            row.cpu_parent = Parent(costs.names[spans.label[parent]])
    return rows


def identity_of(costs: SpanCosts, label: int, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes that a row has from its label."""
    name, kind, *_ = costs.timeline.labels[label]
    return {
        "key": costs.names[label],
        "device_type": DeviceType.CUDA if kind in DEVICE_KINDS else DeviceType.CPU,
        "is_user_annotation": kind in (Kind.SPAN, Kind.SCOPE),
        "is_python_function": kind == Kind.CALL,
        "scope": scope_of(name, kind, arguments),
    }


def with_allocations(costs: SpanCosts, rows: Mapping[int, Row], shapes: Any = "") -> list[Row]:
    """Adds torch's `[memory]` row, for allocations outside every span, and `[OutOfMemory]`."""
    marks = costs.timeline.marks
    timed = list(zip(costs.timeline.spans.start[list(rows)].tolist(), rows.values(), strict=True))
    labels = marks.label[costs.unclaimed]
    for label in set(labels.tolist()):
        chosen = costs.unclaimed[labels == label]
        row = allocation_row(costs, chosen)
        row.input_shapes = shapes
        bisect.insort(timed, (int(marks.start[chosen].min()), row), key=itemgetter(0))
    return [row for _, row in timed]


def allocation_row(costs: SpanCosts, marks: Int64s) -> Row:
    """For some rows of the marks, all with one label."""
    table = costs.timeline.marks
    size, on_device = (
        table.extra(Extra.BYTES).at(marks, 0),
        table.extra(Extra.DEVICE).at(marks) >= 0,
    )
    row = Row(count=len(marks), key=costs.names[table.label[marks[0]]], stack=[])
    row.cpu_memory_usage = row.self_cpu_memory_usage = int(size[~on_device].sum())
    row.device_memory_usage = row.self_device_memory_usage = int(size[on_device].sum())
    return row
