"""`tickline table` and `tickline.summarize`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tickline._analysis.base import Analysis, column_sums, sums_by_name
from tickline._analysis.result import Result, Tables
from tickline._analysis.summary.listing import Listing
from tickline._analysis.summary.sorting import SORT_KEYS, Measure, sort_key
from tickline._analysis.summary.totals import Summary, sum_by_name, summarize
from tickline._model.errors import ArgumentError
from tickline._model.lazy import import_named
from tickline._model.stored import OnProgress, StoredTrace
from tickline._model.trace import Timeline, Trace, timeline_of
from tickline._text.grid import Grid, wrapped
from tickline._text.units import TIME_UNITS

if TYPE_CHECKING:
    from argparse import ArgumentParser


# The groupings other than by name. Each is a function of a timeline and `raw`.
_GROUPINGS = {
    "module": "_analysis.summary.modules:summarize_modules",
    "shape": "_analysis.summary.shapes:summarize_shapes",
    "kernel": "_analysis.summary.groupings:summarize_kernels",
    "line": "_analysis.lines.report:summarize_lines",
}


@dataclass(frozen=True)
class Table(Analysis):
    sort_by: str | None = None
    by: str = "name"
    step: int | None = None
    sort_names_by: str | None = None  # in place of a missing `sort_by`, for rows that are names
    peak: str | None = None

    items_are_spans = True

    def __post_init__(self) -> None:
        """A bad option fails here, and not after a long load."""
        if self.sort_by is not None:
            sort_key(self.sort_by)
        if self.by not in ("name", *_GROUPINGS):
            raise ArgumentError(f"by must be name, module, shape, kernel or line, not {self.by!r}")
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

    def answer(self, trace: Trace) -> Result:
        trace = Trace(self._in_step(timeline_of(trace)))
        if self.by == "name":
            return self._sorted(summarize(trace, self.raw))
        grouping = import_named(_GROUPINGS[self.by])
        options = {} if self.peak is None else {"peak": self.peak}
        result = grouping(timeline_of(trace), self.raw, **options)
        return result if self.by == "line" else self._sorted(result)

    def answer_stored(
        self, stored: StoredTrace, on_progress: OnProgress | None = None
    ) -> tuple[Result, Timeline]:
        if self.by != "name" or self.step is not None or (slices := stored.slices()) is None:
            return super().answer_stored(stored, on_progress)
        from tickline._analysis.outline import Outline
        from tickline._analysis.summary.sliced import summarize_slices

        outline = Outline()
        summary = summarize_slices(map(outline.add, slices), self.raw)
        return self._sorted(summary), outline.timeline()

    def answer_to_print(self, stored: StoredTrace, on_progress: OnProgress | None = None) -> Result:
        if self.by != "name":
            return super().answer_to_print(stored, on_progress)
        if self.step is None and (slices := stored.slices()) is not None:
            from tickline._analysis.summary.sliced import sum_slices

            summed = sum_slices(slices, self.raw)
        else:
            timeline = stored.read(keep_args=False, on_progress=on_progress)
            summed = sum_by_name(self._in_step(timeline), self.raw)
        return Listing(*summed, self.sort_by or self.sort_names_by)

    def _in_step(self, timeline: Timeline) -> Timeline:
        if self.step is None:
            return timeline
        from tickline._analysis.steps.selection import clipped_to_step

        return clipped_to_step(timeline, self.step)

    def _sorted(self, summary: Summary) -> Summary:
        default = self.sort_names_by if self.by == "name" else None
        summary._sort(self.sort_by or default)
        return summary

    def render(self, result: Result, width: int | None) -> str:
        if self.by == "line" and isinstance(result, list):
            return result._top(self.rows, self.time_unit, width)  # type: ignore[attr-defined, no-any-return]
        if not isinstance(result, Summary | Listing):
            return result._text(width)
        table = result._top(self.rows, self.time_unit, width)
        if 0 <= self.rows < len(result):
            hint = f"Showing {self.rows:,} of {len(result):,} rows; --rows -1 shows all."
            table += "\n".join(wrapped(hint, width))
        return table

    @property
    def _key(self) -> str:
        return sort_key(self.sort_by or ("total_ns" if self.by == "module" else "self_ns"))

    @property
    def _measure(self) -> Measure:
        return SORT_KEYS[self._key] or Measure("self_ns")

    @property
    def measure(self) -> str:
        return "estimated_ns" if self.by == "line" else self._measure.name

    def figures(self, tables: Tables) -> dict[str, int]:
        if self.by == "line":
            return column_sums(tables["coverage"], "samples")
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
        if self.by == "line":
            from tickline._analysis.lines.report import added_up, line_blocks

            return line_blocks(*added_up(tables), self.rows, self.time_unit)
        if self.by != "shape":
            return []
        from tickline._analysis.summary.rates import rate_blocks

        return rate_blocks(tables["rows"], tables["coverage"], self.rows, self.time_unit)

    def items(self, tables: Tables) -> Mapping[str, int]:
        if self.by == "line":
            return sums_by_name((f"{x['file']}:{x['line']}", x["time_ns"]) for x in tables["rows"])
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
