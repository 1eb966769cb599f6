"""One row of a summary, with the attributes of torch's FunctionEventAvg."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from tickline._model.enums import DeviceType
from tickline._text.cells import marked_partial
from tickline._text.units import format_time


@dataclass(slots=True, eq=False, repr=False)
class Costs:
    """What adds up over events, in nanoseconds and bytes."""

    count: int = 0
    total_ns: int = 0
    self_ns: int = 0
    device_ns: int = 0
    self_device_ns: int = 0
    thread_ns: int = 0
    self_thread_ns: int = 0
    cpu_memory_usage: int = 0
    self_cpu_memory_usage: int = 0
    device_memory_usage: int = 0
    self_device_memory_usage: int = 0
    flops: int = 0
    awaited_ns: int = 0  # for which a coroutine was suspended

    def _add(self, other: Costs) -> None:
        for name in COST_NAMES:
            setattr(self, name, getattr(self, name) + getattr(other, name))


COST_NAMES = tuple(field.name for field in fields(Costs))


class Parent(NamedTuple):
    """Stands in for the parent of a row's first event, of which only the name is kept."""

    name: str

    @property
    def key(self) -> str:
        return self.name


@dataclass(slots=True, eq=False, repr=False)
class Row(Costs):
    """The events of one name. Attributes without `_ns` give times in microseconds."""

    key: str = ""
    device_type: DeviceType = DeviceType.CPU
    is_user_annotation: bool = False
    is_python_function: bool = False
    is_async: bool = False
    input_shapes: Any = ""
    overload_name: str = ""
    stack: Any = ()
    scope: int = 0
    cpu_parent: Any = None  # of the first event: None where that was at the top level
    cpu_children: Any = ()
    is_partial: bool = False  # an overhead budget let only some of its calls be recorded

    node_id = -1
    is_legacy = False
    is_remote = False

    @property
    def side(self) -> str:
        return "host" if self.device_type is DeviceType.CPU else "device"

    @property
    def _shown_name(self) -> str:
        return marked_partial(self.key) if self.is_partial else self.key

    @property
    def elapsed_ns(self) -> int:
        """From start to finish. Only for a coroutine is that more than `total_ns`."""
        return self.total_ns + self.awaited_ns

    @property
    def use_device(self) -> str | None:
        return "cuda" if self.device_ns or self.device_memory_usage else None

    @property
    def cpu_time_total(self) -> float:
        return self.total_ns / 1000 if self.side == "host" else 0.0

    @property
    def self_cpu_time_total(self) -> float:
        return self.self_ns / 1000 if self.side == "host" else 0.0

    @property
    def device_time_total(self) -> float:
        return self.device_ns / 1000

    @property
    def self_device_time_total(self) -> float:
        return self.self_device_ns / 1000

    @property
    def cpu_time(self) -> float:
        return self.cpu_time_total / self.count if self.count else 0.0

    @property
    def device_time(self) -> float:
        return self.device_time_total / self.count if self.count else 0.0

    cuda_time = device_time

    def __getattr__(self, name: str) -> Any:
        """torch also offers each time as formatted text, as in `cpu_time_total_str`."""
        if name.endswith(("_time_str", "_time_total_str")):
            return format_time(1000 * getattr(self, name.removesuffix("_str")))
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} key={self.key!r} count={self.count} "
            f"self={format_time(self.self_ns)} total={format_time(self.total_ns)}"
            f"{' partial' if self.is_partial else ''}>"
        )
