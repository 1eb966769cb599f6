"""Queues on the host whose workers are too few or have nothing to do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from tickline._analysis.explain.blame import blame, by_name
from tickline._analysis.explain.diagnosis import Diagnosis, Remedy, largest, where
from tickline._analysis.explain.lines import lines_during
from tickline._analysis.explain.moving import are_saturated, lacks_cores_for, needs_gil
from tickline._analysis.explain.wording import brief
from tickline._analysis.intervals import Union, union_of, unsorted_union
from tickline._analysis.queues.consumers import Consumer
from tickline._analysis.queues.depth import depth_of
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.tasks import Queue
from tickline._model.columns import NO_ROWS
from tickline._model.kinds import Kind
from tickline._model.metadata import integer_in, object_in
from tickline._model.samples import ThreadState
from tickline._text.phrases import counted, percent
from tickline._text.units import format_rounded

_FEWEST_TASKS = 5
_SHARE = 0.2  # of the working time
_BACKLOG_FACTOR = 3.5  # a task's mean wait, over its mean time
_MANY_WAITING = 8  # tasks, on average
_IDLE_SHARE, _LEAST_BUSY_SHARE = 0.5, 0.02  # of the time from the first task to the last
# A slice is replayed alone, so new workers gain nothing in it unless each old one had many tasks.
_TASKS_TO_SHARE = 16
_BUSY_CORES_SHARE = 0.6
_COMPUTING = 0.4  # the share of its time that a computing task gets a core, on a busy machine
_ABOUT_ONE_CORE = 0.75, 1.15


def pools(run: Run) -> Iterator[Diagnosis]:
    for consumer in run.consumers:
        if consumer.on_host and len(consumer.tasks) >= _FEWEST_TASKS:
            yield from _backlog(run, consumer)
            # Beside a training loop a pool is only a helper, and its being idle costs nothing.
            if run.steps is None:
                yield from _idle_workers(run, consumer)


def _backlog(run: Run, consumer: Consumer) -> Iterator[Diagnosis]:
    queue, tasks, depth = consumer.queues[0], consumer.tasks, depth_of(consumer.tasks)
    work = tasks.end - tasks.start
    is_waiting = depth.depths[:-1] > 0
    backed_up = union_of(depth.times[:-1][is_waiting], depth.times[1:][is_waiting])
    backed_up &= consumer.gaps.busy
    is_mostly_idle = consumer.gaps.idle_ns > consumer.gaps.busy.length
    if is_mostly_idle or backed_up.length <= _SHARE * run.working.length:
        return
    # The most tasks that ran at once. Counting threads would not do for asyncio's tasks.
    ended = np.searchsorted(np.sort(tasks.end), tasks.start, "right")
    workers = int((np.arange(1, len(work) + 1) - ended).max())
    if depth.waits.mean() < _BACKLOG_FACTOR * work.mean():
        return
    threads = np.unique(tasks.track).astype(np.int64)
    advice, remedy = "Add workers.", _twice_the_throughput(run, consumer, workers)
    if are_saturated(run, threads, backed_up):
        return
    if run.cores is None:
        running = work.sum() / consumer.gaps.busy.length
        if not (advice := _advice_without_samples(run, queue, workers, running)):
            return
        if (_cpu_share(run, queue) or 0) >= _COMPUTING:
            remedy = None

    def in_tasks(part: Slice) -> Counter[str]:
        is_in_task = part.tree.inside(run.head.labels_of(Kind.TASK)) >= 0
        return part.by_code(part.self_time(threads, backed_up) * is_in_task)

    evidence = largest(run.add_up(in_tasks, backed_up))
    yield Diagnosis(
        "queue_backlog",
        f"{depth.peak:,}",
        f"The queue {brief(queue.name)} backed up to {counted(depth.peak, 'task')}, which waited "
        f"{format_rounded(depth.waits.mean())} on average for {counted(workers, 'worker')}. "
        f"The work was {where(evidence)}.",
        advice,
        backed_up.length // 2,  # what twice the workers would save
        evidence,
        [queue.name],
        remedy=remedy,
        lines=lines_during(run, threads, backed_up),
    )


def _twice_the_throughput(run: Run, consumer: Consumer, workers: int) -> Remedy | None:
    """Only an executor can be given more workers. Other queues' tasks are made faster instead."""
    name, tasks = consumer.queues[0].name, consumer.tasks
    change = Change(tasks.track, tasks.start, tasks.end, 0.5)
    if name in object_in(run.head.metadata.get("executor_workers")):
        if run.is_sliced and len(tasks) < _TASKS_TO_SHARE * workers * run.slice_count:
            return None
        return Remedy(f"Having {2 * workers:,}", Change(doubled_pools=[name]))
    if needs_gil(run, tasks.track, consumer.gaps.busy) or lacks_cores_for(run, consumer.gaps.busy):
        return None
    return Remedy("Twice the throughput", change)


def _cpu_share(run: Run, queue: Queue) -> float | None:
    """The share of their time for which an executor's tasks were on a CPU."""
    share = object_in(run.head.metadata.get("executor_cpu_shares")).get(queue.name)
    return share if isinstance(share, int | float) else None


def _advice_without_samples(run: Run, queue: Queue, workers: int, running: float) -> str:
    """Empty if the workers keep every core busy, since a backlog is then no fault.

    `running` is the mean number of tasks in progress.
    """
    metadata, tracks = run.head.metadata, run.head.tracks
    cores = integer_in(object_in(metadata.get("machine")).get("cores"))
    on_cpu = _cpu_share(run, queue)
    in_processes = len({tracks[track].process for track in np.unique(queue.tasks.track)}) > 1
    if cores is None or on_cpu is None:
        if cores and in_processes and workers >= cores:
            return ""
        return "Add workers if cores are free or the tasks mostly wait, or make the tasks faster."
    used = on_cpu * running
    if (
        not in_processes
        and min(workers, cores) > 1
        and _ABOUT_ONE_CORE[0] < used < _ABOUT_ONE_CORE[1]
    ):
        return (
            "Together its threads used just one core, as happens when they compete for the GIL. "
            "Unless other programs had the rest of the cores, use a ProcessPoolExecutor."
        )
    if workers >= cores and (
        used >= _BUSY_CORES_SHARE * cores or (in_processes and on_cpu > _COMPUTING)
    ):
        return ""
    if on_cpu < _COMPUTING:
        return (
            f"Its tasks were on a CPU for only {percent(on_cpu, 1)} of their time, so add workers."
        )
    return f"It kept {used:.1f} of {cores} cores busy, so add workers."


def _idle_workers(run: Run, consumer: Consumer) -> Iterator[Diagnosis]:
    gaps, tasks, queue = consumer.gaps, consumer.tasks, consumer.queues[0]
    window, busy = gaps.busy.length + gaps.idle_ns, gaps.busy.length
    waits, feeder = depth_of(tasks).waits, int(np.bincount(tasks.launch_track + 1).argmax()) - 1
    held_up = union_of(NO_ROWS, NO_ROWS)
    # With tasks queued, the workers are not short of work, whatever else they wait for.
    if len(run.samples) and waits.sum() < window:
        held_up = _held_up_by(run, consumer, feeder)
    idle_ns = gaps.idle_ns + held_up.length
    if idle_ns <= max(_IDLE_SHARE * window, _SHARE * run.working.length):
        return
    share = percent(idle_ns, window)
    # Tasks that come in bursts wait too, but the pool is then idle with none of them queued.
    if waits.sum() > _MANY_WAITING * window and 2 * gaps.starved_ns < gaps.idle_ns:
        evidence = largest(by_name(run, tasks.end - tasks.start, tasks.row))
        yield Diagnosis(
            "queue_backlog",
            share,
            f"The queue {brief(queue.name)} had tasks waiting, and yet ran none for {share} of the "
            f"time. Each takes only {format_rounded(busy / len(tasks))}, which is less than "
            "it takes to hand one to a worker.",
            "Submit fewer, larger tasks, for example with map(..., chunksize=...).",
            gaps.idle_ns,
            evidence,
            [queue.name],
            lines=lines_during(run, tasks.launch_track, union_of(gaps.start, gaps.end)),
        )
        return
    # A pool that serves an event loop is idle whenever there is no request.
    chosen = (gaps.launch_track >= 0) & ~run.head.task_tracks()[gaps.launch_track]
    if busy < _LEAST_BUSY_SHARE * window or 2 * chosen.sum() < len(chosen):
        return
    # The whole gap is blamed, since the feeding thread also delays a task by keeping the GIL.
    feeding = (
        np.append(gaps.launch_track[chosen], np.full(len(held_up.start), feeder, np.int32)),
        np.append(gaps.start[chosen], held_up.start),
        np.append(gaps.end[chosen], held_up.end),
    )
    evidence = largest(blame(run, *feeding))
    periods = unsorted_union(*feeding[1:])
    found = Diagnosis(
        "queue_starved",
        share,
        f"The workers of {brief(queue.name)} were idle for {share} of the time, while the thread "
        f"that feeds them was {where(evidence)}.",
        "Move that work into the tasks, or make it faster. More workers would not help.",
        idle_ns,
        evidence,
        [queue.name],
        lines=lines_during(run, feeding[0], periods),
    )
    if needs_gil(run, feeding[0], periods) and run.own_tracks[tasks.track].all():
        advice = (
            "Make that work faster, or do it in processes. It needs the GIL, so moving it into "
            "these threads would not help."
        )
        yield found._replace(advice=advice)
    elif lacks_cores_for(run, periods) or not _have_room_for(run, consumer, periods):
        yield found
    else:
        yield found._replace(remedy=Remedy("Feeding them without a pause", Change(*feeding)))


def _held_up_by(run: Run, consumer: Consumer, feeder: int) -> Union:
    """When the tasks in progress only waited for the GIL, and this thread had it."""
    activity, samples = run.activity, run.samples
    is_worker = np.isin(samples.track, consumer.tasks.track)
    lacks_gil = is_worker & activity.is_in(ThreadState.GIL)
    works = is_worker & activity.has_work & ~lacks_gil
    stalled = (consumer.gaps.busy & activity.when(lacks_gil)) - activity.when(works)
    return stalled & activity.when((samples.track == feeder) & samples.holds_gil)


def _have_room_for(run: Run, consumer: Consumer, moved: Union) -> bool:
    """Whether the workers could take this work on in the time for which they are busy anyway."""
    name, tasks = consumer.queues[0].name, consumer.tasks
    workers = integer_in(object_in(run.head.metadata.get("executor_workers")).get(name))
    work_ns = int((tasks.end - tasks.start).sum()) + moved.length
    return workers is None or work_ns <= workers * consumer.gaps.busy.length


CHECKS = (pools,)
