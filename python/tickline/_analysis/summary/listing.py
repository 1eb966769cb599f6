"""The table of names for a command, which makes objects only for the rows that it prints."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tickline._analysis.result import Result, Tables
from tickline._analysis.summary.columns import RowColumns
from tickline._analysis.summary.torch_table import (
    Layout,
    Overall,
    TableContext,
    render_chosen,
    widest,
)
from tickline._analysis.summary.totals import Summary
from tickline._text.cells import marked_partial
from tickline._text.grid import Grid


class Listing(Result):
    """It gives the same text and tables as the `Summary` of these rows, once that is sorted."""

    _main_table = "rows"

    def __init__(self, columns: RowColumns, context: TableContext, sort_by: str | None) -> None:
        self._columns = columns
        self._context = context
        self._sort_by = sort_by
        self.notes = context.notes

    def __len__(self) -> int:
        return len(self._columns)

    def _first(self, count: int) -> RowColumns:
        return self._columns.take(self._columns.order(self._sort_by, count))

    def _top(self, rows: int, time_unit: str | None, width: int | None) -> str:
        layout = Layout.of_command(rows, time_unit, width)
        overall = _overall(self._columns) if self else None
        return render_chosen(self._first(rows).rows(), overall, self._context, layout)

    def _tables(self) -> Tables:
        ordered = self._first(-1)
        costs = "count", "total_ns", "self_ns", "device_ns", *self._context.optional_costs
        table = {
            "name": ordered.keys(),
            "side": ["device" if flag else "host" for flag in ordered.on_device.tolist()],
            **{name: ordered.cost(name).tolist() for name in costs},
        }
        if self._context.has_muted_calls:
            table["partial"] = ordered.is_partial.tolist()
        keys = list(table)
        return {"rows": [dict(zip(keys, row)) for row in zip(*table.values())]}  # noqa: B905

    def _blocks(self) -> Sequence[Grid | str]:
        return Summary(self._first(-1).rows(), self._context)._blocks()


def _overall(columns: RowColumns) -> Overall:
    on_device, flops = columns.on_device, columns.cost("flops")
    names = columns.keys()
    for row in np.flatnonzero(columns.is_partial).tolist():
        names[row] = marked_partial(names[row])
    return Overall(
        # These are added as Python's integers, which cannot overflow.
        host_ns=sum(columns.cost("self_ns")[~on_device].tolist()),
        device_ns=sum(columns.cost("self_device_ns")[on_device].tolist()),
        has_device_time=bool((columns.cost("self_device_ns") > 0).any()),
        has_device_memory=bool((columns.cost("self_device_memory_usage") > 0).any()),
        fewest_flops=min(flops[flops > 0].tolist(), default=0),
        widest_name=widest(names),
    )
