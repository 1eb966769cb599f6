"""A summary with a row for each operator and set of input shapes, with its work and its rates."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from tickline._analysis.costs import SpanCosts
from tickline._analysis.hardware.peaks import Override
from tickline._analysis.hardware.roofline import RowWork, measure
from tickline._analysis.names import operator_labels
from tickline._analysis.result import Record, Tables
from tickline._analysis.summary.groupings import GroupedSummary
from tickline._analysis.summary.rates import rate_blocks, spell_operator
from tickline._analysis.summary.rows import Row
from tickline._analysis.summary.sorting import sorted_rows
from tickline._analysis.summary.torch_table import TableContext
from tickline._analysis.summary.totals import Summary, group_by_name, sum_groups
from tickline._model.notes import merge_notes
from tickline._model.operator_inputs import classify, flat_shapes
from tickline._model.trace import Timeline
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


def summarize_shapes(timeline: Timeline, raw: bool, peak: str | None = None) -> Summary:
    costs = SpanCosts(timeline, raw=raw)
    shape, shapes = classify(timeline, "Input Dims", flat_shapes)
    by_name, _ = group_by_name(costs)
    distinct, found = np.unique(by_name.astype(np.int64) * len(shapes) + shape, return_inverse=True)
    group = found.astype(np.int32)
    group[~(costs.counted & operator_labels(timeline)[timeline.spans.label])] = -1
    summed = sum_groups(costs, group, len(distinct))

    # The call that does the work may have been folded into its parent, whose row then shows it.
    shown_in = group.copy()
    shown_in[costs.folded] = group[costs.folded_into]
    measured = measure(timeline, costs.tree, shown_in, Override.parse(peak))
    rows = []
    for span, plain in summed.items():
        row = ShapeRow(**{name: getattr(plain, name) for name in _ROW_FIELDS})
        row.input_shapes = list(map(list, shapes[shape[span]]))
        row._work = measured.rows[int(group[span])]
        row.flops = row._work.flops if row._work.is_known else 0
        rows.append(row)
    context = TableContext.of(costs)
    context = context._replace(notes=merge_notes([*context.notes, *measured.notes]))
    key = "self_device_ns" if "device_ns" in costs.columns else "self_ns"
    return ShapeSummary(sorted_rows(rows, key), context, measured.coverage)
