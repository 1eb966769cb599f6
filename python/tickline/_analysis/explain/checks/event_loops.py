"""A coroutine that holds up its event loop."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tickline._analysis.explain.diagnosis import Diagnosis, Remedy, largest, mostly_in
from tickline._analysis.intervals import Union, union_of_rows
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._analysis.tasks import group_rows
from tickline._model.columns import Int64s
from tickline._model.kinds import Kind
from tickline._model.samples import ThreadState
from tickline._text.phrases import percent
from tickline._text.units import format_time

_BLOCKING_NS = 10_000_000
_BLOCKING_SHARE = 0.25  # of the working time
# A function that makes a call or returns this often is running Python code, and is not waiting.
_INTERPRETING_NS = 50_000
# This is under a half because Python code also loses much time to waiting for the GIL.
_INTERPRETING_SHARE = 1 / 3  # of the time for which the loop is blocked


def event_loop_blocked(run: Run) -> Iterator[Diagnosis]:
    """A coroutine has a span for each time that it runs, during which no other task can."""
    spans, timeline = run.spans, run.timeline
    is_task = np.array([track.is_task for track in timeline.tracks], bool) & run.own_tracks
    if is_task.sum() < 2 or not timeline.metadata.get("traced_calls"):
        return
    calls = run.rows(timeline.labels_of(Kind.CALL))
    rows = calls[is_task[spans.track[calls]] & (spans.duration[calls] >= _BLOCKING_NS)]
    # A greenlet's calls stay open while it waits, so a call that others overlap did not block.
    starts = np.sort(spans.start[calls[is_task[spans.track[calls]]]])
    rows = rows[_begun_within(starts, run, rows) == _begun_on_own_track(run, calls, rows)]
    blocked = union_of_rows(spans, rows) & run.working
    if len(rows) < 2 or blocked.length < _BLOCKING_SHARE * run.working.length:
        return
    is_long = np.zeros(len(spans) + 1, bool)
    is_long[rows] = True
    in_long = is_long[run.tree.outermost(timeline.labels_of(Kind.CALL))]
    evidence = largest(run.by_code(run.tree.self_ns * in_long))
    share, longest = percent(blocked.length, run.working.length), int(spans.duration[rows].max())
    diagnosis = Diagnosis(
        "event_loop_blocked",
        share,
        f"Tasks held the event loop for up to {format_time(longest)} without awaiting, for {share} "
        f"of the run in all{mostly_in(evidence)}.",
        "Await an asynchronous version of that call, or run it with asyncio.to_thread.",
        blocked.length,
        evidence,
        run.caller_of(evidence[0].name),
    )
    interpreting_ns = max(
        _interpreting_ns(run, calls[in_long[calls]]), _sampled_in_python_ns(run, blocked)
    )
    if interpreting_ns > _INTERPRETING_SHARE * blocked.length:
        advice = (
            "Much of that time is in short Python calls, which a thread would not speed up. "
            "Do less of that work, cache its result, or share it among processes."
        )
        yield diagnosis._replace(advice=advice, saves_cost=False)
    else:
        # Calls that compute would overlap only as far as the GIL and the cores allow.
        remedy = Remedy("If the call only waits, that", _awaited_side_by_side(run, rows))
        yield diagnosis._replace(remedy=remedy)


def _interpreting_ns(run: Run, calls: Int64s) -> int:
    """The self time of those calls that, on average, soon make another call or return."""
    children = run.tree.add_at(run.tree.parent, np.ones(len(run.spans), np.int64))
    self_ns = run.tree.self_ns[calls]
    return int(self_ns[self_ns < _INTERPRETING_NS * (children[calls] + 1)].sum())


def _sampled_in_python_ns(run: Run, blocked: Union) -> int:
    """The same from samples, which also see the calls that the overhead budget left out."""
    samples = run.timeline.samples
    is_native = np.array([bool(frame.called) for frame in samples.frames], bool)[samples.frame]
    is_running = (samples.state == ThreadState.RUNNING) & (samples.task >= 0)
    chosen = samples.take(is_running & ~np.append(is_native, True)[samples.stack])
    chosen = chosen.take(run.own_tracks[chosen.track])
    return int(blocked.overlap(chosen.start, chosen.end()).sum())


def _awaited_side_by_side(run: Run, rows: Int64s) -> Change:
    """Each task would still wait for its own calls, but no longer for those of the others."""
    spans = run.spans
    blocked = union_of_rows(spans, rows).length
    tasks = group_rows(spans.track[rows])
    longest = max(union_of_rows(spans, rows[own]).length for _, own in tasks)
    return Change.of_spans(spans, rows)._replace(factor=longest / blocked)


def _begun_within(starts: Int64s, run: Run, rows: Int64s) -> Int64s:
    first, last = (np.searchsorted(starts, x) for x in (run.spans.start[rows], run.spans.end(rows)))
    return last - first


def _begun_on_own_track(run: Run, calls: Int64s, rows: Int64s) -> Int64s:
    is_call = np.zeros(len(run.spans), np.int64)
    is_call[calls] = 1
    counts: Int64s = run.tree.with_descendants(is_call)[rows]
    return counts
