"""Queue depth, idle time and the spans to blame for it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tickline import _kernels
from tickline._analysis.collectives import communication_kernels
from tickline._analysis.communication.naming import with_collectives_named
from tickline._analysis.intervals import union_of
from tickline._analysis.names import NO_SPAN, row_name
from tickline._analysis.queues.consumers import Consumer, find_consumers
from tickline._analysis.queues.depth import depth_of
from tickline._analysis.queues.gaps import Gaps, gaps_of
from tickline._analysis.queues.longest_gaps import longest_gaps
from tickline._analysis.queues.notes import queue_notes
from tickline._analysis.queues.report import (
    Blame,
    DeviceStats,
    IdleReport,
    OperatorTime,
    QueueReport,
    QueueStats,
)
from tickline._analysis.queues.syncs import draining_calls
from tickline._analysis.tasks import Queue, Tasks, find_queues, group_rows
from tickline._analysis.tree import Tree
from tickline._model.columns import Int32s, Int64s, Mask
from tickline._model.kinds import CPU_DEVICE, Kind
from tickline._model.notes import merge_notes
from tickline._model.trace import Timeline, Trace, timeline_of

NO_LAUNCH = "(launch unknown)"


def queue_depth(trace: Trace, raw: bool = False) -> QueueReport:
    """Each queue's depth over time, its peak and mean, its waits and its idle time.

    `raw` keeps the names of spans as written, as it does for `summarize`.
    """
    timeline = timeline_of(trace)
    return report_on(timeline, find_consumers(find_queues(timeline)), raw)


def report_on(timeline: Timeline, consumers: Sequence[Consumer], raw: bool = False) -> QueueReport:
    queues = [queue for consumer in consumers for queue in consumer.queues]
    notes = merge_notes([*timeline.notes, *queue_notes(timeline, queues)])
    if not queues:
        return QueueReport([], [], [], [], [], notes)

    devices = [consumer for consumer in consumers if not consumer.on_host]
    tree = Tree(timeline)
    if not raw:
        timeline = with_collectives_named(timeline, tree)
    names = [label.name if raw else row_name(label) for label in timeline.labels]
    return QueueReport(
        queues=[_queue_stats(queue, owner) for owner in consumers for queue in owner.queues],
        devices=[*_device_stats(timeline, devices), *_host_stats(consumers)],
        blame=blame_for(timeline, tree, [consumer.gaps for consumer in consumers], names),
        syncs=draining_calls(timeline, tree, [device.gaps for device in devices], names),
        operators=_operator_times(timeline, tree, names),
        notes=notes,
        gaps=[gap for device in devices for gap in longest_gaps(timeline, tree, device, names)],
    )


def idle_time(trace: Trace, raw: bool = False) -> IdleReport:
    """Why each device or queue sat idle, with the spans that starved it ranked."""
    return IdleReport(**vars(queue_depth(trace, raw)))


def _queue_stats(queue: Queue, owner: Consumer) -> QueueStats:
    tasks, depth, gaps = queue.tasks, depth_of(queue.tasks), gaps_of(queue.tasks)
    window = int(tasks.end.max() - min(tasks.start[0], tasks.launch.min())) if len(tasks) else 0
    waits = np.sort(depth.waits) if len(depth.waits) else np.zeros(1, np.int64)
    total_wait = float(waits.sum(dtype=np.float64))
    worker_busy = [
        union_of(tasks.start[rows], tasks.end[rows]).length
        for _, rows in (group_rows(tasks.track) if queue.on_host else ())
    ]
    capacity = window * len(worker_busy)
    return QueueStats(
        name=queue.name,
        device=queue.device,
        stream=queue.stream,
        tasks=len(tasks) + queue.unstamped,
        matched=len(depth.waits) + queue.unstamped,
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
        other_stream_ns=int(owner.gaps.busy.overlap(gaps.start, gaps.end).sum()),
        workers=len(worker_busy) or None,
        utilisation=sum(worker_busy) / capacity if capacity else None,
        times_ns=depth.times,
        depths=depth.depths,
    )


def _device_stats(timeline: Timeline, devices: Sequence[Consumer]) -> list[DeviceStats]:
    communicates = communication_kernels(timeline)
    computes = timeline.labels_of(Kind.KERNEL) & ~communicates

    def running(tasks: Tasks, labels: Mask) -> tuple[Int64s, Int64s]:
        chosen = labels[timeline.spans.label[tasks.row]]
        return tasks.start[chosen], tasks.end[chosen]

    stats = []
    for device in devices:
        compute = union_of(*running(device.tasks, computes))
        communication = union_of(*running(device.tasks, communicates))
        queue = device.queues[0]
        overlap = compute.length, communication.length, compute.shared_with(communication)
        stats.append(_totals(str(queue.device_name), queue.device, [device.gaps], *overlap))
    return stats


def _host_stats(consumers: Sequence[Consumer]) -> list[DeviceStats]:
    parts = [consumer.gaps for consumer in consumers if consumer.on_host]
    return [_totals("host queues", CPU_DEVICE, parts, 0, 0, 0)] if parts else []


def _totals(name: str, device: int | str, parts: Sequence[Gaps], *overlap: int) -> DeviceStats:
    return DeviceStats(
        name,
        device,
        sum(gaps.busy.length for gaps in parts),
        sum(gaps.idle_ns for gaps in parts),
        sum(gaps.starved_ns for gaps in parts),
        sum(gaps.latency_ns for gaps in parts),
        sum(gaps.unknown_ns for gaps in parts),
        *overlap,
        stalled_ns=sum(gaps.stalled_ns for gaps in parts),
    )  # type: ignore[misc]


def blame_for(
    timeline: Timeline, tree: Tree, parts: Sequence[Gaps], names: Sequence[str]
) -> list[Blame]:
    starved = sum(gaps.starved_ns for gaps in parts)
    if not starved:
        return []
    charged = tree.charge(
        np.concatenate([gaps.launch_track for gaps in parts]),
        np.concatenate([gaps.start for gaps in parts]),
        np.concatenate([gaps.fed for gaps in parts]),
    )
    by_name = sum_by_name(timeline.spans.label, charged, names)
    by_name[NO_SPAN] += starved - by_name.total()
    return [Blame(name, time) for name, time in by_name.most_common() if time]


def _operator_times(timeline: Timeline, tree: Tree, names: Sequence[str]) -> list[OperatorTime]:
    tasks, _, owner = tree.launched
    label = np.where(owner >= 0, timeline.spans.label[owner], len(names)).astype(np.int32)
    names = [*names, NO_LAUNCH]
    times = sum_by_name(label, timeline.spans.duration[tasks], names)
    counts = sum_by_name(label, np.ones(len(tasks), np.int64), names)
    rows = [OperatorTime(name, count, times[name]) for name, count in counts.items()]
    return sorted(rows, key=lambda row: -row.device_ns)


def sum_by_name(label: Int32s, values: Int64s, names: Sequence[str]) -> Counter[str]:
    by_label = _kernels.sum_by(label, values, len(names))
    by_name: Counter[str] = Counter()
    for index in np.flatnonzero(by_label).tolist():
        by_name[names[index]] += int(by_label[index])
    return by_name
