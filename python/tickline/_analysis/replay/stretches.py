"""Replays a run one slice after another, and adds up what a change does to each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tickline._analysis.replay.caveats import Caveats
from tickline._analysis.replay.model import Model, Replay
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.steps.bounds import StepBounds
from tickline._analysis.waits import wait_marks
from tickline._model.columns import Events, Int64s


def stretches(run: Run) -> Iterator[tuple[Slice, Model]]:
    """Each slice that has spans, with its dependency graph."""
    for part in run.windows():
        if len(part.spans):
            yield part, Model(run, _standing_alone(run, part) if run.is_sliced else part)
        del part  # before the next one is read


def _standing_alone(run: Run, part: Slice) -> Slice:
    """Spans are cut at the slice's edges, and a wait that crosses one begins or ends there."""
    marks, (begin, end) = run.outline.marks, wait_marks(run.outline)
    overlaps = (marks.start[begin] < part.end) & (marks.start[end] >= part.start)
    edges = []
    for rows in (begin[overlaps], end[overlaps]):
        beyond = marks.take(rows[~part.holds(marks.start[rows])])
        edges.append(replace(beyond, start=np.clip(beyond.start, part.start, part.end)))
    timeline = part.clipped()
    return Slice(timeline.replace(marks=Events.concatenate([edges[0], timeline.marks, edges[1]])))


class Outcome:
    def __init__(self, run: Run) -> None:
        self.baseline_ns = run.recorded.length
        self.saved_ns = 0
        self.caveats = Caveats()
        self._steps = {x.source: (x, np.array([x.start, x.end])) for x in run.loops}

    def add(self, part: Slice, model: Model, replay: Replay) -> None:
        saved = self.saved_ns + model.baseline_ns - model.length_of(replay)
        for loop, predicted in self._steps.values():
            for times, moved in zip((loop.start, loop.end), predicted, strict=True):
                own, later = part.holds(times), times >= part.end
                moved[own] = model.when(replay, loop.track[own], times[own]) - self.saved_ns
                moved[later] = times[later] - saved
        self.saved_ns = saved
        self.caveats.add(model, replay)

    @property
    def predicted_ns(self) -> int:
        return self.baseline_ns - self.saved_ns

    def step_lengths(self, loop: StepBounds) -> Int64s:
        start, end = self._steps[loop.source][1]
        lengths: Int64s = np.maximum(end - start, 0)
        return lengths
