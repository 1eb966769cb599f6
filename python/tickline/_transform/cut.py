"""A part of a trace, small enough for a viewer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tickline._analysis.run import Run
from tickline._analysis.steps.selection import in_step, samples_in_step, windows_of_step
from tickline._kernels import LATEST_TIME
from tickline._model.columns import Events, Mask
from tickline._model.errors import ArgumentError
from tickline._model.kinds import Extra, Kind
from tickline._model.launches import unstamped_rows
from tickline._model.notes import Note, make_note
from tickline._model.trace import Timeline
from tickline._model.windows import overlapping
from tickline._text.units import format_time


@dataclass(frozen=True)
class Cut:
    """An event is kept if it meets every condition. The times count from the first event."""

    step: int | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    min_duration_ns: int | None = None

    def __post_init__(self) -> None:
        if self.end_ns is not None and self.end_ns <= (self.start_ns or 0):
            raise ArgumentError("the window must end after it starts")

    @property
    def is_in_time(self) -> bool:
        return (self.step, self.start_ns, self.end_ns) != (None, None, None)


WHOLE = Cut()


class _Selection:
    """Which events are still kept, and notes on those that are not."""

    def __init__(self, timeline: Timeline) -> None:
        self.tables = timeline.spans, timeline.marks, timeline.overlays
        self.kept = [np.ones(len(table), bool) for table in self.tables]
        self.samples = timeline.samples
        self.notes: list[Note] = []

    def narrow(self, wanted: list[Mask], code: str, **fields: object) -> None:
        lost = sum(int((kept & ~keep).sum()) for kept, keep in zip(self.kept, wanted, strict=True))
        self.notes.append(make_note(code, lost, **fields))
        self.kept = [kept & keep for kept, keep in zip(self.kept, wanted, strict=True)]


def apply_cut(timeline: Timeline, cut: Cut) -> Timeline:
    """Keep the part that `cut` describes. A span that crosses its boundary is kept whole."""
    if cut == WHOLE:
        return timeline
    selection = _Selection(timeline)
    if cut.step is not None:
        windows = windows_of_step(Run.of(timeline), cut.step)
        selection.narrow(in_step(timeline, windows), "cut_by_step", step=cut.step)
        selection.samples = samples_in_step(timeline, windows)
    if cut.start_ns is not None or cut.end_ns is not None:
        _narrow_to_window(timeline, selection, cut.start_ns or 0, cut.end_ns)
    if cut.min_duration_ns:
        wanted = [table.duration >= cut.min_duration_ns for table in selection.tables]
        wanted[1] |= timeline.labels_of(Kind.COUNTER, Kind.STEP)[timeline.marks.label]
        selection.narrow(wanted, "cut_by_duration", time=format_time(cut.min_duration_ns))
    whole = [np.ones_like(kept) for kept in selection.kept]
    whole[1] = _with_all_partners(timeline, selection.kept[1])
    selection.narrow(whole, "cut_partners")

    spans, marks, overlays = map(Events.where, selection.tables, selection.kept)
    notes = [*timeline.notes, *selection.notes]
    return timeline.replace(
        spans=spans, marks=marks, overlays=overlays, samples=selection.samples, notes=notes
    )


def _narrow_to_window(
    timeline: Timeline, selection: _Selection, start_ns: int, end_ns: int | None
) -> None:
    spans, marks, overlays = selection.tables
    starts = [np.delete(spans.start, unstamped_rows(timeline)), marks.start, overlays.start]
    starts.append(timeline.samples.start)
    first = min((int(column.min()) for column in starts if len(column)), default=0)
    length = timeline.extent()[1] - first
    if start_ns > length:
        raise ArgumentError(
            f"the window starts at {format_time(start_ns)}, but the trace lasts only "
            f"{format_time(length)}; times count from its first event"
        )
    end = LATEST_TIME + 1 if end_ns is None else min(first + end_ns, LATEST_TIME + 1)
    until = "the end" if end_ns is None else format_time(end_ns)
    wanted = [overlapping(table, first + start_ns, end) for table in selection.tables]
    selection.narrow(wanted, "cut_by_window", start=format_time(start_ns), end=until)
    selection.samples = selection.samples.within(first + start_ns, end)


def _with_all_partners(timeline: Timeline, kept: Mask) -> Mask:
    """Which marks have all their partners kept.

    The two ends of an arrow or of an async span share an id, and a viewer rejects one end alone.
    """
    marks = timeline.marks
    ids = marks.extra(Extra.CORRELATION)
    ids = ids.where(timeline.labels_of(Kind.FOREIGN)[marks.label[ids.rows]])
    whole = np.ones(len(marks), bool)
    whole[ids.rows] = ~np.isin(ids.values, ids.values[~kept[ids.rows]])
    return whole
