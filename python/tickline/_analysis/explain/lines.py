"""Charges sampled time to the lines that the account and the findings name."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from tickline._analysis.diff.names import Function, split_function_name
from tickline._analysis.intervals import Union, unsorted_union
from tickline._analysis.lines.places import times_by_state
from tickline._analysis.lines.report import Line
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.tasks import group_rows
from tickline._model.columns import NO_ROWS, Int32s, Int64s, Mask
from tickline._model.kinds import Kind
from tickline._model.samples import STATE_NAMES
from tickline._text.phrases import shown

_MOST_LINES = 200
_CALLEE_WIDTH = 48


def lines_of(run: Run, times: Int64s, total: int | None = None) -> list[Line]:
    """Add up a time for each sample, the heaviest line first. Each has its heaviest callee.

    With `total`, the times are scaled to add up to that.
    """
    if not times.any():
        return []
    samples, (places, place) = run.samples, run.activity.places
    seen = samples.count * times / np.maximum(samples.duration, 1)
    counts = np.bincount(place + 1, seen, len(places) + 1)[1:]
    if total is not None:
        times = (times * (total / times.sum())).astype(np.int64)
    by_state = times_by_state(samples, times, place, len(places))
    by_place, groups = by_state.sum(axis=1), defaultdict(list)
    for at in np.argsort(-by_place, kind="stable")[: np.count_nonzero(by_place)].tolist():
        groups[places[at].file, places[at].line].append(at)

    def line_of(own: list[int]) -> Line:
        states = Counter(dict(zip(STATE_NAMES, by_state[own].sum(axis=0).tolist(), strict=True)))
        count = max(round(counts[own].sum()), 1)
        return Line(*places[own[0]], states.total(), count, dict((+states).most_common()))

    heaviest = sorted(groups.values(), key=lambda own: -by_place[own].sum())
    return list(map(line_of, heaviest[:_MOST_LINES]))


def with_time(line: Line, time: int) -> Line:
    """Its states keep their shares."""
    states = {name: own * time // line.time_ns for name, own in line.states.items()}
    return replace(line, time_ns=time, states=states)


def lines_during(
    run: Run, tracks: Int32s | Int64s, periods: Union, total: int | None = None
) -> list[Line]:
    """Where these threads were. The times add up to `total`, or else to the periods' length."""
    return lines_of(run, seen_during(run, tracks, periods), total or periods.length)


def seen_during(run: Run, tracks: Int32s | Int64s, periods: Union) -> Int64s:
    """For each sample, the time that it stands for if it was of these threads in these periods."""
    if not len(run.samples) or not len(periods.start):
        return np.zeros(len(run.samples), np.int64)
    times: Int64s = run.activity.seen_in(periods) * np.isin(run.samples.track, tracks)
    return times


def samples_in(run: Run, part: Slice, rows: Int64s, end: Int64s | None = None) -> Int64s:
    """The samples that were taken in these spans of a slice, which last until `end` if given.

    A long run has many slices, so this gives rows, which `times_of` turns into times.
    """
    samples, spans, found = run.samples, part.spans, [NO_ROWS]
    end = spans.end(rows) if end is None else end
    for track, own in group_rows(spans.track[rows]) if len(samples) else ():
        first, last = samples.track.searchsorted(np.array([track, track + 1], np.int32))
        periods = part.within(unsorted_union(spans.start[rows[own]], end[own]))
        found.append(first + np.flatnonzero(periods.covers(samples.start[first:last])))
    return np.concatenate(found)


def times_of(run: Run, parts: Iterable[Int64s]) -> Int64s:
    """For each sample, its time if it is among these rows."""
    times, rows = np.zeros(len(run.samples), np.int64), np.concatenate([NO_ROWS, *parts])
    times[rows] = run.samples.duration[rows]
    return times


def lines_in(run: Run, names: Iterable[str]) -> list[Line]:
    """The lines of the first of these functions that has any samples."""
    if not len(run.samples):
        return []
    places, place = run.activity.places
    for function in filter(None, map(split_function_name, names)):
        is_inside = np.array([*((x.function, x.file) == function for x in places), False])
        if lines := lines_of(run, run.activity.thread_ns * is_inside[place]):
            return lines
    return []


def rows_on(run: Run, line: Line) -> Mask:
    """The samples that are charged to this line."""
    places, place = run.activity.places
    is_on = np.array([*((x.file, x.line) == (line.file, line.line) for x in places), False])
    rows: Mask = is_on[place]
    return rows


def by_function(run: Run, lines: Sequence[Line]) -> Counter[str]:
    """The time of these lines by their function, which has the name of its spans if it has any."""
    called = run.head.labels.names_where(run.head.labels_of(Kind.CALL) & run.is_users)
    names = {split_function_name(name): name for name in called}
    times: Counter[str] = Counter()
    for x in lines:
        times[names.get(Function(x.function, x.file), f"{x.function} ({x.file})")] += x.time_ns
    return times


def spelt(line: Line) -> str:
    """As in "train.py:31 (save)"."""
    place = shown(line.file, _CALLEE_WIDTH) + (f":{line.line}" if line.line else "")
    return f"{place} ({shown(line.callee, _CALLEE_WIDTH)})" if line.callee else place
