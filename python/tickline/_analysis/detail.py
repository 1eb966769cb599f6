"""The detailed steps of a run: those in which an overhead budget let every operator be recorded.

What needs operators is measured in these, and scaled up to all the steady time. If every operator
was recorded, all of the steady time is detailed and nothing is scaled.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tickline._analysis.intervals import Union, union_of, union_of_rows, unsorted_union
from tickline._analysis.names import operator_labels
from tickline._analysis.slices import Slice
from tickline._analysis.steps.stretches import detailed_stretches
from tickline._model.columns import Int64s, Mask
from tickline._model.notes import Note, make_note
from tickline._text.phrases import percent
from tickline._text.units import format_time

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tickline._analysis.run import Run

_FEWEST_SAMPLES = 3  # stretches that follow a gap; with fewer, the first steps are needed too


class Units(NamedTuple):
    """The steady time, divided into steps or else into stretches and the gaps between them."""

    start: Int64s
    end: Int64s
    size: Int64s  # 1 for a step, so that a long pause counts as no more operators; else its time
    is_detailed: Mask
    is_sample: Mask  # the detailed ones that stand for those which are not

    def where(self, chosen: Mask) -> Union:
        return unsorted_union(self.start[chosen], self.end[chosen])


class Detail:
    def __init__(self, run: Run, source: int) -> None:
        """`source` is that of one of the run's processes."""
        self._run, self._source = run, source
        self.stretches = detailed_stretches(run.outline, source)
        self.is_partial = self.stretches is not None
        found = (x for x in run.stepping_processes if x.bounds.source == source)
        self._steps = next(found, None) if self.is_partial else None

    @cached_property
    def units(self) -> Units:
        """The first steps, and those after a slow one, are no fair sample of the rest. So only the
        start of each stretch that follows a gap is taken as one.
        """
        assert self.stretches is not None
        if steps := self._steps:
            steady = ~steps.is_warm_up
            start, end = steps.bounds.start[steady], steps.bounds.end[steady]
            is_detailed, size = steps.bounds.is_detailed[steady], np.ones(len(start), np.int64)
            first = np.flatnonzero(is_detailed[1:] & ~is_detailed[:-1]) + 1
            last = np.flatnonzero(is_detailed & ~np.append(is_detailed[1:], False))
            samples = _heads(first, last[np.searchsorted(last, first)] + 1)
            is_sample = samples.covers(np.arange(len(start)))
        else:
            working = self._run.working
            later = self.stretches.start > self._run.recorded.start[0]
            samples = _heads(self.stretches.start[later], self.stretches.end[later])
            parts = working, self.stretches, samples
            edges = np.unique(np.concatenate([x for part in parts for x in (part.start, part.end)]))
            kept = working.covers(edges[:-1])
            start, end = edges[:-1][kept], edges[1:][kept]
            size, is_detailed = end - start, self.stretches.covers(start)
            is_sample = samples.covers(start)
        if len(samples.start) < _FEWEST_SAMPLES or not is_sample.any():
            is_sample = is_detailed
        return Units(start, end, size, is_detailed, is_sample)

    @cached_property
    def periods(self) -> Union:
        """The steady time that is detailed."""
        if not self.is_partial:
            return self._run.steady_on_host
        return self.units.where(self.units.is_detailed)

    @cached_property
    def _sample(self) -> tuple[Union, float]:
        """The periods of the sample, and how many times its size is not detailed."""
        size, is_detailed, is_sample = self.units[2:]
        return self.units.where(is_sample), size[~is_detailed].sum() / max(size[is_sample].sum(), 1)

    def scaled_up(self, measure: Callable[[Union], Int64s]) -> Int64s:
        """Estimate, for all the steady time, what `measure` finds in the periods it is given."""
        found = measure(self.periods)
        if not self.is_partial:
            return found
        sample, weight = self._sample
        unseen: Int64s = np.rint(weight * measure(sample)).astype(np.int64)
        return found + unseen

    def weights(self, times: Int64s) -> NDArray[np.float64]:
        """How many events of the steady time an operator at each of these times stands for."""
        weights = self.periods.covers(times).astype(np.float64)
        return (
            weights + self._sample[1] * self._sample[0].covers(times)
            if self.is_partial
            else weights
        )

    # What recording the operators cost.

    @cached_property
    def overhead_ns(self) -> int:
        """In all the steady steps. It is 0 if it could not be measured."""
        steps = self._steps
        return int(steps.overhead_ns[~steps.is_warm_up].sum()) if steps else 0

    @cached_property
    def operator_ns(self) -> int:
        """For one operator."""
        if not self.overhead_ns:
            return 0
        sample, steps = self._sample[0], int(self.units.is_sample.sum())
        count = sum(int(self.operators_in(x, sample).sum()) for x in self._run.slices(sample))
        return self.overhead_ns * steps // int(self.units.is_detailed.sum()) // max(count, 1)

    def operators_in(self, part: Slice, during: Union) -> Int64s:
        """For every span, 1 if it is one of this process's operators that began then, or else 0."""
        spans, head = part.spans, self._run.head
        is_counted = operator_labels(head)[spans.label] & head.tracks_of(self._source)[spans.track]
        counts: Int64s = (is_counted & part.is_own & during.covers(spans.start)).astype(np.int64)
        return counts

    def less_overhead(self, part: Slice, times: Int64s, during: Union) -> Int64s:
        """`times` are every span's self time during these periods."""
        if not self.operator_ns:
            return times
        return times - self.operator_ns * self.operators_in(part, during & self.periods)

    def overhead_inside(self, part: Slice) -> Int64s:
        """For every span, the cost of the steady operators that it is or holds."""
        if not self.operator_ns:
            return np.zeros(len(part.spans), np.int64)
        return part.tree.with_descendants(self.operator_ns * self.operators_in(part, self.periods))

    def time_of(self, part: Slice, rows: Int64s) -> Int64s:
        """The steady time, less our cost, that each of these operators stands for."""
        start, end = part.spans.start[rows], part.spans.end(rows)
        times = self.scaled_up(lambda during: during.overlap(start, end))
        return (times - self._overhead_of(part, rows)).clip(0)

    def cost_of(self, part: Slice, rows: Int64s) -> int:
        """As the sum of `time_of`, but time in which several of them ran counts once."""
        busy = union_of_rows(part.spans, rows)
        times = self.scaled_up(lambda during: during.overlap(busy.start, busy.end))
        return max(int(times.sum() - self._overhead_of(part, rows).sum()), 0)

    def _overhead_of(self, part: Slice, rows: Int64s) -> Int64s:
        if not self.operator_ns:
            return np.zeros(len(rows), np.int64)
        weights = self.weights(part.spans.start[rows])
        return (self.overhead_inside(part)[rows] * weights).astype(np.int64)

    def coverage_notes(self) -> list[Note]:
        if not self.is_partial or not len(self._run.spans):
            return []
        size = self.units.size
        part, whole = int(size[self.units.is_detailed].sum()), int(size.sum())
        covered = f"{part:,} of the {whole:,} steady steps"
        if self._steps is None:
            covered = f"{format_time(part)} of the {format_time(whole)} of work"
        return [make_note("operators_sampled", covered=covered)]

    def overhead_notes(self) -> list[Note]:
        if not self.is_partial or not len(self._run.spans) or not self.units.is_detailed.any():
            return []
        if (steps := self._steps) is None or not self.overhead_ns:
            return [make_note("overhead_unmeasured")]
        cost = int(steps.overhead_ns.max())
        share = percent(cost, int(np.median(steps.plain_ns[~steps.is_warm_up])))
        return [make_note("overhead_measured", time=format_time(cost), share=share)]


def _heads(start: Int64s, end: Int64s) -> Union:
    """Cut each interval to the median length."""
    usual = np.sort(end - start)[(len(start) - 1) // 2 :][:1]
    return union_of(start, np.minimum(end, start + usual))


def detail_notes(run: Run) -> list[Note]:
    """This reads nothing of a trace that has every operator."""
    if not run.lacks.operators:
        return []
    return [*run.detail.coverage_notes(), *run.detail.overhead_notes()]
