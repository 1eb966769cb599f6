"""The answers about queues, and how they read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields

from tickline._analysis.result import Record, Result
from tickline._model.columns import Int64s
from tickline._model.kinds import CPU_DEVICE
from tickline._model.notes import Note
from tickline._text.grid import Grid
from tickline._text.units import format_share, format_time

_BLAME_ROWS = 10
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
    workers: int | None
    utilisation: float | None
    times_ns: Int64s = field(repr=False, compare=False)
    depths: Int64s = field(repr=False, compare=False)


@dataclass(frozen=True)
class DeviceStats:
    """The union of a device's streams or, for the CPU, the sum over the host's queues."""

    device: int | str
    busy_ns: int
    starved_ns: int
    latency_ns: int
    unknown_ns: int


@dataclass(frozen=True)
class Blame:
    """How long something starved while the launching thread was in spans of this name."""

    name: str
    starved_ns: int


@dataclass(frozen=True, repr=False)
class QueueReport(Result):
    queues: Sequence[QueueStats]
    devices: Sequence[DeviceStats]
    blame: Sequence[Blame]
    notes: Sequence[Note]
    _main_table = "queues"

    def _tables(self) -> dict[str, list[Record]]:
        scalars = [column.name for column in fields(QueueStats) if column.repr]
        return {
            "queues": [{key: getattr(queue, key) for key in scalars} for queue in self.queues],
            "devices": [asdict(device) for device in self.devices],
            "blame": [asdict(blame) for blame in self.blame],
        }

    def _blocks(self) -> Sequence[Grid | str]:
        return [self._depth_grid(), *self._idle_blocks()] if self.queues else [_NO_QUEUES]

    def _depth_grid(self) -> Grid:
        headers = ["Queue", "Tasks", "Peak depth", "Mean depth", "Mean wait", "Max wait"]
        pools = any(queue.workers for queue in self.queues)
        rows = []
        for queue in self.queues:
            row = [queue.name, f"{queue.tasks:,}", f"{queue.max_depth:,}"]
            row += [f"{queue.mean_depth:.2f}"]
            row += map(format_time, (queue.mean_wait_ns, queue.max_wait_ns))
            if pools:
                used = "-" if queue.utilisation is None else format_share(queue.utilisation, 1)
                row += [str(queue.workers or "-"), used]
            rows.append(row)
        return Grid("Queue depth", headers + ["Workers", "Utilisation"] * pools, rows)

    def _idle_blocks(self) -> list[Grid]:
        units: list[tuple[str, DeviceStats | QueueStats]] = [
            *((f"device {d.device}", d) for d in self.devices if d.device != CPU_DEVICE),
            *((queue.name, queue) for queue in self.queues if queue.device == CPU_DEVICE),
        ]
        rows = [
            [name, *map(format_time, (u.busy_ns, u.starved_ns, u.latency_ns, u.unknown_ns))]
            for name, u in units
        ]
        grids = [Grid("Idle time", ["Queue", "Busy", "Starved", "Latency", "Unknown"], rows)]
        if self.blame:
            starved = sum(blame.starved_ns for blame in self.blame)
            rows = [
                [blame.name, format_time(blame.starved_ns), format_share(blame.starved_ns, starved)]
                for blame in self.blame[:_BLAME_ROWS]
            ]
            title = "While it starved, the launching thread was in"
            grids.append(Grid(title, ["Span", "Starved", "Share"], rows))
        return grids


class IdleReport(QueueReport):
    """The same answers, led by the spans to blame."""

    _main_table = "blame"

    def _blocks(self) -> Sequence[Grid | str]:
        return self._idle_blocks() if self.queues else [_NO_QUEUES]
