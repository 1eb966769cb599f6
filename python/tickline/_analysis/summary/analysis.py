"""`tickline table` and `tickline.summarize`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tickline._analysis.base import Analysis
from tickline._analysis.combining import Combining, column_sums, sums_by_name
from tickline._analysis.devices.graphs import graph_notes
from tickline._analysis.result import Result, Tables
from tickline._analysis.run import Run
from tickline._analysis.summary.sorting import SORT_KEYS, Measure, sort_key
from tickline._analysis.summary.totals import Summary, add_up_by_name
from tickline._model.errors import ArgumentError
from tickline._model.lazy import import_named
from tickline._text.grid import Grid, wrapped
from tickline._text.units import TIME_UNITS

if TYPE_CHECKING:
    from argparse import ArgumentParser


# The groupings other than by name. Each is a function of a run and `raw`.
_GROUPINGS = {
    "module": "_analysis.summary.modules:summarize_modules",
    "shape": "_analysis.summary.shapes:summarize_shapes",
    "kernel": "_analysis.summary.groupings:summarize_kernels",
    "line": "_analysis.lines.report:summarize_lines",
    "class": "_analysis.summary.groupings:summarize_classes",
}


@dataclass(frozen=True)
class Table(Analysis):
    sort_by: str | None = None
    by: str = "name"
    step: int | None = None
    sort_names_by: str | None = None  # in place of a missing `sort_by`, for rows that are names
    peak: str | None = None

    def __post_init__(self) -> None:
        """A bad option fails here, and not after a long load."""
        if self.sort_by is not None:
            sort_key(self.sort_by)
        if self.by not in ("name", *_GROUPINGS):
            raise ArgumentError(
                f"by must be name, module, shape, kernel, line or class, not {self.by!r}"
            )
        if self.by == "line" and self.sort_by is not None:
            raise ArgumentError("lines are always sorted by their time; leave out --sort-by")
        if self.peak is not None:
            from tickline._analysis.hardware.peaks import Override

            Override.parse(self.peak)
            if self.by != "shape":
                raise ArgumentError("a peak applies only to the table by shape; add --by shape")

    @classmethod
    def add_options(cls, parser: ArgumentParser) -> None:
        parser.set_defaults(sort_names_by="self_cpu_time_total")
        add = parser.add_argument
        add("--by", choices=["name", *_GROUPINGS], default="name", help="what a row is")
        add("--step", type=int, metavar="N", help="count only what lies in this step")
        add(
            "--sort-by",
            metavar="KEY",
            help="one of torch.profiler's keys, such as device_time_total (default: by self time)",
        )
        add(
            "--peak",
            metavar="RATES",
            help="with --by shape, the roofline: a GPU such as H100-SXM, or rates such as "
            "tflops=989,gb_per_s=3350 (default: the trace's GPU)",
        )
        add("--time-unit", choices=TIME_UNITS, help="one unit for every time")
        add("--rows", type=int, default=30, metavar="N", help="-1 shows all (default: %(default)s)")

    @property
    def needs_arguments(self) -> bool:
        return self.by in ("module", "shape")

    def answer(self, run: Run) -> Result:
        if self.step is not None:
            from tickline._analysis.steps.selection import clipped_to_step

            run = Run.of(clipped_to_step(run, self.step))
        result = self._by_name(run) if self.by == "name" else self._grouped(run)
        if isinstance(result, Summary):
            notes = list(result.notes)
            if run.lacks.operators and self.step is None:
                notes += run.detail.coverage_notes()
            if self.by not in ("kernel", "class"):
                notes += graph_notes(run)
            result._context = result._context._replace(notes=notes)
        return result

    def _grouped(self, run: Run) -> Result:
        options = {} if self.peak is None else {"peak": self.peak}
        result: Result = import_named(_GROUPINGS[self.by])(run, self.raw, **options)
        if isinstance(result, Summary):
            result._sort(self.sort_by)
        return result

    def _by_name(self, run: Run) -> Summary:
        """A million names need no million objects if only a few of them are printed."""
        raw, sort_by = self.raw, self.sort_by or self.sort_names_by
        columns, context = add_up_by_name(run.slices(), raw)
        is_cut = self.is_printed and 0 <= self.rows < len(columns)
        if is_cut:
            context = context._replace(overall=columns.overall())
        return Summary(
            columns.take(columns.order(sort_by, self.rows if is_cut else -1)).rows(), context
        )

    def render(self, result: Result, width: int | None) -> str:
        if self.by == "line" and isinstance(result, list):
            return result._top(self.rows, self.time_unit, width)  # type: ignore[attr-defined, no-any-return]
        if not isinstance(result, Summary):
            return result._text(width)
        table, overall = result._top(self.rows, self.time_unit, width), result._context.overall
        if 0 <= self.rows < (count := overall.rows if overall else len(result)):
            hint = f"Showing {self.rows:,} of {count:,} rows; --rows -1 shows all."
            table += "\n".join(wrapped(hint, width))
        return table

    def combining(self) -> Combining:
        return _LinesByRank(self) if self.by == "line" else TableByRank(self)


class _LinesByRank(Combining):
    measure = "estimated_ns"

    def __init__(self, table: Table) -> None:
        self._table = table

    def figures(self, tables: Tables) -> dict[str, int]:
        return column_sums(tables["coverage"], "samples")

    def items(self, tables: Tables) -> Mapping[str, int]:
        return sums_by_name((f"{x['file']}:{x['line']}", x["time_ns"]) for x in tables["rows"])

    def below_ranks(self, tables: Tables) -> Sequence[Grid | str]:
        from tickline._analysis.lines.report import added_up, line_blocks

        return line_blocks(*added_up(tables), self._table.rows, self._table.time_unit)


class TableByRank(Combining):
    items_are_spans = True

    def __init__(self, table: Table) -> None:
        self._table = table
        self._key = sort_key(table.sort_by or ("total_ns" if table.by == "module" else "self_ns"))
        self._measure = SORT_KEYS[self._key] or Measure("self_ns")
        self.measure = self._measure.name

    def figures(self, tables: Tables) -> dict[str, int]:
        rows = tables["rows"]
        figures = {
            "spans": sum(row["count"] for row in rows),
            "host_ns": sum(row["self_ns"] for row in rows if row["side"] == "host"),
            "device_ns": sum(row["total_ns"] for row in rows if row["side"] == "device"),
        }
        if "coverage" in tables:
            figures |= column_sums(tables["coverage"], "covered_ns")
        return figures

    def below_ranks(self, tables: Tables) -> Sequence[Grid | str]:
        if self._table.by != "shape":
            return []
        from tickline._analysis.summary.rates import rate_blocks

        return rate_blocks(
            tables["rows"], tables["coverage"], self._table.rows, self._table.time_unit
        )

    def items(self, tables: Tables) -> Mapping[str, int]:
        rows, (column, is_per_call) = tables["rows"], self._measure
        names = [f"{x['name']} {x['shapes']}" if x.get("shapes") else x["name"] for x in rows]
        sums = sums_by_name(zip(names, (row.get(column) or 0 for row in rows), strict=True))
        if not is_per_call:
            return sums
        counts = sums_by_name(zip(names, (row["count"] for row in rows), strict=True))
        return {name: total // max(counts[name], 1) for name, total in sums.items()}

    def order_items(self, largest: Mapping[str, int]) -> list[str]:
        if SORT_KEYS[self._key]:
            return super().order_items(largest)
        # The other keys that are not numbers are the same in every row of this table.
        return sorted(largest, reverse=True) if self._key == "key" else list(largest)
