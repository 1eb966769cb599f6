"""A summary with a row for each operator and set of input shapes, with its work and its rates."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from tickline._analysis.costs import SpanCosts
from tickline._analysis.hardware.peaks import Override
from tickline._analysis.hardware.roofline import RowWork, WorkByRow
from tickline._analysis.names import operator_labels
from tickline._analysis.result import Record, Tables
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.summary.columns import RowColumns
from tickline._analysis.summary.groupings import GroupedSummary
from tickline._analysis.summary.rates import rate_blocks, spell_operator
from tickline._analysis.summary.rows import Row
from tickline._analysis.summary.sorting import sorted_rows
from tickline._analysis.summary.torch_table import TableContext
from tickline._analysis.summary.totals import Summary, add_up
from tickline._model.columns import Int32s
from tickline._model.notes import merge_notes
from tickline._model.operator_inputs import classify, flat_shapes
from tickline._text.grid import Grid
from tickline._text.units import format_time

_ROW_FIELDS = tuple(one.name for one in fields(Row))


@dataclass(slots=True, eq=False, repr=False)
class ShapeRow(Row):
    """As in torch, `flops` is 0 where it is unknown. The JSON has null there."""

    _work: RowWork = field(default_factory=RowWork)


class ShapeSummary(GroupedSummary):
    _when_empty = "No operators: the trace has none of PyTorch's."

    def __init__(self, rows: Iterable[Row], context: TableContext, coverage: Record) -> None:
        super().__init__(rows, context)
        self._coverage = coverage

    def _tables(self) -> Tables:
        records = super()._tables()["rows"]
        for record, row in zip(records, self, strict=True):
            record.pop("input_shapes", None)
            record["shapes"] = row.input_shapes
            record |= getattr(row, "_work", RowWork()).record()
        return {"rows": records, "coverage": [dict(self._coverage)]}

    def _grid(self, rows: Sequence[Row], unit: str | None) -> Grid:
        times = {"Self": "self_ns", "Total": "total_ns"}
        if any(row.device_ns for row in self):
            times |= {"Self device": "self_device_ns", "Device total": "device_ns"}
        cells = [
            [
                spell_operator(row._shown_name, row.input_shapes),
                f"{row.count:,}",
                *(format_time(getattr(row, key), unit) for key in times.values()),
            ]
            for row in rows
        ]
        title = "Operators by their inputs"
        if not any(row.input_shapes for row in self):
            title += " (the trace has no shapes: record them with --shapes or record_shapes=True)"
        return Grid(title, ["Operator and shapes", "Calls", *times], cells)

    def _below(self, rows: int, unit: str | None) -> Sequence[Grid | str]:
        records, is_sorted = self._tables()["rows"], self._sorted_by is not None
        return rate_blocks(records, [self._coverage], rows, unit, keeps_order=is_sorted)


def summarize_shapes(run: Run, raw: bool, peak: str | None = None) -> Summary:
    groups: dict[tuple[int, Any], int] = {}  # by name and shapes
    work = WorkByRow(run, Override.parse(peak))

    def rows_of(part: Slice) -> RowColumns:
        costs = SpanCosts(part, raw=raw)
        group = grouped(costs)
        whole = part.with_whole_operators()
        if whole is not part:
            costs_of_whole = SpanCosts(whole, raw=raw)
            work.add(whole, costs_of_whole.tree, _shown_in(costs_of_whole, grouped(costs_of_whole)))
        else:
            work.add(part, costs.tree, _shown_in(costs, group))
        return RowColumns.of(costs, group, len(groups))[0]

    def grouped(costs: SpanCosts) -> Int32s:
        timeline = costs.timeline
        shape, shapes = classify(timeline, "Input Dims", flat_shapes)
        rows = np.flatnonzero(costs.counted & operator_labels(timeline)[timeline.spans.label])
        keys = costs.name_ids[timeline.spans.label[rows]].astype(np.int64) * len(shapes)
        distinct, position = np.unique(keys + shape[rows], return_inverse=True)
        pairs = (divmod(key, len(shapes)) for key in distinct.tolist())
        numbers = [groups.setdefault((name, shapes[at]), len(groups)) for name, at in pairs]
        group = np.full(len(shape), -1, np.int32)
        group[rows] = np.array(numbers, np.int32)[position]
        return group

    columns, context = add_up(run.slices_of_steps(), rows_of)
    measured, keys, rows = work.result(), list(groups), []
    for group, plain in zip(columns.group.tolist(), columns.rows(), strict=True):
        row = ShapeRow(**{name: getattr(plain, name) for name in _ROW_FIELDS})
        row.input_shapes = list(map(list, keys[group][1]))
        row._work = measured.rows[group]
        row.flops = row._work.flops if row._work.is_known else 0
        rows.append(row)
    context = context._replace(notes=merge_notes([*context.notes, *measured.notes]))
    key = "self_device_ns" if "device_ns" in columns.sums else "self_ns"
    return ShapeSummary(sorted_rows(rows, key), context, measured.coverage)


def _shown_in(costs: SpanCosts, group: Int32s) -> Int32s:
    """The call that does the work may have been folded into its parent, whose row then shows it."""
    shown = group.copy()
    shown[costs.folded] = group[costs.folded_into]
    return shown
