"""Time per name."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from tickline._analysis.costs import SpanCosts
from tickline._analysis.result import Record, Result
from tickline._analysis.slices import Slice
from tickline._analysis.summary.columns import RowColumns
from tickline._analysis.summary.rows import Row
from tickline._analysis.summary.sorting import sorted_rows
from tickline._analysis.summary.torch_table import (
    NOTHING_RECORDED,
    Layout,
    TableContext,
    render_table,
)
from tickline._model.columns import Int32s, Int64s
from tickline._model.enums import DeviceType
from tickline._model.kinds import DEVICE_KINDS, Extra, Kind
from tickline._model.notes import Note
from tickline._model.operator_inputs import scope_of
from tickline._text.cells import marked_partial
from tickline._text.grid import Grid

_SHARED_BY_A_GROUP = (
    *("key", "device_type", "scope", "cpu_parent"),
    *("is_user_annotation", "is_python_function", "is_async"),
)


class Summary(Result, list[Row]):
    """A list of rows, as torch's `key_averages()` returns."""

    _main_table = "rows"
    _sorted_by: str | None = None  # the key that the user asked for
    _shows_python_functions = True  # in `key_averages`, unless it is told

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
            total.is_partial |= row.is_partial
            if row.side == "device":
                total.total_ns -= row.total_ns
                total.self_ns -= row.self_ns
        return total

    def key_averages(
        self,
        group_by_input_shapes: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
        include_python_functions: bool | None = None,
    ) -> Summary:
        """Add up the rows or events in this list by name, and by whatever else is asked."""
        if include_python_functions is None:
            include_python_functions = self._shows_python_functions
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
            groups[key].is_partial |= row.is_partial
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

    def _top(
        self, rows: int, time_unit: str | None, width: int | None, name_width: int = 55
    ) -> str:
        """The first rows as a command prints them, fitted to a terminal's width."""
        layout = Layout.of_command(rows, time_unit, width, name_width)
        return render_table(self, self._context, layout)

    def _sort(self, sort_by: str | None) -> None:
        self[:] = sorted_rows(self, sort_by)
        self._sorted_by = sort_by or self._sorted_by

    def _without_python_functions(self) -> Summary:
        return Summary((row for row in self if not row.is_python_function), self._context)

    def _tables(self) -> dict[str, list[Record]]:
        optional, has_partial = self._context.optional_costs, self._context.has_partial_rows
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
                    **({"partial": row.is_partial} if has_partial else {}),
                }
                for row in self
            ]
        }

    def _blocks(self) -> Sequence[Grid | str]:
        """For notebooks, which show a grid of the rows in place of torch's layout."""
        from tickline._text.notebook import grid_of

        rows = sorted(self._tables()["rows"], key=lambda row: -row["self_ns"])
        for row in rows:
            if row.pop("partial", False):
                row["name"] = marked_partial(row["name"])
        if rows:
            return [grid_of("", rows)]
        return [] if self.notes else [NOTHING_RECORDED]

    def __str__(self) -> str:
        return self.table()


def summarize(parts: Iterable[Slice], raw: bool = False) -> Summary:
    """Count and time the spans of each name.

    `raw` turns off torch.profiler's conventions: nothing is folded, hidden, demangled or grouped.
    """
    columns, context = add_up_by_name(parts, raw)
    return Summary(columns.rows(), context)


def add_up_by_name(parts: Iterable[Slice], raw: bool) -> tuple[RowColumns, TableContext]:
    suspensions = None

    def rows_of(part: Slice) -> RowColumns:
        nonlocal suspensions
        if "coroutines" in part.timeline.metadata:
            from tickline._analysis.summary.suspensions import Suspensions

            suspensions = suspensions or Suspensions()
            suspensions.add(part)
        return rows_by_name(SpanCosts(part, raw=raw), raw)

    columns, context = add_up(parts, rows_of)
    if suspensions is None or not suspensions.by_name:
        return columns, context
    awaited = np.array([suspensions.by_name[name] for name in columns.keys()], np.int64)  # noqa: SIM118
    optional = [*context.optional_costs, "awaited_ns", "elapsed_ns"]
    sums = {**columns.sums, "awaited_ns": awaited}
    return replace(columns, sums=sums), context._replace(optional_costs=optional)


def add_up(
    parts: Iterable[Slice], rows_of: Callable[[Slice], RowColumns]
) -> tuple[RowColumns, TableContext]:
    """Sum the rows of these slices, of which there must be at least one."""
    columns = None
    for part in parts:
        columns = rows_of(part) if columns is None else columns.plus(rows_of(part))
        head = part.timeline if part.run is None else part.run.head.replace(notes=part.run.notes)
        del part  # before the next one is read
    assert columns is not None
    return columns, TableContext.of(head, columns.sums)


def rows_by_name(costs: SpanCosts, raw: bool) -> RowColumns:
    columns, _ = RowColumns.of(costs, *group_by_name(costs))
    # Allocations are not spans, so the raw numbers have no row for them.
    for label, start, row in () if raw else _allocation_rows(costs):
        columns = columns.plus(_as_columns(row, label, start, columns))
    return columns


def group_by_name(costs: SpanCosts) -> tuple[Int32s, int]:
    """Each span's group, or -1 if it is hidden, and a number above every group's.

    A host span's group is the first label with its name, so it is the same in every slice.
    """
    timeline, groups = costs.timeline, len(costs.names)
    on_device = timeline.labels_of(*DEVICE_KINDS)
    group_of_label = costs.name_ids.copy()
    group_of_label[on_device] += groups
    group_of_label[costs.hidden] = -1
    label = timeline.spans.label
    if np.array_equal(group_of_label, np.arange(groups)):
        return label, groups
    return group_of_label[label], 2 * groups if on_device.any() else groups


def sum_groups(costs: SpanCosts, group: Int32s, groups: int) -> dict[int, Row]:
    """A row for each group of spans, in order of appearance, keyed by its first span.

    Spans of group -1 are left out.
    """
    columns, first = RowColumns.of(costs, group, groups)
    return dict(zip(first.tolist(), columns.rows(), strict=True))


def identity_of(costs: SpanCosts, label: int, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes of a row that follow from its label and arguments."""
    name, kind, *_ = costs.timeline.labels[label]
    return {
        "key": costs.names[label],
        "device_type": DeviceType.CUDA if kind in DEVICE_KINDS else DeviceType.CPU,
        "is_user_annotation": kind in (Kind.SPAN, Kind.SCOPE),
        "is_python_function": kind == Kind.CALL,
        "is_partial": bool(costs.partial[label]),
        "scope": scope_of(name, kind, arguments),
    }


def with_allocations(costs: SpanCosts, rows: Mapping[int, Row], shapes: Any = "") -> list[Row]:
    """Adds torch's `[memory]` row, for allocations outside every span, and `[OutOfMemory]`."""
    timed = list(zip(costs.timeline.spans.start[list(rows)].tolist(), rows.values(), strict=True))
    for _, start, row in _allocation_rows(costs):
        row.input_shapes = shapes
        bisect.insort(timed, (start, row), key=itemgetter(0))
    return [row for _, row in timed]


def _allocation_rows(costs: SpanCosts) -> Iterator[tuple[int, int, Row]]:
    """The label, the first time and the row of the allocations that belong to no span."""
    marks = costs.timeline.marks
    labels = marks.label[costs.unclaimed]
    for label in set(labels.tolist()):
        chosen = costs.unclaimed[labels == label]
        yield label, int(marks.start[chosen].min()), allocation_row(costs, chosen)


def _as_columns(row: Row, label: int, start: int, others: RowColumns) -> RowColumns:
    return replace(
        others,
        label=np.array([label], np.int32),
        parent_label=np.array([-1], np.int32),
        is_async=np.array([False]),
        start=np.array([start]),
        group=np.array([-1 - label]),
        sums={name: np.array([getattr(row, name)], np.int64) for name in others.sums},
    )


def allocation_row(costs: SpanCosts, marks: Int64s) -> Row:
    """The row for these allocations, which are rows of the marks and share one label."""
    table = costs.timeline.marks
    size, on_device = (
        table.extra(Extra.BYTES).at(marks, 0),
        table.extra(Extra.DEVICE).at(marks) >= 0,
    )
    row = Row(count=len(marks), key=costs.names[table.label[marks[0]]], stack=[])
    row.cpu_memory_usage = row.self_cpu_memory_usage = int(size[~on_device].sum())
    row.device_memory_usage = row.self_device_memory_usage = int(size[on_device].sum())
    return row
