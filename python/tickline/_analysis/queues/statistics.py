"""Queue depth, idle time and the spans to blame for it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tickline._analysis.communication.naming import with_collectives_named
from tickline._analysis.devices.graphs import graph_notes
from tickline._analysis.devices.kernels import communication_kernels, compute_kernels
from tickline._analysis.intervals import union_of
from tickline._analysis.names import NO_SPAN, largest_first, row_names, sum_by_name
from tickline._analysis.queues.consumers import Consumer
from tickline._analysis.queues.depth import depth_of
from tickline._analysis.queues.gaps import Gaps, gaps_of
from tickline._analysis.queues.longest_gaps import LongestGaps
from tickline._analysis.queues.notes import queue_notes
from tickline._analysis.queues.report import (
    Blame,
    DeviceStats,
    OperatorTime,
    QueueReport,
    QueueStats,
)
from tickline._analysis.queues.syncs import Syncs
from tickline._analysis.run import Run
from tickline._analysis.tasks import Queue, Tasks, group_rows
from tickline._model.columns import Int64s, Mask
from tickline._model.kinds import CPU_DEVICE
from tickline._model.notes import merge_notes

NO_LAUNCH = "(launch unknown)"


def queue_depth(run: Run, raw: bool = False) -> QueueReport:
    """`raw` keeps the names of spans as written, as it does for `summarize`."""
    consumers = run.consumers
    queues = [queue for consumer in consumers for queue in consumer.queues]
    devices = [consumer for consumer in consumers if not consumer.on_host]
    blamed, counts, times = Counter[str](), Counter[str](), Counter[str]()
    syncs, longest = Syncs([device.gaps for device in devices]), list(map(LongestGaps, devices))
    starving = [
        np.concatenate([getattr(consumer.gaps, key) for consumer in consumers])
        for key in (("launch_track", "start", "fed") if consumers else ())
    ]
    for part in run.slices() if queues else ():
        named = part.timeline if raw else with_collectives_named(part.timeline, part.tree)
        names, label = named.labels.names if raw else row_names(named), named.spans.label
        blamed.update(sum_by_name(label, part.tree.charge(*starving), names))
        syncs.add(part, label, names)
        for each in longest:
            each.add(part, label, names)
        tasks, _, owner = part.tree.launched
        # While operators are off, a task would seem to have been launched by none.
        is_seen = run.is_detailed(part.spans.track[owner], part.spans.start[owner]) | (owner < 0)
        tasks, owner = tasks[is_seen], owner[is_seen]
        launching = np.where(owner >= 0, label[owner], len(names)).astype(np.int32)
        for sums, values in ((counts, np.ones_like(tasks)), (times, part.spans.duration[tasks])):
            sums.update(sum_by_name(launching, values, [*names, NO_LAUNCH]))
        del part, named, label  # before the next one is read
    blamed[NO_SPAN] += sum(consumer.gaps.starved_ns for consumer in consumers) - blamed.total()
    operators = [OperatorTime(name, count, times[name]) for name, count in counts.items()]
    of_operators = run.detail.coverage_notes() if operators and run.lacks.operators else []
    return QueueReport(
        queues=[_queue_stats(queue, owner) for owner in consumers for queue in owner.queues],
        devices=[*_device_stats(run, devices), *_host_stats(consumers)],
        blame=[Blame(name, time) for name, time in largest_first(blamed) if time],
        syncs=syncs.ranked(),
        operators=sorted(operators, key=lambda row: (-row.device_ns, row.name)),
        notes=merge_notes(
            [*run.notes, *queue_notes(run.outline, queues), *of_operators, *graph_notes(run)]
        ),
        gaps=[gap for each in longest for gap in each.rows()],
    )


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


def _device_stats(run: Run, devices: Sequence[Consumer]) -> list[DeviceStats]:
    timeline = run.outline
    communicates, computes = communication_kernels(timeline), compute_kernels(timeline)

    def running(tasks: Tasks, labels: Mask) -> tuple[Int64s, Int64s]:
        chosen = labels[timeline.spans.label[tasks.row]]
        return tasks.start[chosen], tasks.end[chosen]

    stats = []
    for device in devices:
        compute = union_of(*running(device.tasks, computes))
        communication = union_of(*running(device.tasks, communicates))
        queue = device.queues[0]
        overlap = compute.length, communication.length, compute.shared_with(communication)
        totals = _totals(str(queue.device_name), queue.device, [device.gaps], *overlap)
        if (steps := run.steady_of(queue.process.source)) is not None:
            idle = steps.length - device.gaps.busy.shared_with(steps)
            totals = replace(totals, steps_ns=steps.length, idle_in_steps_ns=idle)
        stats.append(totals)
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
