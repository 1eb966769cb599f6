"""Queue depth, idle time and the spans to blame for it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from tickline import _kernels
from tickline._analysis.depth import depth_of
from tickline._analysis.gaps import Gaps, gaps_of, union_of
from tickline._analysis.names import row_name
from tickline._analysis.queue_report import Blame, DeviceStats, IdleReport, QueueReport, QueueStats
from tickline._analysis.tasks import Queue, Tasks, find_queues, group_rows
from tickline._analysis.tree import Tree
from tickline._model.kinds import CPU_DEVICE
from tickline._model.notes import Note, merge_notes
from tickline._model.trace import Timeline, Trace, timeline_of

NO_SPAN = "(outside any span)"


def queue_depth(trace: Trace) -> QueueReport:
    """Each queue's depth over time, its peak and mean, its waits and its idle time."""
    timeline = timeline_of(trace)
    queues = find_queues(timeline)
    gaps = [gaps_of(queue.tasks) for queue in queues]

    streams = defaultdict(list)
    for queue in queues:
        if queue.device != CPU_DEVICE:
            streams[queue.process.source, queue.device].append(queue.tasks)
    devices = [(device, [gaps_of(Tasks.union(tasks))]) for (_, device), tasks in streams.items()]
    if host := [g for queue, g in zip(queues, gaps, strict=True) if queue.device == CPU_DEVICE]:
        devices.append((CPU_DEVICE, host))

    return QueueReport(
        queues=list(map(_queue_stats, queues, gaps)),
        devices=[_device_stats(device, parts) for device, parts in devices],
        blame=_blame(timeline, [part for _, parts in devices for part in parts]),
        notes=merge_notes([*timeline.notes, *_notes(queues)]),
    )


def idle_time(trace: Trace) -> IdleReport:
    """Why each device or queue sat idle, with the spans that starved it ranked."""
    return IdleReport(**vars(queue_depth(trace)))


def _queue_stats(queue: Queue, gaps: Gaps) -> QueueStats:
    tasks, depth = queue.tasks, depth_of(queue.tasks)
    window = int(tasks.end.max() - min(tasks.start[0], tasks.launch.min())) if len(tasks) else 0
    waits = np.sort(depth.waits) if len(depth.waits) else np.zeros(1, np.int64)
    total_wait = float(waits.sum(dtype=np.float64))
    worker_busy = []
    if queue.device == CPU_DEVICE:
        worker_busy = [
            union_of(tasks.start[rows], tasks.end[rows]).length
            for _, rows in group_rows(tasks.track)
        ]
    capacity = window * len(worker_busy)
    return QueueStats(
        name=queue.name,
        device=queue.device,
        stream=queue.stream,
        tasks=len(tasks),
        matched=len(depth.waits),
        never_ran=queue.never_ran,
        max_depth=depth.peak,
        # The area under the depth curve is the sum of the waits.
        mean_depth=total_wait / window if window else 0.0,
        mean_wait_ns=round(total_wait / len(waits)),
        median_wait_ns=int(waits[(len(waits) - 1) // 2]),
        p99_wait_ns=int(waits[(99 * len(waits) - 1) // 100]),
        max_wait_ns=int(waits[-1]),
        window_ns=window,
        busy_ns=gaps.busy.length,
        idle_ns=gaps.idle_ns,
        starved_ns=gaps.starved_ns,
        latency_ns=gaps.latency_ns,
        unknown_ns=gaps.unknown_ns,
        workers=len(worker_busy) or None,
        utilisation=sum(worker_busy) / capacity if capacity else None,
        times_ns=depth.times,
        depths=depth.depths,
    )


def _device_stats(device: int | str, parts: Sequence[Gaps]) -> DeviceStats:
    return DeviceStats(
        device,
        busy_ns=sum(gaps.busy.length for gaps in parts),
        starved_ns=sum(gaps.starved_ns for gaps in parts),
        latency_ns=sum(gaps.latency_ns for gaps in parts),
        unknown_ns=sum(gaps.unknown_ns for gaps in parts),
    )


def _blame(timeline: Timeline, parts: Sequence[Gaps]) -> list[Blame]:
    starved = sum(gaps.starved_ns for gaps in parts)
    if not starved:
        return []
    charged = Tree(timeline).charge(
        np.concatenate([gaps.launch_track for gaps in parts]),
        np.concatenate([gaps.start for gaps in parts]),
        np.concatenate([gaps.fed for gaps in parts]),
    )
    by_label = _kernels.sum_by(timeline.spans.label, charged, len(timeline.labels))
    by_name = Counter({NO_SPAN: starved - int(by_label.sum())})
    for label in np.flatnonzero(by_label).tolist():
        by_name[row_name(timeline.labels[label])] += int(by_label[label])
    return [Blame(name, time) for name, time in by_name.most_common() if time]


def _notes(queues: Sequence[Queue]) -> list[Note]:
    return [
        Note(
            "tasks_without_launch",
            sum(int((~queue.tasks.matched).sum()) for queue in queues),
            "tasks whose launch is not in the trace count as busy time but not as depth",
        ),
        Note(
            "launches_without_task",
            sum(queue.never_ran for queue in queues),
            "launches whose task never ran within the trace are left out of depth",
        ),
        Note(
            "clock_skew",
            sum(
                int((queue.tasks.start < queue.tasks.launch)[queue.tasks.matched].sum())
                for queue in queues
            ),
            "tasks stamped before their launch, as when two clocks disagree, count as no wait",
        ),
    ]
