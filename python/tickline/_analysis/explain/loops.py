"""The iterations of a program's main loop: its steady steps, or the calls of one function."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tickline._analysis.explain.diagnosis import brief
from tickline._analysis.run import Run
from tickline._model.columns import Int64s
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
    threads: Int64s

    def name_of(self, number: int) -> str:
        if self.function is None:
            return f"Step {number}"
        return f"Call {number} of {brief(self.function)}, counting from 0,"


def loop_of(run: Run) -> Loop | None:
    if run.steps is None:
        return _repeated_call(run)
    bounds, steady = run.steps.bounds, ~run.steps.is_warm_up
    work = run.steps.total_ns - run.steps.collective_ns
    columns = (column[steady] for column in (bounds.number, bounds.start, bounds.end, work))
    return Loop(None, *columns, run.main_threads)  # type: ignore[call-arg]


def _repeated_call(run: Run) -> Loop | None:
    """The user's function that is called again and again on one thread, for most of the run."""
    calls, totals = run.census.calls, run.census.total_ns
    eligible = run.is_users & ~run.head.labels_of(Kind.IMPORT) & (calls >= _FEWEST_CALLS)
    label = int(np.argmax(np.where(eligible, totals, 0)))
    if not eligible[label] or 2 * totals[label] < run.working.length or calls[label] > _MOST_CALLS:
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
    return Loop(run.names[label], numbers, start, end, work, threads.astype(np.int64))
