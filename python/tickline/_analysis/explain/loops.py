"""The iterations of a program's main loop: its steady steps, or the calls of one function."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tickline._analysis.explain.wording import brief
from tickline._analysis.run import Run
from tickline._model.columns import Int64s, Mask
from tickline._model.kinds import Kind

_FEWEST_CALLS, _MOST_CALLS = 8, 1_000_000  # each takes memory
# Calls are iterations only if the middle half of them take about the same time. A program that
# works through files or requests of all sizes has no typical call to compare with.
_WIDEST_QUARTILES = 1.6


class Loop(NamedTuple):
    function: str | None  # None for steps
    number: Int64s
    start: Int64s
    end: Int64s
    work_ns: Int64s  # the time outside collectives, in which a rank may be waiting for another
    is_detailed: Mask  # all of its operators were recorded
    threads: Int64s

    def name_of(self, number: int) -> str:
        if self.function is None:
            return f"Step {number}"
        return f"Call {number} of {brief(self.function)}, counting from 0,"


def loop_of(run: Run) -> Loop | None:
    if run.steps is None:
        return _repeated_call(run)
    bounds, steady = run.steps.bounds, ~run.steps.is_warm_up
    work = np.maximum(run.steps.plain_ns - run.steps.collective_ns, 0)
    number, start, end = bounds.number[steady], bounds.start[steady], bounds.end[steady]
    return Loop(
        None, number, start, end, work[steady], bounds.is_detailed[steady], run.main_threads
    )


def _repeated_call(run: Run) -> Loop | None:
    """The user's function that is called again and again on one thread, for most of the run."""
    calls, totals = run.census.calls, run.census.total_ns
    eligible = run.is_users & ~run.head.labels_of(Kind.IMPORT) & (calls >= _FEWEST_CALLS)
    if not eligible.any():
        return None
    label = int(np.argmax(np.where(eligible, totals, 0)))
    if 2 * totals[label] < run.working.length or calls[label] > _MOST_CALLS:
        return None
    # The first call is a warm-up.
    spans = run.spans_labelled(np.arange(len(calls)) == label)
    rows = np.arange(1, len(spans))
    start, end = spans.start[rows], spans.end(rows)
    if len(threads := np.unique(spans.track[rows])) > 1 or (start[1:] < end[:-1]).any():
        return None
    work = end - start - run.in_collectives.overlap(start, end)
    low, high = np.percentile(work, [25, 75])
    if high > _WIDEST_QUARTILES * low:
        return None
    numbers = np.arange(len(rows)) + 1
    stretches = run.detail_of(run.head.tracks[threads[0]].process.source).stretches
    recorded = end - start if stretches is None else stretches.overlap(start, end)
    is_detailed = recorded == end - start
    return Loop(run.names[label], numbers, start, end, work, is_detailed, threads.astype(np.int64))
