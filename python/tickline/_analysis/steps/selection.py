"""The events of one step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tickline._analysis.intervals import interval
from tickline._analysis.run import Run
from tickline._analysis.slices import clipped
from tickline._analysis.tasks import Tasks
from tickline._model.columns import Mask
from tickline._model.errors import ArgumentError
from tickline._model.lacks import lacks_of
from tickline._model.launches import device_links
from tickline._model.notes import make_note
from tickline._model.samples import ROW_COLUMNS, Samples
from tickline._model.trace import Timeline
from tickline._model.windows import overlapping

Windows = Sequence[tuple[Mask, int, int]]  # the tracks, start and end of each process's step


def in_step(timeline: Timeline, windows: Windows) -> list[Mask]:
    """Which spans, marks and overlays overlap the step.

    A device task belongs to the step that launched it, whenever it ran.
    """
    tables = timeline.spans, timeline.marks, timeline.overlays
    wanted = [np.zeros(len(table), bool) for table in tables]
    tasks = _launched_tasks(timeline)
    for tracks, start, end in windows:
        inside = [overlapping(table, start, end) for table in tables]
        inside[0][tasks.row] = (start <= tasks.launch) & (tasks.launch < end)
        for keep, within, table in zip(wanted, inside, tables, strict=True):
            keep |= within & tracks[table.track]
    return wanted


def clipped_to_step(run: Run, number: int) -> Timeline:
    """The step's events, with each span that reaches beyond it cut at its edge.

    The device tasks that it launched are kept whole.
    """
    windows = windows_of_step(run, number)
    timeline = run.outline
    if run.is_sliced:
        timeline = run.between(min(x[1] for x in windows), max(x[2] for x in windows))
    spans = timeline.spans
    kept_spans, kept_marks, _ = in_step(timeline, windows)
    start, end = spans.start.copy(), spans.end()
    may_clip = np.ones(len(spans), bool)
    may_clip[_launched_tasks(timeline).row] = False
    for tracks, first, last in windows:
        rows = np.flatnonzero(may_clip & overlapping(spans, first, last) & tracks[spans.track])
        start[rows], end[rows] = np.maximum(start[rows], first), np.minimum(end[rows], last)
        may_clip[rows] = False
    is_clipped = end - start < spans.duration
    metadata, notes = timeline.metadata | {"profiled_steps": [number]}, timeline.notes
    if run.lacks.operators and _is_detailed(run, windows):
        metadata.pop("partial_operators", None)
        notes = tuple(note for note in notes if not lacks_of([note]).operators)
    return timeline.replace(
        spans=clipped(spans, start, end).where(kept_spans),
        marks=timeline.marks.where(kept_marks),
        samples=samples_in_step(timeline, windows),
        metadata=metadata,
        notes=[*notes, make_note("clipped_to_step", int(is_clipped.sum()), step=number)],
    )


def _is_detailed(run: Run, windows: Windows) -> bool:
    """Whether every process had all of its operators recorded during these windows."""
    return all(
        stretches is None or stretches.shared_with(interval(start, end)) == end - start
        for tracks, start, end in windows
        for source in np.unique(run.head.track_sources()[tracks]).tolist()
        for stretches in [run.detail_of(source).stretches]
    )


def samples_in_step(timeline: Timeline, windows: Windows) -> Samples:
    samples = timeline.samples
    if not len(samples):
        return samples
    rows = np.zeros(len(samples), bool)
    parts = []
    for tracks, start, end in windows:
        # A process that is cut by the steps of several others gets each sample once.
        own = tracks[samples.track] & ~rows & (samples.start < end) & (samples.end() > start)
        parts.append(samples.take(own).within(start, end))
        rows |= own
    columns: dict[str, Any] = {
        x: np.concatenate([getattr(part, x) for part in parts]) for x in ROW_COLUMNS
    }
    return replace(samples, **columns).in_order()


def _launched_tasks(timeline: Timeline) -> Tasks:
    tasks = Tasks.linked(timeline, device_links(timeline))
    return tasks.where(tasks.matched)


def windows_of_step(run: Run, number: int) -> Windows:
    timeline, found = run.head, run.loops
    numbers = sorted({step for bounds in found for step in bounds.number.tolist()})
    if not numbers:
        raise ArgumentError("the trace marks no steps; cut it by time or by duration")
    if number not in numbers:
        raise ArgumentError(
            f"the trace has no step {number}; its steps run from {numbers[0]} to {numbers[-1]}"
        )
    # A process with no steps of its own, such as a DataLoader's worker, is cut by the steps of the
    # other processes.
    stepless = ~np.any([timeline.tracks_of(bounds.source) for bounds in found], axis=0)
    return [
        (timeline.tracks_of(bounds.source) | stepless, int(bounds.start[at]), int(bounds.end[at]))
        for bounds in found
        for at in np.flatnonzero(bounds.number == number)
    ]
