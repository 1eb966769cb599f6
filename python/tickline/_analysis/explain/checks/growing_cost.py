"""A line that takes longer each time that it runs.

Where its loop's turns are not known, the loop's other lines are seen less and less often.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickline._analysis.explain.bar import clears_bar
from tickline._analysis.explain.diagnosis import Diagnosis, on_lines
from tickline._analysis.explain.generation import generates_without_cache
from tickline._analysis.explain.lines import lines_of, rows_on, spelt
from tickline._analysis.explain.turns import FEWEST_TURNS, MOST_BINS, Turns, clocks_in, turns_around
from tickline._analysis.run import Run
from tickline._analysis.tasks import group_rows
from tickline._model.columns import Int64s, Mask
from tickline._text.phrases import percent

_MOST_LINES = 3
_ON_ONE_THREAD = 0.7  # of a line's time
_STEADINESS_OF_HALF = 0.88
_GROWTH_BY_SAMPLES, _STANDARD_ERRORS = 2, 3


class _Rise(NamedTuple):
    """How clearly the turns must grow."""

    steadiness: float  # the share of all pairs of bins in which the later one is longer
    factor: float  # from the first turns to the last
    advice: str


# A machine that slows down once, in the middle of a run, gives a steadiness of about 0.75.
_ANY_LOOP = _Rise(
    0.83,
    1.5,
    "It may copy, search or compute again all that has been gathered so far. Collect the pieces "
    "and join them once, search a set or a dict, or keep earlier results.",
)
# Each token costs as much as the whole prompt, so a few tokens after a long one add little.
_WITHOUT_CACHE = _Rise(
    0.6,
    1.03,
    "The model computes all earlier tokens again for each new one. Keep their keys and values, as "
    "generate(use_cache=True) does.",
)


def growing_cost(run: Run) -> Iterator[Diagnosis]:
    activity, samples = run.activity, run.samples
    rise = _WITHOUT_CACHE if generates_without_cache(run) else _ANY_LOOP
    for line in lines_of(run, activity.run_ns)[:_MOST_LINES]:
        rows = rows_on(run, line) & (activity.run_ns > 0)
        thread = int(np.bincount(samples.track[rows], samples.duration[rows]).argmax())
        on_thread = (samples.track == thread) & (activity.thread_ns > 0)
        # A thread that shares the line with others has turns as long as they leave it.
        times = activity.run_ns * (rows := rows & on_thread)
        if times.sum() < _ON_ONE_THREAD * line.time_ns or not clears_bar(run, times):
            continue
        turns = turns_around(run, thread, rows)
        growth = _by_turns(run, rows, turns, rise) if turns else _by_samples(run, rows, on_thread)
        # This much of its time would go if every turn were as quick as the first ones.
        excess = (
            line.time_ns
            if rise is _WITHOUT_CACHE
            else int(line.time_ns * (growth - 1) / (growth + 1))
        )
        if growth and clears_bar(run, activity.run_ns * rows, excess):
            share = percent(line.time_ns, activity.scope.length)
            figure = f"{growth:.1f}" if growth < 10 else f"{growth:.0f}"
            message = (
                f"{spelt(line)} gets slower as the run goes on: at the end, a turn of its loop "
                f"takes about {figure} times as long there as at first. It took {share} of "
                f"{activity.scope_name}."
            )
            yield on_lines(
                run, "growing_cost", f"{figure}x", message, rise.advice, line.time_ns, [line]
            )
            return


def _by_turns(run: Run, rows: Mask, turns: Turns, rise: _Rise) -> float:
    """How many times as long the line takes in the last turns, or 0 if it does not grow."""
    start, end = turns
    bins = np.array_split(np.arange(len(start)), min(len(start), MOST_BINS))
    lengths = np.array([np.median((end - start)[own]) for own in bins])
    # Turns may suddenly get quicker near the start, as when Python 3.11's profile hook goes off.
    drops = np.flatnonzero(2 * lengths[1:] < lengths[:-1])
    if len(drops) and (settled := int(drops[-1]) + 1) <= len(bins) - FEWEST_TURNS:
        bins, lengths = bins[settled:], lengths[settled:]
    # Growth may level off, or be hidden by the allocator's noise once the data is large.
    half = len(lengths) // 2
    rises_at_first = half >= FEWEST_TURNS and lengths[half:].min() > 2 * lengths[0]
    rises_at_first = rises_at_first and _steadiness(lengths[:half]) >= _STEADINESS_OF_HALF
    if _steadiness(lengths) < rise.steadiness and not rises_at_first:
        return 0
    edge, on_line = max(len(bins) // 4, 2), run.activity.when(rows)

    def in_turn(chosen: slice) -> tuple[float, float]:
        """The time of a turn, and the line's part of it."""
        own, length = np.concatenate(bins[chosen]), float(np.median(lengths[chosen]))
        share = on_line.overlap(start[own], end[own]).sum() / (end - start)[own].sum()
        return length, length * share

    (first, own_first), (last, own_last) = in_turn(slice(edge)), in_turn(slice(-edge, None))
    if last < rise.factor * first or 3 * (own_last - own_first) < last - first:
        return 0
    return own_last / max(own_first, first / 20)


def _steadiness(lengths: NDArray[np.float64]) -> float:
    earlier, later = np.triu_indices(len(lengths), 1)
    return float((lengths[later] > lengths[earlier]).mean())


def _by_samples(run: Run, rows: Mask, on_thread: Mask) -> float:
    """As `_by_turns`. The loop's other lines are taken to cost the same in every turn."""
    samples, place = run.samples, run.activity.places[1]
    first, last = samples.start[rows].min(), samples.start[rows].max()
    third = np.floor(3 * (samples.start - first) / (last - first + 1))
    others = on_thread & ~rows & (third >= 0) & (third < 3)
    # A line that is seen only briefly is not a part of the loop.
    for _, own in group_rows(np.where(others, place, -1)):
        others[own] &= np.ptp(samples.start[own]) > (last - first) // 3

    def counts(chosen: Mask) -> Int64s:
        return np.bincount(third[chosen].astype(int), samples.count[chosen], 3).astype(np.int64)

    own, rest = counts(rows), counts(others)
    odds = (own + 0.5) / (rest + 0.5)
    error = np.sqrt((1 / (own[::2] + 0.5) + 1 / (rest[::2] + 0.5)).sum())
    growth = float(odds[2] / odds[0])
    if growth < _GROWTH_BY_SAMPLES or np.log(growth) < _STANDARD_ERRORS * error:
        return 0
    # One line that gets cheaper, as a cache fills, makes all the others seem to grow.
    heaviest = others & (place == np.bincount(place[others] + 1).argmax() - 1)
    without = counts(others & ~heaviest)
    return growth if odds[0] < odds[1] and without[0] >= without[2] else 0


CHECKS, MEASURES = (growing_cost,), (clocks_in,)
