"""Memory copies by direction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from tickline._analysis.result import Record, Result
from tickline._model.kinds import COPY_KINDS, Extra
from tickline._model.notes import Note, merge_notes
from tickline._model.trace import Trace, timeline_of
from tickline._text.grid import Grid
from tickline._text.units import format_bytes, format_time


@dataclass(frozen=True)
class CopyTotal:
    """The copies in one direction. Bandwidth is over those whose size is known."""

    kind: str
    count: int
    bytes: int
    total_ns: int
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
            return ["No copies: the trace has no device copy and none marked with tickline.memcpy."]
        rows = [
            [
                row.kind,
                f"{row.count:,}",
                format_bytes(row.bytes),
                format_time(row.total_ns),
                "-" if row.gb_per_s is None else f"{row.gb_per_s:.2f} GB/s",
            ]
            for row in self.copies
        ]
        return [Grid("Copies", ["Direction", "Count", "Bytes", "Time", "Bandwidth"], rows)]


def copies(trace: Trace) -> CopyReport:
    """Count, bytes and bandwidth of the copies in each direction."""
    timeline = timeline_of(trace)
    spans = timeline.spans
    rows = timeline.rows_of(spans, *COPY_KINDS)
    label, duration = spans.label[rows], spans.duration[rows]
    size = spans.extra(Extra.BYTES).at(rows)

    labels_by_direction: dict[str, list[int]] = {}
    for index in np.unique(label).tolist():
        labels_by_direction.setdefault(_direction(timeline.labels[index].name), []).append(index)

    totals = []
    for direction, labels in sorted(labels_by_direction.items()):
        chosen = np.isin(label, labels)
        sized = chosen & (size >= 0)
        moved, sized_ns = int(size[sized].sum()), int(duration[sized].sum())
        bandwidth = moved / sized_ns if sized_ns else None
        totals.append(
            CopyTotal(direction, int(chosen.sum()), moved, int(duration[chosen].sum()), bandwidth)
        )
    unsized = Note(
        "unsized_copies",
        int((size < 0).sum()),
        "copies that state no size are left out of bytes and bandwidth",
    )
    return CopyReport(totals, merge_notes([*timeline.notes, unsized]))


def _direction(name: str) -> str:
    words = name.split()
    return words[1] if len(words) > 1 else "unknown"
