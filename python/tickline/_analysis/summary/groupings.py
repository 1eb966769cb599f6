"""What the summaries whose rows are not simply names share, and those of device tasks alone."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tickline._analysis.costs import SpanCosts
from tickline._analysis.devices.kernels import CLASSES, UNCLASSIFIED, of_class
from tickline._analysis.result import unless_unrecognised
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.summary.rows import Row
from tickline._analysis.summary.sorting import sorted_rows
from tickline._analysis.summary.torch_table import TableContext
from tickline._analysis.summary.totals import Summary, group_by_name, sum_groups
from tickline._model.kinds import DEVICE_KINDS, Kind
from tickline._model.trace import Label, Timeline
from tickline._text.grid import Grid, Prose, laid_out, note_lines
from tickline._text.units import format_share, format_time


class GroupedSummary(Summary):
    """A summary with columns of its own in place of torch's."""

    _when_empty: str

    @abstractmethod
    def _grid(self, rows: Sequence[Row], unit: str | None) -> Grid: ...

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        *widths: Any,
        time_unit: str | None = None,
        **layout: Any,
    ) -> str:
        """The rows as text. The arguments that adjust torch's layout have no effect here."""
        ordered = copy.copy(self)
        ordered._sort(sort_by)
        return ordered._top(row_limit, time_unit, None)

    def _top(self, rows: int, time_unit: str | None, width: int | None, name_width: int = 0) -> str:
        body = self._grid(self._chosen(rows), time_unit) if self else self._why_empty()
        blocks = [body, *self._below(rows, time_unit)]
        return laid_out([*blocks, Prose(note_lines(self.notes))], width) + "\n"

    def _why_empty(self) -> str:
        return self._when_empty

    def _below(self, rows: int, unit: str | None) -> Sequence[Grid | str]:
        """What follows the main table."""
        return []

    def _chosen(self, count: int) -> Sequence[Row]:
        return self if count < 0 else self[:count]

    def _blocks(self) -> Sequence[Grid | str]:
        return [self._grid(self, None) if self else self._why_empty(), *self._below(-1, None)]


class KernelSummary(GroupedSummary):
    _when_empty = "No device work: the trace has no kernel, copy or memset."
    _first_header = "Name"

    def _why_empty(self) -> str:
        return unless_unrecognised(self._when_empty, self.notes)

    def _grid(self, rows: Sequence[Row], unit: str | None) -> Grid:
        whole = sum(row.total_ns for row in self)
        cells = [
            [
                row.key,
                f"{row.count:,}",
                format_time(row.total_ns, unit),
                format_share(row.total_ns, whole),
                format_time(row.total_ns / row.count, unit),
            ]
            for row in rows
        ]
        return Grid("Device work", [self._first_header, "Calls", "Total", "Share", "Mean"], cells)


class ClassSummary(KernelSummary):
    _first_header = "Class"

    def _below(self, rows: int, unit: str | None) -> Sequence[Grid | str]:
        if not self:
            return []
        unknown = sum(row.total_ns for row in self if row.key == UNCLASSIFIED)
        share = format_share(unknown, sum(row.total_ns for row in self))
        sentence = f"Kernels are classified by their names, and {share} of the device time could "
        return [sentence + ("not be. `--by kernel` lists them all." if unknown else "not be.")]


def spell_shapes(shapes: Sequence[Sequence[int]]) -> str:
    """Only the tensors' shapes, as in "32x768, 768x3072"."""
    return ", ".join("x".join(map(str, shape)) for shape in shapes if shape)


def summarize_kernels(run: Run, raw: bool) -> Summary:
    return KernelSummary(*_device_rows(run, run.outline, raw))


def summarize_classes(run: Run, raw: bool) -> Summary:
    of_label = np.zeros(len(run.head.labels), np.int32)
    for number, name in enumerate(CLASSES, len(of_label)):
        of_label[of_class(run.head, name)] = number
    on_device = of_label[run.spans.label] > 0
    tasks = replace(run.spans, label=of_label[run.spans.label]).where(on_device)
    labels = run.head.labels.followed_by(Label(name, Kind.KERNEL) for name in CLASSES)
    return ClassSummary(*_device_rows(run, run.outline.replace(labels=labels, spans=tasks), raw))


def _device_rows(run: Run, outline: Timeline, raw: bool) -> tuple[list[Row], TableContext]:
    """An outline has every device task."""
    tasks = outline.spans.where(outline.labels_of(*DEVICE_KINDS)[outline.spans.label])
    part = Slice(outline.replace(spans=tasks, marks=None, notes=run.notes))
    costs = SpanCosts(part, raw=raw)
    rows = sorted_rows(list(sum_groups(costs, *group_by_name(costs)).values()), "total_ns")
    return rows, TableContext.of(part.timeline, costs.columns)
