"""Memory copies by direction."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from tickline._analysis.base import Analysis
from tickline._analysis.combining import Combining, column_sums, sums_by_name
from tickline._analysis.result import Record, Result, Tables, unless_unrecognised
from tickline._analysis.run import Run
from tickline._analysis.tasks import group_rows
from tickline._model.columns import Int64s, Mask
from tickline._model.kinds import COPY_KINDS, Extra, Kind
from tickline._model.notes import Note, make_note, merge_notes
from tickline._model.trace import Label, Timeline
from tickline._text.grid import Grid
from tickline._text.units import format_bytes, format_time

# MTIA says HOST_TO_DEVICE, and some versions of ROCm CopyHostToDevice.
_SPELT_OUT = re.compile(r"(host|device)_?to_?(host|device)", re.IGNORECASE)
# XLA says MemcpyH2D and TensorFlow MEMCPYHtoD. XPU's M is host memory that is not pinned.
_IN_LETTERS = re.compile(r"memcpy ?([HDMP])(?:2|to)([HDMP])\b", re.IGNORECASE)
_SMALL_BYTES = 4096  # PCIe moves this in well under the 2 us that the shortest copy takes
_NO_COPIES = "No copies: the trace has no device copy and none marked with tickline.memcpy."


@dataclass(frozen=True)
class CopyTotal:
    """The copies in one direction. Bandwidth is over those whose size is known."""

    kind: str
    count: int
    bytes: int
    total_ns: int
    unsized: int
    gb_per_s: float | None


@dataclass(frozen=True, repr=False)
class CopyReport(Result):
    copies: Sequence[CopyTotal]
    notes: Sequence[Note]
    _main_table = "copies"

    def _tables(self) -> dict[str, list[Record]]:
        return {"copies": [asdict(row) for row in self.copies]}

    def _blocks(self) -> Sequence[Grid | str]:
        if not self.copies:
            return [unless_unrecognised(_NO_COPIES, self.notes)]
        rows = [
            [
                row.kind,
                f"{row.count:,}",
                "-" if row.unsized == row.count else format_bytes(row.bytes),
                format_time(row.total_ns),
                "-" if row.gb_per_s is None else f"{row.gb_per_s:.2f} GB/s",
            ]
            for row in self.copies
        ]
        return [Grid("Copies", ["Direction", "Count", "Bytes", "Time", "Bandwidth"], rows)]


class Copies(Analysis):
    def answer(self, run: Run) -> Result:
        return copies(run)

    def combining(self) -> Combining:
        return _CopiesByRank()


class _CopiesByRank(Combining):
    item_header = "Direction"
    measure = "total_ns"

    def figures(self, tables: Tables) -> dict[str, int]:
        return column_sums(tables["copies"], "count", "bytes", "total_ns")

    def items(self, tables: Tables) -> Mapping[str, int]:
        return sums_by_name((row["kind"], row["total_ns"]) for row in tables["copies"])


def copies(run: Run) -> CopyReport:
    """Count, bytes and bandwidth of the copies in each direction."""
    timeline = run.outline
    spans = timeline.spans
    rows = timeline.rows_of(spans, *COPY_KINDS)
    label, duration = spans.label[rows], spans.duration[rows]
    size = spans.extra(Extra.BYTES).at(rows)

    labels_by_direction: dict[str, list[int]] = {}
    for index in np.unique(label).tolist():
        labels_by_direction.setdefault(direction_of(timeline.labels[index]), []).append(index)

    totals = []
    for direction, labels in sorted(labels_by_direction.items()):
        chosen = np.isin(label, labels)
        sized = chosen & (size >= 0)
        moved, sized_ns = _sum_exactly(size[sized]), int(duration[sized].sum())
        bandwidth = moved / sized_ns if sized_ns else None
        count, total_ns = int(chosen.sum()), int(duration[chosen].sum())
        totals.append(
            CopyTotal(direction, count, moved, total_ns, count - int(sized.sum()), bandwidth)
        )
    unsized = make_note("unsized_copies", int((size < 0).sum()))
    return CopyReport(totals, merge_notes([*run.notes, unsized]))


def _sum_exactly(sizes: Int64s) -> int:
    """Add the high and the low 32 bits apart, so that huge sizes cannot overflow."""
    return (int((sizes >> 32).sum()) << 32) + int((sizes & 0xFFFFFFFF).sum())


def copy_labels(timeline: Timeline, *directions: str) -> Mask:
    """The labels of a device's copies in these directions."""
    found = timeline.labels_of(Kind.DEVICE_COPY)
    for index in np.flatnonzero(found).tolist():
        found[index] = direction_of(timeline.labels[index]) in directions
    return found


def small_copies(timeline: Timeline, tasks: Int64s) -> Mask:
    """Which of these tasks copy so little that their time is that of starting a copy."""
    size = timeline.spans.extra(Extra.BYTES).at(tasks)
    is_copy = timeline.labels_of(Kind.DEVICE_COPY)[timeline.spans.label[tasks]]
    is_small: Mask = is_copy & (size >= 0) & (size <= _SMALL_BYTES)
    return is_small


def copy_engines(timeline: Timeline, tasks: Int64s) -> Iterator[Int64s]:
    """For each device and each direction of its link to the host, the positions of its copies."""
    spans, devices = timeline.spans, dict[object, int]()
    places = ((track.process.source, track.device) for track in timeline.tracks)
    device = np.array([devices.setdefault(x, len(devices)) for x in places])[spans.track[tasks]]
    for direction in ("HtoD", "DtoH"):
        copies = np.flatnonzero(copy_labels(timeline, direction)[spans.label[tasks]])
        yield from (copies[own] for _, own in group_rows(device[copies]))


def direction_of(label: Label) -> str:
    if spelt_out := _SPELT_OUT.search(label.direction or label.name):
        return f"{spelt_out[1][0].upper()}to{spelt_out[2][0].upper()}"
    if label.direction:
        return label.direction
    if letters := _IN_LETTERS.match(label.name):
        return "to".join(side.upper().replace("M", "H") for side in letters.groups())
    words = label.name.split()
    return words[1] if len(words) > 1 else "unknown"
