"""Charges time to the code that a finding names: the user's own, wherever there is any."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

import numpy as np

from tickline._analysis.intervals import Union, unsorted_union
from tickline._analysis.names import NO_SPAN, sum_by_name
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._model.columns import Int32s, Int64s
from tickline._model.kinds import Kind


def by_name(run: Run, times: Int64s, rows: Int64s) -> Counter[str]:
    return sum_by_name(run.spans.label[rows], times, run.names)


def by_code(
    run: Run,
    times: Int64s,
    rows: Int64s,
    owners: Callable[[Slice], Int32s] = lambda part: part.responsible,
) -> Counter[str]:
    """Add up a time for each of these spans by the user's code that it began in.

    `owners` gives another span for each than the user's, or -1 for the span itself.
    """
    track, start = run.spans.track[rows], run.spans.start[rows]

    def measure(part: Slice) -> Counter[str]:
        own = part.holds(start)
        span = part.tree.innermost_at(track[own], start[own])
        owner = np.append(owners(part), np.int32(-1))[span]
        label = np.where(owner >= 0, part.spans.label[owner], run.spans.label[rows[own]])
        return sum_by_name(label, times[own], run.names)

    return run.add_up(measure, unsorted_union(start, start))


def time_by_code(run: Run, tracks: Int64s, during: Union) -> Counter[str]:
    """The user's code that these tracks were in."""
    return run.add_up(lambda part: part.by_code(part.self_time(tracks, during)), during)


def blame(run: Run, track: Int32s, start: Int64s, end: Int64s) -> Counter[str]:
    """The user's code that each of these tracks was in during its own interval."""
    blamed = run.add_up(
        lambda part: part.by_code(part.tree.charge(track, start, end)), unsorted_union(start, end)
    )
    blamed[NO_SPAN] += int((end - start).sum()) - blamed.total()
    return +blamed


def caller_of(run: Run, name: str) -> list[str]:
    """The user's code that called spans of this name for longest, if there is any."""
    is_named = np.array([each == name for each in run.names], bool)

    def measure(part: Slice) -> Counter[str]:
        rows = part.rows(is_named)
        rows = rows[part.tree.parent[rows] >= 0]
        callers = part.responsible[part.tree.parent[rows]]
        is_users = part.is_users[part.spans.label[callers]]
        return part.by_name(part.spans.duration[rows[is_users]], callers[is_users])

    return [caller for caller, _ in run.add_up(measure).most_common(2) if caller != name][:1]


def calls_within(run: Run, track: Int32s, start: Int64s, end: Int64s) -> Counter[str]:
    """The outermost functions and spans that lie wholly in these intervals of their tracks.

    A library's function may be all that happened in one, where the user's code only encloses it.
    """
    periods = unsorted_union(start, end)

    def measure(part: Slice) -> Counter[str]:
        spans = part.spans
        rows = part.rows(run.head.labels_of(Kind.CALL, Kind.SCOPE, Kind.SPAN))
        rows = rows[np.isin(spans.track[rows], track) & ~part.tree.outside[rows]]
        rows = rows[periods.overlap(spans.start[rows], spans.end(rows)) == spans.duration[rows]]
        rows = rows[~np.isin(part.tree.parent[rows], rows)]
        return part.by_name(spans.duration[rows], rows)

    return run.add_up(measure, periods)
