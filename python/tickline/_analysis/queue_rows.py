"""The rows of the answers about queues."""

from dataclasses import dataclass, field

from tickline._model.columns import Int64s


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
    overlap_ns: int  # when both ran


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
