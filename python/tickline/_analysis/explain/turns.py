"""The turns of the loop that a line is in.

They are known from steps, from the sampler's count, or from a span that recurs in each.
"""

from __future__ import annotations

import numpy as np

from tickline._analysis.names import muted_labels, operator_labels
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.tasks import group_rows
from tickline._model.columns import Int64s, Mask

FEWEST_TURNS, MOST_BINS = 12, 24
_MOST_CLOCKS, _MOST_TURNS = 200, 1_000_000
_COVERAGE = 0.7  # of a line's time, for a span's repeats to count as the turns of its loop

Turns = tuple[Int64s, Int64s]  # their starts and their ends


def turns_around(run: Run, thread: int, rows: Mask) -> Turns | None:
    """`rows` are the thread's samples on the line."""
    return _steps(run, rows) or _counted(run, thread, rows) or _marked(run, thread, rows)


def _clock_labels(run: Run) -> Mask:
    """The rarest of the spans that recur, since an outer loop's are the most regular."""
    calls = run.census.calls
    fits = (run.is_users | operator_labels(run.head)) & ~muted_labels(run.head)
    labels = np.flatnonzero(fits & (calls >= FEWEST_TURNS))
    labels = labels[np.argsort(calls[labels], kind="stable")][:_MOST_CLOCKS]
    return np.isin(np.arange(len(calls)), labels[calls[labels].cumsum() <= _MOST_TURNS])


def clocks_in(run: Run, part: Slice) -> Int64s:
    """Rows of a track, a label and a start."""
    spans, rows = part.spans, part.rows(_clock_labels(run))
    return np.column_stack([spans.track[rows], spans.label[rows], spans.start[rows]])


def _covers(run: Run, rows: Mask, start: Int64s, end: Int64s) -> bool:
    """Whether these samples are mostly in these turns."""
    on_line = run.activity.when(rows)
    return bool(on_line.overlap(start, end).sum() >= _COVERAGE * on_line.length)


def _steps(run: Run, rows: Mask) -> Turns | None:
    if run.steps is None or run.steady_steps < FEWEST_TURNS:
        return None
    start, end = (x[~run.steps.is_warm_up] for x in (run.steps.bounds.start, run.steps.bounds.end))
    return (start, end) if _covers(run, rows, start, end) else None


def _counted(run: Run, thread: int, rows: Mask) -> Turns | None:
    """Stretches that have equally many turns of the loop that the sampler followed."""
    samples = run.samples
    loop = np.cumsum(samples.turns < 0)
    on_thread = (samples.track == thread) & (run.activity.thread_ns > 0)
    own = on_thread & (loop == np.bincount(loop[rows], samples.duration[rows]).argmax())
    own &= samples.turns != 0
    counts = np.cumsum(samples.turns[own].clip(0), dtype=np.int64)
    if len(counts) <= FEWEST_TURNS:
        return None
    bins = min(len(counts) // 2, MOST_BINS)
    edges = np.interp(np.linspace(0, counts[-1], bins + 1), counts, samples.start[own])
    start, end = edges[:-1].astype(np.int64), edges[1:].astype(np.int64)
    return (start, end) if _covers(run, rows, start, end) else None


def _marked(run: Run, thread: int, rows: Mask) -> Turns | None:
    track, label, starts = np.concatenate(run.measured(clocks_in)).T
    first, last = run.samples.start[rows].min(), run.samples.end()[rows].max()
    kept = (track == thread) & (first <= starts) & (starts <= last)
    is_partial = operator_labels(run.head) & run.detail.is_partial
    for own_label, own in sorted(group_rows(label[kept]), key=lambda pair: len(pair[1])):
        times = np.sort(starts[kept][own])
        start, end = times[:-1], times[1:]
        if len(times) < FEWEST_TURNS or not _covers(run, rows, start, end):
            continue
        if is_partial[own_label]:
            is_whole = run.detail.periods.overlap(start, end) == end - start
            start, end = start[is_whole], end[is_whole]
        # A span that recurs several times in a turn has gaps of all lengths.
        lengths = np.maximum(end - start, 1)
        changes = np.abs(np.log(lengths[1:] / lengths[:-1]))
        if len(start) >= FEWEST_TURNS and np.percentile(changes, 75) < np.log(1.5):
            return start, end
    return None
