"""Each step's time, split into device work, data wait and host work."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from tickline._analysis.collectives import collectives
from tickline._analysis.gaps import union_of_rows
from tickline._analysis.names import labels_matching
from tickline._analysis.result import Record, Result
from tickline._analysis.step_bounds import ANNOTATION_KINDS, StepBounds, find_steps, tracks_of
from tickline._analysis.tasks import Tasks, group_rows
from tickline._model.columns import Int64s
from tickline._model.launches import device_links
from tickline._model.notes import Note, merge_notes
from tickline._model.trace import Timeline, Trace, rows_labelled, timeline_of
from tickline._text.grid import Grid
from tickline._text.units import format_share, format_time

_DATA_WAIT = re.compile(r"^enumerate\(Data(Loader|Pipe)\)")
_NO_STEPS = (
    "No steps: the trace has no ProfilerStep span and no optimizer step. "
    "Call prof.step() at the end of each step."
)


@dataclass(frozen=True)
class Step:
    """`device_ns`, `data_wait_ns` and `host_ns` add up to `total_ns`."""

    step: int
    start_ns: int
    total_ns: int
    device_ns: int
    data_wait_ns: int
    host_ns: int
    collective_ns: int
    launched_ns: int  # the device time of the tasks that it launched, whenever they ran
    rank: int | None  # in a merged trace


@dataclass(frozen=True, repr=False)
class StepReport(Result):
    steps: Sequence[Step]
    notes: Sequence[Note]
    _main_table = "steps"

    def _tables(self) -> dict[str, list[Record]]:
        rows = map(asdict, self.steps)
        return {"steps": [{k: v for k, v in row.items() if v is not None} for row in rows]}

    def _blocks(self) -> Sequence[Grid | str]:
        if not self.steps:
            return [_NO_STEPS]
        parts = {"Device": "device_ns", "Data wait": "data_wait_ns", "Host": "host_ns"}
        for title, key in (("In collectives", "collective_ns"), ("Launched", "launched_ns")):
            if any(getattr(step, key) for step in self.steps):
                parts[title] = key
        rows = [
            [
                str(step.step) if step.rank is None else f"{step.step} of rank {step.rank}",
                *(format_time(getattr(step, key)) for key in ("total_ns", *parts.values())),
            ]
            for step in self.steps
        ]
        return [Grid("Steps", ["Step", "Total", *parts], rows), self._verdict()]

    def _verdict(self) -> str:
        causes = {"device_ns": "device work", "data_wait_ns": "data wait", "host_ns": "host work"}
        totals = Counter(
            {cause: sum(getattr(s, key) for s in self.steps) for key, cause in causes.items()}
        )
        shares = [
            f"{cause} ({format_share(time, totals.total())})"
            for cause, time in (+totals).most_common()
        ]
        if not shares:
            return ""
        return f"Most time went to {', then '.join(shares)}."


def steps(trace: Trace) -> StepReport:
    """An instant is the device's if one is busy, or else data wait, or else the host's."""
    timeline = timeline_of(trace)
    found = list(find_steps(timeline))
    splitter = _Splitter(timeline)
    inferred = Note(
        "steps_from_optimizer",
        sum(len(bounds.end) for bounds in found if bounds.from_optimizer),
        "steps were not marked, so each was taken to end with the optimizer's step",
    )
    rows = [step for bounds in found for step in splitter.split(bounds)]
    return StepReport(rows, merge_notes([*timeline.notes, inferred]))


class _Splitter:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._tasks = Tasks.linked(timeline, device_links(timeline))
        waiting = labels_matching(timeline, _DATA_WAIT, *ANNOTATION_KINDS)
        self._waits = rows_labelled(timeline.spans, waiting)
        self._collectives = rows_labelled(timeline.spans, collectives(timeline))

    def split(self, bounds: StepBounds) -> list[Step]:
        spans = self._timeline.spans
        tracks = tracks_of(self._timeline, bounds.source)
        tasks = self._tasks.where(tracks[self._tasks.track])
        collective_rows = self._collectives[tracks[spans.track[self._collectives]]]
        total = bounds.end - bounds.start
        device = union_of_rows(spans, tasks.row).overlap(bounds.start, bounds.end)
        not_host = self._device_or_waiting(bounds, tasks.row)
        columns = (
            *(bounds.number, bounds.start, total),
            *(device, not_host - device, total - not_host),
            union_of_rows(spans, collective_rows).overlap(bounds.start, bounds.end),
            _launched(tasks, bounds),
        )
        rank = self._timeline.tracks[bounds.track[0]].process.rank
        return [Step(*row, rank=rank) for row in np.column_stack(columns).tolist()]  # type: ignore[misc]

    def _device_or_waiting(self, bounds: StepBounds, tasks: Int64s) -> Int64s:
        """Only the stepping thread waits: a thread that prefetches holds nothing up."""
        spans = self._timeline.spans
        covered = np.zeros_like(bounds.start)
        for track, chosen in group_rows(bounds.track):
            waits = self._waits[spans.track[self._waits] == track]
            either = union_of_rows(spans, np.append(tasks, waits))
            covered[chosen] = either.overlap(bounds.start[chosen], bounds.end[chosen])
        return covered


def _launched(tasks: Tasks, bounds: StepBounds) -> Int64s:
    order = np.argsort(tasks.launch)
    before = np.append(0, np.cumsum((tasks.end - tasks.start)[order]))
    first, last = (np.searchsorted(tasks.launch[order], at) for at in (bounds.start, bounds.end))
    launched: Int64s = before[last] - before[first]
    return launched
