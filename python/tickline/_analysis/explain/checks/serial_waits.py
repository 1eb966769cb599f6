"""A line that waits again and again, for one thing at a time."""

from __future__ import annotations

import sys
from collections.abc import Iterator

import numpy as np

from tickline._analysis.explain.bar import clears_bar
from tickline._analysis.explain.diagnosis import Diagnosis, on_lines
from tickline._analysis.explain.lines import lines_of, rows_on, spelt
from tickline._analysis.run import Run
from tickline._analysis.threads.frames import any_frame_is, inside_users_line, package_of
from tickline._analysis.waits import recorded_waits
from tickline._model.columns import Mask
from tickline._model.samples import Frame, ThreadState
from tickline._text.phrases import percent

FEWEST_WAITS, _MOST_LINES = 8, 3
_WAITING_SHARE = 1 / 3  # of the line's time; a commit spends much of the rest in the kernel
_ONE_AT_A_TIME = 1.25  # threads that wait at the line, on average
# A call to one of these, to Python's own library or to a built-in is made for the sake of its wait.
# Any other library waits as a part of some larger job, which the caller cannot overlap piecemeal.
CLIENTS = frozenset(
    {
        *(
            "requests",
            "urllib3",
            "httpx",
            "httpcore",
            "httpx2",
            "httpcore2",
            "grpc",
            "paramiko",
            "openai",
            "anthropic",
        ),
        *("boto3", "botocore", "google", "azure", "fsspec", "redis", "pymongo", "elasticsearch"),
        *("sqlalchemy", "django", "peewee", "psycopg", "psycopg2", "pymysql", "mysql", "kafka"),
    }
)
# These wait many times for the pieces of a single thing.
_STREAMING = ("HTTPResponse.read", "HTTPResponse.readinto", "HTTPResponse.stream", "copyfileobj")
_REMEDIES = {
    ThreadState.SOCKET: (
        "a socket",
        "Ask for many things in one request or query, or send several at once from a "
        "ThreadPoolExecutor.",
    ),
    ThreadState.FILE: (
        "a file",
        "Commit, flush or sync once for many records. If they are reads of separate files, make "
        "several at once from a ThreadPoolExecutor.",
    ),
    ThreadState.CHILD: (
        "a child process",
        "Give one process many inputs, or run several at once from a ThreadPoolExecutor.",
    ),
    ThreadState.SLEEP: (
        "a sleep to end",
        "If they are independent, run several at once from a ThreadPoolExecutor. If the line "
        "polls, wait for the event itself.",
    ),
}


def serial_waits(run: Run) -> Iterator[Diagnosis]:
    """How many of them the other side would serve at once is not known, and so no saving is."""
    activity = run.activity
    waits = activity.is_in(*_REMEDIES) & activity.has_work & run.own_tracks[run.samples.track]
    waits &= (activity.run_ns > 0) | (activity.is_main & activity.is_in(ThreadState.CHILD))
    if not clears_bar(run, activity.thread_ns * waits):
        return
    # A thread that sleeps while another has work is only polling.
    waits &= ~activity.is_in(ThreadState.SLEEP) | (3 * activity.run_ns > 2 * activity.thread_ns)
    waits &= _is_called_to_wait(run) & ~run.loading.covers(run.samples.start)
    for lock in activity.locks:
        waits &= ~lock.holds
    for line in lines_of(run, activity.thread_ns * waits)[:_MOST_LINES]:
        yield from _at_line(run, rows_on(run, line) & run.own_tracks[run.samples.track], waits)


def _at_line(run: Run, on_line: Mask, waits: Mask) -> Iterator[Diagnosis]:
    activity, samples, waits = run.activity, run.samples, waits & on_line
    times, waited = activity.thread_ns * on_line, activity.when(waits) & activity.scope
    if times[waits].sum() < _WAITING_SHARE * times.sum():
        return
    if times.sum() > _ONE_AT_A_TIME * activity.when(on_line).shared_with(activity.scope):
        return
    # Waits that other threads fill with their work are overlapped already.
    beside = activity.is_in(ThreadState.RUNNING) & run.own_tracks[samples.track]
    beside &= ~np.isin(samples.track, samples.track[waits])
    cost = int(times.sum()) - activity.when(beside).shared_with(waited)
    state = ThreadState(int(np.bincount(samples.state[waits], times[waits]).argmax()))
    if not clears_bar(run, times, cost) or _count(run, waits, state) < FEWEST_WAITS:
        return
    (what, advice), lines = _REMEDIES[state], lines_of(run, times, cost)
    share = percent(cost, activity.scope.length)
    message = (
        f"{spelt(lines[0])} waited for {what} again and again, for one at a time. That took "
        f"{share} of {activity.scope_name}."
    )
    yield on_lines(run, "serial_waits", share, message, advice, cost, lines)


def _count(run: Run, waits: Mask, state: ThreadState) -> int:
    """At least this many separate waits were seen."""
    samples = run.samples
    if state == ThreadState.CHILD:  # one child may be polled, or read from, many times
        track, _, end = recorded_waits(run.outline)
        ended = end[np.isin(track, samples.track[waits])]
        rows = np.flatnonzero(waits)
        in_order = rows[np.argsort(samples.start[rows])]
        return len(np.unique(samples.start[in_order].searchsorted(ended)))
    # A thread gets a new row if it has run since its last, and otherwise once a second.
    return int((samples.duration[waits] < 900_000_000).sum())


def _is_called_to_wait(run: Run) -> Mask:
    def is_other_library(frame: Frame) -> bool:
        package = package_of(frame)
        is_known = package in sys.stdlib_module_names or package in CLIENTS
        return not (frame.is_users or is_known or package.startswith("<"))

    samples = run.samples
    is_direct = any_frame_is(samples, lambda x: x.is_users)
    is_direct &= ~inside_users_line(samples, is_other_library)
    is_wanted: Mask = is_direct & ~any_frame_is(samples, lambda x: x.function in _STREAMING)
    return is_wanted


CHECKS = (serial_waits,)
