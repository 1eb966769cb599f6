"""The result of the queue analysis: its rows, and its text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields

from tickline._analysis.names import NO_SPAN
from tickline._analysis.queues.longest_gaps import Gap
from tickline._analysis.queues.syncs import Sync
from tickline._analysis.result import Record, Result, unless_unrecognised
from tickline._model.columns import Int64s
from tickline._model.kinds import CPU_DEVICE
from tickline._model.notes import Note
from tickline._text.grid import Grid, Prose
from tickline._text.units import format_share, format_time

_RANKED_ROWS = 10
_NO_QUEUES = (
    "No queues: the trace has no device work. To see a queue of your own, "
    "use profile(executors=True), or tickline.enqueue and tickline.dequeue."
)


@dataclass(frozen=True)
class QueueStats:
    """One queue. From `times_ns[i]` until the next time, `depths[i]` tasks wait in it."""

    name: str
    device: int | str
    stream: int | str | None
    tasks: int
    matched: int
    never_ran: int
    max_depth: int
    mean_depth: float
    mean_wait_ns: int
    median_wait_ns: int
    p99_wait_ns: int
    max_wait_ns: int
    window_ns: int
    busy_ns: int
    idle_ns: int
    starved_ns: int
    latency_ns: int
    unknown_ns: int
    other_stream_ns: int  # the part of idle_ns when another stream of its device was running
    workers: int | None
    utilisation: float | None
    times_ns: Int64s = field(repr=False, compare=False)
    depths: Int64s = field(repr=False, compare=False)


@dataclass(frozen=True)
class DeviceStats:
    """The union of a device's streams or, for the CPU, the sum over the host's queues."""

    name: str
    device: int | str
    busy_ns: int
    idle_ns: int
    starved_ns: int
    latency_ns: int
    unknown_ns: int
    compute_ns: int
    communication_ns: int
    overlap_ns: int  # the time in which both ran
    stalled_ns: int  # the part of latency_ns in gaps where that is far too long to be a launch's
    # The other figures run from its first task to its last. These two count from the start of each
    # steady step to its end, and are None without steps.
    steps_ns: int | None = None
    idle_in_steps_ns: int | None = None


@dataclass(frozen=True)
class Blame:
    """How long something starved while the launching thread was in spans of this name."""

    name: str
    starved_ns: int


@dataclass(frozen=True)
class OperatorTime:
    """The device tasks that operators of this name launched themselves."""

    name: str
    tasks: int
    device_ns: int


@dataclass(frozen=True, repr=False)
class QueueReport(Result):
    queues: Sequence[QueueStats]
    devices: Sequence[DeviceStats]
    blame: Sequence[Blame]
    syncs: Sequence[Sync]
    operators: Sequence[OperatorTime]
    notes: Sequence[Note]
    gaps: Sequence[Gap] = ()
    _main_table = "queues"

    def _tables(self) -> dict[str, list[Record]]:
        scalars = [column.name for column in fields(QueueStats) if column.repr]
        return {
            "queues": [{key: getattr(queue, key) for key in scalars} for queue in self.queues],
            "devices": [asdict(device) for device in self.devices],
            "blame": [asdict(blame) for blame in self.blame],
            "syncs": [asdict(sync) for sync in self.syncs],
            "gaps": [asdict(gap) for gap in self.gaps],
            "operators": [asdict(operator) for operator in self.operators],
        }

    def _blocks(self) -> Sequence[Grid | Prose | str]:
        if not self.queues:
            return [unless_unrecognised(_NO_QUEUES, self.notes)]
        return [*self._verdicts(), self._depth_grid(), *self._causes(), *self._operator_grid()]

    def _verdicts(self) -> list[Prose]:
        devices = [device for device in self.devices if device.device != CPU_DEVICE]
        return [
            *(
                Prose([*_step_sentences(d), *_idle_sentences(d), *_overlap_sentences(d)])
                for d in devices
            ),
            *(Prose(list(_idle_sentences(q))) for q in self.queues if q.device == CPU_DEVICE),
        ]

    def _depth_grid(self) -> Grid:
        pools = any(queue.workers for queue in self.queues)
        streams = any(queue.other_stream_ns for queue in self.queues)
        headers = ["Queue", "Tasks", "Peak depth", "Mean depth", "Mean wait", "Max wait"]
        headers += ["Busy", "Idle"]
        if streams:
            headers.append("Idle, others ran")
        if pools:
            headers += ["Workers", "Utilisation"]
        rows = []
        for queue in self.queues:
            row = [queue.name, f"{queue.tasks:,}", f"{queue.max_depth:,}"]
            row.append(f"{queue.mean_depth:.2f}")
            times = [queue.mean_wait_ns, queue.max_wait_ns, queue.busy_ns, queue.idle_ns]
            row += map(format_time, times)
            if streams:
                row.append(format_time(queue.other_stream_ns))
            if pools:
                used = "-" if queue.utilisation is None else format_share(queue.utilisation, 1)
                row += [str(queue.workers or "-"), used]
            rows.append(row)
        return Grid("Queue depth", headers, rows)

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
        if self.gaps:
            longest = sorted(self.gaps, key=lambda gap: -gap.idle_ns)[:_RANKED_ROWS]
            rows = [
                [_host_activity(gap), gap.device, format_time(gap.idle_ns), f"{gap.queued:,}"]
                for gap in longest
            ]
            yield Grid("Longest gaps", ["The host was in", "Device", "Idle", "Tasks queued"], rows)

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
    """The same result, with the spans to blame as its main table."""

    _main_table = "blame"

    def _blocks(self) -> Sequence[Grid | Prose | str]:
        if not self.queues:
            return [unless_unrecognised(_NO_QUEUES, self.notes)]
        return [*self._verdicts(), *self._causes()]


def _host_activity(gap: Gap) -> str:
    if gap.host is None:
        return NO_SPAN
    return gap.host if gap.inside is None else f"{gap.host} in {gap.inside}"


def _step_sentences(device: DeviceStats) -> Iterator[str]:
    if (whole := device.steps_ns) and (idle := device.idle_in_steps_ns) is not None:
        yield (
            f"{device.name} was idle for {format_time(idle)} of the steady steps' "
            f"{format_time(whole)} ({format_share(idle, whole)})."
        )


def _idle_sentences(stats: DeviceStats | QueueStats) -> Iterator[str]:
    busy, idle = stats.busy_ns, stats.idle_ns
    if not busy + idle:
        yield f"{stats.name} ran nothing that took any time."
        return
    share = format_share(busy, busy + idle)
    opening = f"{stats.name} was busy for {format_time(busy)} of {format_time(busy + idle)}"
    if isinstance(stats, DeviceStats) and stats.steps_ns:
        opening = f"From its first task to its last, {opening}"
    yield f"{opening} ({share}) and " + (
        f"idle for {format_time(idle)}:" if idle else "never idle."
    )
    stalled = stats.stalled_ns if isinstance(stats, DeviceStats) else 0
    causes = {
        "starved: its next task had not been launched yet": stats.starved_ns,
        "latency: its next task was launched but had not started": stats.latency_ns - stalled,
        "stalled: work was queued, but none of it started for over 1ms": stalled,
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
