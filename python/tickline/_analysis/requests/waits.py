"""Divides the time in which no part of a request ran into awaiting and being held up.

When an awaited socket or timer became ready is not known, since a busy loop does not look. So the
wait for the loop is inferred. It is at most the time for which the loop ran others without a pause
just before, and is what the await took beyond its usual length on an idle loop.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tickline._analysis.intervals import Union, union_of, unsorted_union
from tickline._analysis.tasks import group_rows
from tickline._model.columns import Int64s, Mask

if TYPE_CHECKING:
    from tickline._analysis.requests.turns import Turns
    from tickline._analysis.requests.units import Requests

# Between two turns, a busy loop reads and parses requests for up to about this long.
PAUSE_NS = 1_000_000
# What becomes ready in one round of the loop is noticed in the next, and its task runs in a third.
_ROUNDS = 3
# A request that waited this long for its first turn was recorded from when the server read it.
_READ_EARLIER_NS = 5_000
_IDLE_SHARE, _FEWEST_IDLE = 0.05, 3
# If samples find a loop idle for less than this share of the time between its turns, it counts as
# idle only where they did.
_IDLE_SHARE_OF_GAPS = 0.25


class Waits(NamedTuple):
    """Each has an entry for each turn, which is about the time before that turn."""

    late_ns: Int64s  # how long its strand had been ready to run
    awaited_ns: Int64s  # and how long it had awaited before that
    follows_child: Mask  # it was awaiting a strand that it had started
    # These two are the gap since any strand of its request last ran.
    held_up_ns: Int64s  # by the loop or, for pool work, for want of a thread
    awaiting_ns: Int64s
    awaited_at: Int64s  # the place of that await


def find_waits(requests: Requests) -> Waits:
    turns, everything = requests.turns, slice(None)
    start, end = (
        turns.end_to_end(everything, x, by_strand=False) for x in (turns.start, turns.end)
    )
    arrival = turns.end_to_end(everything, requests.start[turns.request], by_strand=False)
    reach = np.maximum.accumulate(end)
    gap = np.maximum(start - np.maximum(np.append(0, reach)[:-1], arrival), 0)

    is_resumed = turns.previous >= 0
    held, late = _lateness(requests, turns)
    ended_last = np.maximum.accumulate(np.where(end == reach, np.arange(len(turns)), 0))
    before = np.append(0, ended_last)[:-1]
    follows_child = (
        is_resumed & (turns.request[before] == turns.request) & (turns.strand[before] > 0)
    )
    follows_child &= (turns.parent[before] == turns.strand) & (gap - held < PAUSE_NS)
    late = np.where(follows_child | ~is_resumed, gap, late)
    held_up = np.minimum(gap, late)
    awaited = np.maximum(turns.start - late - turns.end[turns.previous], 0) * is_resumed
    return Waits(late, awaited, follows_child, held_up, gap - held_up, _users_places(turns))


def _lateness(requests: Requests, turns: Turns) -> tuple[Int64s, Int64s]:
    """For each resumed turn: the most that it may have been held up, and the estimate of that."""
    held = np.zeros(len(turns), np.int64)
    for track, own in turns.loops.items():
        at = np.flatnonzero(turns.previous[own] >= 0)
        resumed, blocked = turns.start[own[at]], requests.running.blocked_outside(track)
        busy = unsorted_union(turns.start[own], turns.end[own]) | blocked
        unbroken = _without_pause(requests, track, busy)
        since = unbroken.start[unbroken.start.searchsorted(resumed, "right") - 1]
        earliest = _before_it_was_ready(requests, turns, own)[at]
        since = np.maximum.reduce([since, earliest, turns.end[turns.previous[own[at]]]])
        held[own[at]] = busy.overlap(np.minimum(since, resumed), resumed)

    late, rows = held.copy(), np.flatnonzero(turns.previous >= 0)
    for _, at in group_rows(turns.place[turns.previous[rows]]):
        own = rows[at]
        length = turns.start[own] - turns.end[turns.previous[own]]
        if (was_idle := held[own] <= _IDLE_SHARE * length).sum() >= _FEWEST_IDLE:
            late[own] = (length - int(np.median(length[was_idle]))).clip(0, held[own])
    return held, late


def _without_pause(requests: Requests, track: int, busy: Union) -> Union:
    """The stretches in which one loop was never idle."""
    own = np.unique(requests.turns.request[requests.turns.loops[track]])
    read = requests.start[own]
    unbroken = union_of(busy.start, busy.end + PAUSE_NS) | union_of(read, read + PAUSE_NS)
    # Slow parsing, or a wait for a core or the GIL, makes longer gaps, and samples show that.
    activity, running = requests.run.activity, requests.running
    is_between = (activity.samples.track == track) & (running.turn < 0) & ~running.blocks_outside
    in_progress, is_idle = union_of(read, requests.end[own]), is_between & activity.is_blocked
    seen = activity.seen_in(in_progress - busy)
    if seen[is_idle].sum() < _IDLE_SHARE_OF_GAPS * seen[is_between].sum():
        return unbroken | (in_progress - activity.when(is_idle))
    return unbroken


def _before_it_was_ready(requests: Requests, turns: Turns, own: Int64s) -> Int64s:
    """For each of one loop's turns, a time at which its task cannot yet have been ready.

    A new round of the loop has begun between two turns of one task, and between the reading of a
    request and its first turn.
    """
    start, previous = turns.start[own], turns.previous[own]
    read = requests.start[turns.request[own]]
    is_first = (previous < 0) & (turns.strand[own] == 0) & (start - read >= _READ_EARLIER_NS)
    cause = np.where(previous >= 0, turns.start[previous], np.where(is_first, read, start[0] - 1))
    # These count from 1, so that 0 stands for no turn.
    a_round_earlier = np.append(0, np.maximum.accumulate(start.searchsorted(cause, "right")))
    turn = np.arange(1, len(own) + 1)
    for _ in range(_ROUNDS):
        turn = a_round_earlier[turn]
    ends: Int64s = np.append(start[0], turns.end[own])[turn]
    return ends


def _users_places(turns: Turns) -> Int64s:
    """A library's task awaits on behalf of the user's line that is awaiting meanwhile, if any."""
    is_users = np.array([bool(place.frames) for place in turns.places], bool)[turns.place]
    resumed_by = np.full(len(turns), -1)
    resumed_by[turns.previous[turns.previous >= 0]] = np.flatnonzero(turns.previous >= 0)
    index = np.arange(len(turns))
    latest = np.append(0, np.maximum.accumulate(np.where(is_users, index, 0)))[:-1]
    covers = (
        is_users[latest] & (turns.request[latest] == turns.request) & (resumed_by[latest] >= index)
    )
    return turns.place[np.where(covers & ~is_users[turns.previous], latest, turns.previous)]
