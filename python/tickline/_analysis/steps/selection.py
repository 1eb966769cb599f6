"""The events of one step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tickline._analysis.steps.bounds import find_steps, tracks_of
from tickline._analysis.tasks import Tasks
from tickline._model.columns import Events, Mask, Sparse
from tickline._model.errors import ArgumentError
from tickline._model.kinds import Extra
from tickline._model.launches import device_links
from tickline._model.notes import make_note
from tickline._model.samples import ROW_COLUMNS, Samples
from tickline._model.trace import Timeline


def in_step(timeline: Timeline, number: int) -> list[Mask]:
    """Which spans, marks and overlays overlap the step.

    A device task belongs to the step that launched it, whenever it ran.
    """
    tables = timeline.spans, timeline.marks, timeline.overlays
    wanted = [np.zeros(len(table), bool) for table in tables]
    tasks = _launched_tasks(timeline)
    for tracks, start, end in _windows(timeline, number):
        inside = [overlapping(table, start, end) for table in tables]
        inside[0][tasks.row] = (start <= tasks.launch) & (tasks.launch < end)
        for keep, within, table in zip(wanted, inside, tables, strict=True):
            keep |= within & tracks[table.track]
    return wanted


def clipped_to_step(timeline: Timeline, number: int) -> Timeline:
    """The step's events, with each span that reaches beyond it cut at its edge.

    The device tasks that it launched are kept whole.
    """
    spans = timeline.spans
    kept_spans, kept_marks, _ = in_step(timeline, number)
    start, end = spans.start.copy(), spans.end()
    may_clip = np.ones(len(spans), bool)
    may_clip[_launched_tasks(timeline).row] = False
    for tracks, first, last in _windows(timeline, number):
        rows = np.flatnonzero(may_clip & overlapping(spans, first, last) & tracks[spans.track])
        start[rows], end[rows] = np.maximum(start[rows], first), np.minimum(end[rows], last)
        may_clip[rows] = False
    is_clipped = end - start < spans.duration
    # When in a clipped span the thread was on the CPU is unknown, so that time is scaled.
    on_cpu = spans.extra(Extra.THREAD_TIME)
    share = (end - start)[on_cpu.rows] / np.maximum(spans.duration[on_cpu.rows], 1)
    on_cpu = on_cpu._replace(values=(on_cpu.values * share).astype(np.int64))
    clipped = replace(spans, start=start, duration=end - start).with_extra(
        Extra.THREAD_TIME, on_cpu
    )
    cut = np.union1d(spans.extra(Extra.CLIPPED).rows, np.flatnonzero(is_clipped))
    clipped = clipped.with_extra(Extra.CLIPPED, Sparse(cut, np.ones(len(cut), np.int64)))
    return timeline.replace(
        spans=clipped.where(kept_spans),
        marks=timeline.marks.where(kept_marks),
        samples=samples_in_step(timeline, number),
        metadata=timeline.metadata | {"profiled_steps": [number]},
        notes=[*timeline.notes, make_note("clipped_to_step", int(is_clipped.sum()), step=number)],
    )


def samples_in_step(timeline: Timeline, number: int) -> Samples:
    samples = timeline.samples
    if not len(samples):
        return samples
    rows = np.zeros(len(samples), bool)
    parts = []
    for tracks, start, end in _windows(timeline, number):
        # A process that is cut by the steps of several others gets each sample once.
        own = tracks[samples.track] & ~rows & (samples.start < end) & (samples.end() > start)
        parts.append(samples.take(own).within(start, end))
        rows |= own
    columns: dict[str, Any] = {
        x: np.concatenate([getattr(part, x) for part in parts]) for x in ROW_COLUMNS
    }
    return replace(samples, **columns).in_order()


def overlapping(events: Events, start: int, end: int) -> Mask:
    return (events.start < end) & ((events.start >= start) | (events.end() > start))


def _launched_tasks(timeline: Timeline) -> Tasks:
    tasks = Tasks.linked(timeline, device_links(timeline))
    return tasks.where(tasks.matched)


def _windows(timeline: Timeline, number: int) -> Iterator[tuple[Mask, int, int]]:
    """The tracks, the start and the end of each process's step of this number."""
    found = list(find_steps(timeline))
    numbers = sorted({step for bounds in found for step in bounds.number.tolist()})
    if not numbers:
        raise ArgumentError("the trace marks no steps; cut it by time or by duration")
    if number not in numbers:
        raise ArgumentError(
            f"the trace has no step {number}; its steps run from {numbers[0]} to {numbers[-1]}"
        )
    # A process with no steps of its own, such as a DataLoader's worker, is cut by the steps of the
    # other processes.
    stepless = ~np.any([tracks_of(timeline, bounds.source) for bounds in found], axis=0)
    for bounds in found:
        tracks = tracks_of(timeline, bounds.source) | stepless
        for at in np.flatnonzero(bounds.number == number):
            yield tracks, int(bounds.start[at]), int(bounds.end[at])
