"""Threads that wait for a lock, for the GIL or for a core."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tickline._analysis.explain.bar import clears_bar
from tickline._analysis.explain.diagnosis import Diagnosis, Remedy, on_lines
from tickline._analysis.explain.lines import lines_of, spelt
from tickline._analysis.explain.wording import brief
from tickline._analysis.replay.changes import Change, Resource
from tickline._analysis.run import Run
from tickline._model.samples import ThreadState
from tickline._text.phrases import counted, percent

# The share of their time on a core or ready for one that threads must have waited. It is higher if
# other programs took the cores, since one busy neighbour beside two threads already gives a third.
_CORE_SHARE, _CORE_SHARE_IF_TAKEN = 0.25, 0.42
_GIL_SHARE = 0.25  # of the run; a second core saves at most half of this


def lock_contention(run: Run) -> Iterator[Diagnosis]:
    activity = run.activity
    for lock in activity.locks[:1]:
        waited = activity.when(lock.waits) & activity.scope
        waits = activity.thread_ns * lock.waits
        if not clears_bar(run, waits, waited.length):
            continue
        waiting = lines_of(run, waits, waited.length)
        holding = lines_of(run, activity.time_in(waited) * lock.holds, waited.length)
        if not holding:  # the holder was seen only outside the time that is accounted for
            continue
        share, holder = percent(waited.length, activity.scope.length), holding[0]
        threads = counted(len(np.unique(run.samples.track[lock.waits])), "thread")
        message = (
            f"{threads} waited for a lock at {spelt(waiting[0])}, during {share} of "
            f"{activity.scope_name}. Its holder was mostly at {spelt(holder)} in "
            f"{brief(holder.function)}."
        )
        advice = (
            "Do the slow part outside the lock, and hold that only to read or change what is "
            "shared. More threads would not help."
        )
        lines = [waiting[0], *holding[:1], *waiting[1:]]
        found = on_lines(run, "lock_contention", share, message, advice, waited.length, lines)
        yield found._replace(remedy=Remedy("That", Change(plenty_of=Resource.LOCKS)))


def gil_contention(run: Run) -> Iterator[Diagnosis]:
    activity, samples = run.activity, run.samples
    waits = activity.is_in(ThreadState.GIL) & activity.has_work
    waited = activity.when(waits) & activity.scope
    if not clears_bar(run, activity.thread_ns * waits, waited.length):
        return
    if waited.length < _GIL_SHARE * activity.scope.length:
        return
    if run.cores is not None and run.cores.allowed < 2:
        return  # processes would take turns too
    # Each process has a GIL of its own.
    holds = samples.holds_gil & np.isin(activity.process, activity.process[waits])
    if not (lines := lines_of(run, activity.time_in(waited) * holds, waited.length)):
        return
    share = percent(waited.length, activity.scope.length)
    message = (
        f"Threads waited for the GIL during {share} of {activity.scope_name}, since only one at a "
        f"time can run Python code. Its holder was mostly at {spelt(lines[0])}."
    )
    advice = (
        "Run that work in processes, as with a ProcessPoolExecutor. More threads would not help."
    )
    found = on_lines(run, "gil_contention", share, message, advice, waited.length, lines)
    if run.cores is not None and run.cores.were_taken:
        yield found  # what processes would gain depends on the other programs
        return
    words = "Apart from sending the processes their data, that"
    yield found._replace(remedy=Remedy(words, Change(plenty_of=Resource.GIL)))


def too_few_cores(run: Run) -> Iterator[Diagnosis]:
    if (cores := run.cores) is None or not cores.were_short:
        return
    activity = run.activity
    waits = activity.thread_ns * activity.is_in(ThreadState.CORE)
    ready = activity.is_in(ThreadState.RUNNING, ThreadState.CORE)
    share = waits.sum() / (activity.thread_ns * ready).sum()
    cost = int(share * activity.when(ready).shared_with(activity.scope))
    is_crowded = cores.ranks > max(cores.allowed, 1)
    least = _CORE_SHARE_IF_TAKEN if cores.were_taken and not is_crowded else _CORE_SHARE
    if share < least or not clears_bar(run, waits, cost):
        return
    allowed = f"{cores.allowed:.3g} core{'' if cores.allowed == 1 else 's'}"
    if cores.were_taken and is_crowded:
        cause = f"A rank may use {allowed}, and the job has {cores.ranks} ranks on this machine."
        advice = "Run fewer ranks on each machine, or give the job more cores."
    elif cores.were_taken:
        cause = f"It may use {allowed}, but other processes left it about {cores.available:.1f}."
        advice = "Run it on a quieter machine, or stop what else is using the cores."
    elif cores.has_quota:
        cause = f"Its container's quota is {allowed}."
        advice = "Raise the CPU limit. More threads or processes would not help."
    else:
        cause = f"It may use {allowed}, and kept {'it' if cores.allowed == 1 else 'them'} busy."
        advice = "Give it more cores, or do less work. More threads or processes would not help."
    figure = percent(share, 1)
    message = f"Threads that were ready to run waited for a core for {figure} of that time. {cause}"
    found = on_lines(
        run, "too_few_cores", figure, message, advice, cost, lines_of(run, waits, cost)
    )
    if is_crowded:
        yield found  # one rank's replay cannot shorten its waits for the others
        return
    yield found._replace(remedy=Remedy("A core for each thread", Change(plenty_of=Resource.CORES)))


CHECKS = (lock_contention, gil_contention, too_few_cores)
