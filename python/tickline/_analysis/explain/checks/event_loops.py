"""A coroutine that holds up its event loop."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tickline._analysis.explain.blame import blame, caller_of
from tickline._analysis.explain.diagnosis import Diagnosis, Remedy, largest, mostly_in
from tickline._analysis.explain.lines import lines_during
from tickline._analysis.explain.moving import lacks_cores_for, needs_gil
from tickline._analysis.intervals import unsorted_union
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.tasks import group_rows
from tickline._analysis.waits import marks_named
from tickline._model import waits
from tickline._model.columns import Events, Int32s, Mask
from tickline._model.kinds import Kind
from tickline._model.metadata import integer_in, object_in
from tickline._text.phrases import percent
from tickline._text.units import format_rounded

BLOCKING_NS = 10_000_000
_BLOCKING_SHARE = 0.25  # of the working time
# A function that makes a call or returns this often is running Python code, and is not waiting.
_INTERPRETING_NS = 50_000
# This is under a half because Python code also loses much time to waiting for the GIL.
_INTERPRETING_SHARE = 1 / 3  # of the time for which the loop is blocked
IF_IT_WAITS = "Await an asynchronous version of that call, or run it with asyncio.to_thread."
IF_IT_INTERPRETS = (
    "Much of that time is in Python code, which a thread would not speed up. "
    "Do less of that work, cache its result, or share it among processes."
)


class Turns(NamedTuple):
    """Each time that a task runs is a turn. These are the long ones, and those that follow them."""

    spans: Events
    is_long: Mask
    sleepers: Int32s  # the tracks of the tasks that set a timer


def _is_task(run: Run) -> Mask:
    return run.head.task_tracks() & run.own_tracks


def turns_in(run: Run, part: Slice) -> Turns | None:
    """A coroutine has a span for each time that it runs, during which no other task can."""
    spans, is_task, is_call = part.spans, _is_task(run), run.head.labels_of(Kind.CALL)
    if is_task.sum() < 2 or not run.head.metadata.get("traced_calls"):
        return None
    calls = np.flatnonzero(is_call[spans.label] & is_task[spans.track])
    rows = part.own(calls[part.tree.outermost(is_call)[calls] == calls])
    rows = rows[np.argsort(spans.start[rows], kind="stable")]
    is_long = spans.duration[rows] >= BLOCKING_NS
    kept = is_long | np.append(True, is_long[:-1])[: len(rows)]
    marks = part.timeline.marks
    sleepers = np.unique(marks.track[marks_named(part.timeline, waits.SLEEPS)])
    return Turns(replace(spans, extras={}).take(rows[kept]), is_long[kept], sleepers)


def _blocking(run: Run, parts: Sequence[Turns]) -> Events:
    """The long turns for which another task was kept waiting."""
    turns = Events.concatenate([part.spans for part in parts])
    rows = np.flatnonzero(np.concatenate([part.is_long for part in parts])[:-1])
    own, other, ends = turns.track[rows], turns.track[rows + 1], turns.end(rows)
    # A greenlet's calls stay open while it waits, so a call that another overlaps did not block.
    pause = turns.start[rows + 1] - ends
    follows_at_once = (pause >= 0) & (pause < BLOCKING_NS)
    # A task that goes on when another has finished, and that outlives it, was only awaiting it.
    first, last = run.lifetimes
    awaited_it = (ends == last[own]) & (first[other] < first[own]) & (other != own)
    awaited_it &= ~np.isin(other, np.concatenate([part.sleepers for part in parts]))
    # When many block in a row, the last of them is followed by the task that awaited them all.
    is_blocking = follows_at_once & (other != own) & ~awaited_it
    is_blocking[1:] |= is_blocking[:-1] & (np.diff(rows) == 1) & (pause[1:] >= 0)
    return turns.take(rows[is_blocking])


def event_loop_blocked(run: Run) -> Iterator[Diagnosis]:
    if not (parts := [turns for turns in run.measured(turns_in) if turns]):
        return
    turns = _blocking(run, parts)
    blocked = unsorted_union(turns.start, turns.end()) & run.working
    if len(turns) < 2 or blocked.length < _BLOCKING_SHARE * run.working.length:
        return
    evidence = largest(blame(run, turns.track, turns.start, turns.end()))
    share, longest = percent(blocked.length, run.working.length), int(turns.duration.max())
    threads = np.unique(
        run.samples.track[(run.samples.task >= 0) & run.own_tracks[run.samples.track]]
    )
    diagnosis = Diagnosis(
        "event_loop_blocked",
        share,
        f"Tasks held the event loop for up to {format_rounded(longest)} without awaiting, "
        f"for {share} of {run.working_name} in all{mostly_in(evidence)}.",
        IF_IT_WAITS,
        blocked.length,
        evidence,
        caller_of(run, evidence[0].name),
        lines=lines_during(run, threads, blocked),
    )
    interpreting_ns = sum(_interpreting_ns(part, turns) for part in run.slices(blocked))
    if interpreting_ns > _INTERPRETING_SHARE * blocked.length or needs_gil(run, threads, blocked):
        yield diagnosis._replace(advice=IF_IT_INTERPRETS)
    elif lacks_cores_for(run, blocked):
        yield diagnosis
    else:
        remedy = Remedy("If the call only waits, that", _awaited_side_by_side(run, turns))
        yield diagnosis._replace(remedy=remedy)


def _interpreting_ns(part: Slice, turns: Events) -> int:
    """The time in those calls of these turns that, on average, soon make another call or return."""
    tree, spans = part.tree, part.spans
    children = tree.add_at(tree.parent, np.ones(len(spans), np.int64))
    self_ns = tree.charge(turns.track, turns.start, turns.end())
    is_call = part.timeline.labels_of(Kind.CALL)[spans.label]
    return int(self_ns[is_call & (self_ns < _INTERPRETING_NS * (children + 1))].sum())


def _awaited_side_by_side(run: Run, turns: Events) -> Change:
    """Each task would still wait for its own calls, and for one of asyncio's threads."""
    total = int(turns.duration.sum())
    longest = max(int(turns.duration[own].sum()) for _, own in group_rows(turns.track))
    cores = integer_in(object_in(run.head.metadata.get("machine")).get("cores"))
    threads = min(32, max(cores or 32, 1) + 4)  # as in a ThreadPoolExecutor by default
    return Change(turns.track, turns.start, turns.end(), max(longest / total, 1 / threads))


CHECKS, MEASURES = (event_loop_blocked,), (turns_in,)
