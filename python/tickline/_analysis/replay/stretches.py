"""Replays a run one slice after another, and adds up what a change does to each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tickline._analysis.detail import Units
from tickline._analysis.replay.caveats import Caveats
from tickline._analysis.replay.model import Model, Replay
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.steps.bounds import StepBounds
from tickline._analysis.steps.on_device import Timing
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


class _Moved:
    """Where replays move the bounds of each process's steps, and of the main process's units."""

    def __init__(self, bounds: dict[int | None, Timing]) -> None:
        self.saved_ns = 0
        self._bounds = bounds
        self._moved = {key: np.array(timing[:2]) for key, timing in bounds.items()}

    def add(self, part: Slice, model: Model, replay: Replay) -> None:
        saved = self.saved_ns + model.baseline_ns - model.length_of(replay)
        for key, timing in self._bounds.items():
            for times, track, moved in zip(timing[:2], timing[2:], self._moved[key], strict=True):
                own, later = part.holds(times), times >= part.end
                moved[own] = model.when(replay, track[own], times[own]) - self.saved_ns
                moved[later] = times[later] - saved
        self.saved_ns = saved

    def lengths(self, key: int | None) -> Int64s:
        start, end = self._moved[key]
        lengths: Int64s = np.maximum(end - start, 0)
        return lengths


class Outcome:
    """If a change `needs_operators`, a replay shows its effect only where they were recorded. The
    rest of the steady time is then taken to gain as much.
    """

    def __init__(self, run: Run, *, needs_operators: bool = False) -> None:
        self._run, self._is_scaled_up = run, needs_operators and run.lacks.operators
        self.caveats, self._has_replayed, self._has_skipped = Caveats(), False, False
        bounds: dict[int | None, Timing] = {x.source: x.timing for x in run.loops}
        if self._is_scaled_up and run.detail.is_partial:
            start, end = run.detail.units[:2]
            thread = np.full(len(start), run.main_thread, np.int32)
            bounds[None] = Timing(start, end, thread, thread)
        self._before, self._after = _Moved(bounds), _Moved(bounds)

    def add(self, part: Slice, model: Model, replay: Replay) -> None:
        self._before.add(part, model, model.recorded)
        self._after.add(part, model, replay)
        self.caveats.add(model, replay)
        self._has_replayed = True

    def skip(self) -> None:
        """For a stretch of which a replay cannot say how it would change."""
        self._has_skipped = True

    @property
    def is_unknown(self) -> bool:
        return self._has_skipped or not self._has_replayed

    @property
    def overhead_ns(self) -> int:
        """What recording operators added to the run, as far as that was measured."""
        return self._before.saved_ns

    @property
    def baseline_ns(self) -> int:
        return self._run.recorded.length - self.overhead_ns

    @property
    def unseen_ns(self) -> int:
        """The part of the saving that no replay shows."""
        if not self._is_scaled_up or not self._run.detail.is_partial:
            return 0
        before, after = self._before.lengths(None), self._after.lengths(None)
        return int(_unseen_savings(self._run.detail.units, before, after).sum())

    @property
    def saved_ns(self) -> int:
        return self._after.saved_ns - self.overhead_ns + self.unseen_ns

    @property
    def predicted_ns(self) -> int:
        return self.baseline_ns - self.saved_ns

    def step_lengths(self, loop: StepBounds) -> tuple[Int64s, Int64s]:
        """Before the change and after it."""
        before, after = self._before.lengths(loop.source), self._after.lengths(loop.source)
        if self._is_scaled_up and (detail := self._run.detail_of(loop.source)).is_partial:
            steady = ~loop.is_warm_up
            after[steady] -= _unseen_savings(detail.units, before[steady], after[steady])
        return before, after


def _unseen_savings(units: Units, before: Int64s, after: Int64s) -> Int64s:
    """For each unit that is not detailed, how much more it would save if it were."""
    saved, unseen = before - after, ~units.is_detailed
    if not units.is_sample.any() or not unseen.any():
        return np.zeros_like(saved)
    rates = [saved[x].sum() / units.size[x].sum() for x in (units.is_sample, unseen)]
    more: Int64s = (unseen * units.size * (rates[0] - rates[1])).astype(np.int64)
    return more.clip(max=after)
