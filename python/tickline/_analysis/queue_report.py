"""The answers about queues, and how they read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields

from tickline._analysis.queue_rows import Blame, DeviceStats, OperatorTime, QueueStats
from tickline._analysis.result import Record, Result
from tickline._analysis.syncs import Sync
from tickline._model.kinds import CPU_DEVICE
from tickline._model.notes import Note
from tickline._text.grid import Grid, Prose
from tickline._text.units import format_share, format_time

_RANKED_ROWS = 10
_NO_QUEUES = (
    "No queues: the trace has no device work. To see a queue of your own, "
    "use profile(executors=True), or tickline.enqueue and tickline.dequeue."
)


@dataclass(frozen=True, repr=False)
class QueueReport(Result):
    queues: Sequence[QueueStats]
    devices: Sequence[DeviceStats]
    blame: Sequence[Blame]
    syncs: Sequence[Sync]
    operators: Sequence[OperatorTime]
    notes: Sequence[Note]
    _main_table = "queues"

    def _tables(self) -> dict[str, list[Record]]:
        scalars = [column.name for column in fields(QueueStats) if column.repr]
        return {
            "queues": [{key: getattr(queue, key) for key in scalars} for queue in self.queues],
            "devices": [asdict(device) for device in self.devices],
            "blame": [asdict(blame) for blame in self.blame],
            "syncs": [asdict(sync) for sync in self.syncs],
            "operators": [asdict(operator) for operator in self.operators],
        }

    def _blocks(self) -> Sequence[Grid | Prose | str]:
        if not self.queues:
            return [_NO_QUEUES]
        return [*self._verdicts(), self._depth_grid(), *self._causes(), *self._operator_grid()]

    def _verdicts(self) -> list[Prose]:
        devices = [device for device in self.devices if device.device != CPU_DEVICE]
        return [
            *(Prose([*_idle_sentences(d), *_overlap_sentences(d)]) for d in devices),
            *(Prose(list(_idle_sentences(q))) for q in self.queues if q.device == CPU_DEVICE),
        ]

    def _depth_grid(self) -> Grid:
        pools = any(queue.workers for queue in self.queues)
        streams = any(queue.other_stream_ns for queue in self.queues)
        headers = ["Queue", "Tasks", "Peak depth", "Mean depth", "Mean wait", "Max wait"]
        headers += ["Busy", "Idle"] + ["Idle, others ran"] * streams
        rows = []
        for queue in self.queues:
            row = [queue.name, f"{queue.tasks:,}", f"{queue.max_depth:,}"]
            row += [f"{queue.mean_depth:.2f}"]
            times = [queue.mean_wait_ns, queue.max_wait_ns, queue.busy_ns, queue.idle_ns]
            row += map(format_time, times + [queue.other_stream_ns] * streams)
            if pools:
                used = "-" if queue.utilisation is None else format_share(queue.utilisation, 1)
                row += [str(queue.workers or "-"), used]
            rows.append(row)
        return Grid("Queue depth", headers + ["Workers", "Utilisation"] * pools, rows)

    def _causes(self) -> Iterator[Grid]:
        starved = sum(blame.starved_ns for blame in self.blame)
        if self.blame:
            rows = [
                [blame.name, format_time(blame.starved_ns), format_share(blame.starved_ns, starved)]
                for blame in self.blame
            ]
            title = "While it starved, the launching thread was in"
            yield Grid(title, ["Span", "Starved", "Share"], rows).top(_RANKED_ROWS)
        if self.syncs:
            rows = [
                [
                    sync.name if sync.inside is None else f"{sync.name} in {sync.inside}",
                    f"{sync.drains:,}",
                    format_time(sync.waited_ns),
                    format_time(sync.starved_ns),
                    format_share(sync.starved_ns, starved),
                ]
                for sync in self.syncs
            ]
            headers = ["Call", "Times", "Waited", "Starved after", "Share"]
            yield Grid("Synchronising calls that drained it", headers, rows).top(_RANKED_ROWS)

    def _operator_grid(self) -> Iterator[Grid]:
        whole = sum(row.device_ns for row in self.operators)
        if whole:
            rows = [
                [x.name, f"{x.tasks:,}", format_time(x.device_ns), format_share(x.device_ns, whole)]
                for x in self.operators
            ]
            headers = ["Operator", "Tasks", "Device time", "Share"]
            yield Grid("Device time per operator", headers, rows).top(_RANKED_ROWS)


class IdleReport(QueueReport):
    """The same answers, led by the spans to blame."""

    _main_table = "blame"

    def _blocks(self) -> Sequence[Grid | Prose | str]:
        return [*self._verdicts(), *self._causes()] if self.queues else [_NO_QUEUES]


def _idle_sentences(stats: DeviceStats | QueueStats) -> Iterator[str]:
    busy, idle = stats.busy_ns, stats.idle_ns
    if not busy + idle:
        yield f"{stats.name} ran nothing that took any time."
        return
    share = format_share(busy, busy + idle)
    opening = f"{stats.name} was busy for {format_time(busy)} of {format_time(busy + idle)}"
    yield f"{opening} ({share}) and " + (
        f"idle for {format_time(idle)}:" if idle else "never idle."
    )
    causes = {
        "starved: its next task had not been launched yet": stats.starved_ns,
        "latency: its next task was launched but had not started": stats.latency_ns,
        "unknown: the launch of its next task is not in the trace": stats.unknown_ns,
    }
    for cause, time in causes.items():
        if time:
            yield f"  {format_time(time):>10} {format_share(time, idle):>7}  {cause}"


def _overlap_sentences(device: DeviceStats) -> Iterator[str]:
    total, hidden = device.communication_ns, device.overlap_ns
    if total:
        yield (
            f"It communicated for {format_time(total)}: {format_time(hidden)} "
            f"({format_share(hidden, total)}) overlapped compute, "
            f"and {format_time(total - hidden)} did not."
        )
