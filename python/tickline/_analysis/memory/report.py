"""`tickline memory` and `tickline.memory`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

from tickline._analysis.base import Analysis
from tickline._analysis.combining import Combining, sums_by_name
from tickline._analysis.memory.allocations import NO_CODE, device_name
from tickline._analysis.result import Result, Tables
from tickline._analysis.run import Run
from tickline._model.notes import Note, make_note, merge_notes
from tickline._text.grid import Grid
from tickline._text.units import format_bytes, format_share

_SHOWN_ROWS = 10
_SHOWN_IN_DETAIL = 2  # devices
_NO_ALLOCATIONS = (
    "No allocations: the trace has none of PyTorch's. Record them with `tickline run --memory` or "
    "profile(profile_memory=True)."
)


@dataclass(frozen=True)
class DeviceMemory:
    name: str
    device: int
    pid: int | str
    peak_bytes: int
    peak_at_ns: int
    baseline_bytes: int  # the part of the peak that was allocated before the trace began
    growth_per_step_bytes: int | None  # None without enough steady steps


@dataclass(frozen=True)
class Live:
    """The blocks of one operator, or of one function or span, that were live at a device's peak."""

    device: int
    pid: int | str
    name: str
    blocks: int
    bytes: int


@dataclass(frozen=True)
class Growing:
    """Blocks that steady steps allocated and never freed. `name` is the user's code."""

    device: int
    pid: int | str
    name: str
    operator: str
    blocks: int
    bytes: int


@dataclass(frozen=True, repr=False)
class MemoryReport(Result):
    devices: Sequence[DeviceMemory]
    live: Sequence[Live]
    live_by_code: Sequence[Live]
    growing: Sequence[Growing]
    notes: Sequence[Note]
    _main_table = "devices"

    def _tables(self) -> Tables:
        keys = "devices", "live", "live_by_code", "growing"
        return {key: [asdict(row) for row in getattr(self, key)] for key in keys}

    def _blocks(self) -> Sequence[Grid | str]:
        if not self.devices:
            return [_NO_ALLOCATIONS]
        rows = [
            [
                device.name,
                format_bytes(device.peak_bytes),
                format_bytes(device.baseline_bytes),
                "-" if (growth := device.growth_per_step_bytes) is None else format_bytes(growth),
            ]
            for device in self.devices
        ]
        peaks = Grid("Memory", ["Device", "Peak", "Before the trace", "Growth per step"], rows)
        details = (grid for x in self.devices[:_SHOWN_IN_DETAIL] for grid in self._details(x))
        return [peaks, *details]

    def _details(self, device: DeviceMemory) -> Iterator[Grid]:
        place, peak = (device.device, device.pid), device.peak_bytes
        for owner, table in (("Operator", self.live), ("Code", self.live_by_code)):
            own = [row for row in table if (row.device, row.pid) == place]
            if any(row.name != NO_CODE for row in own):
                rows = [
                    [x.name, f"{x.blocks:,}", format_bytes(x.bytes), format_share(x.bytes, peak)]
                    for x in own
                ]
                title = f"Live at the peak of {device.name}, by {owner.lower()}"
                yield Grid(title, [owner, "Blocks", "Bytes", "Of peak"], rows).top(_SHOWN_ROWS)
        rows = [
            [row.name, row.operator, f"{row.blocks:,}", format_bytes(row.bytes)]
            for row in self.growing
            if (row.device, row.pid) == place
        ]
        if rows:
            title = f"Allocated on {device.name} in steady steps, and never freed"
            yield Grid(title, ["Code", "Operator", "Blocks", "Bytes"], rows).top(_SHOWN_ROWS)


class Memory(Analysis):
    def answer(self, run: Run) -> Result:
        return memory(run)

    def combining(self) -> Combining:
        return _MemoryByRank()


class _MemoryByRank(Combining):
    item_header = "Live at the peak"
    measure = "bytes"

    def figures(self, tables: Tables) -> dict[str, int]:
        keys = "peak_bytes", "growth_per_step_bytes"
        return {key: max((row[key] or 0 for row in tables["devices"]), default=0) for key in keys}

    def items(self, tables: Tables) -> Mapping[str, int]:
        return sums_by_name((row["name"], row["bytes"]) for row in tables["live"])


def memory(run: Run) -> MemoryReport:
    found = run.ledgers
    unplaced = sum(events.without_addresses for events in found)
    notes = merge_notes([*run.notes, make_note("allocations_without_addresses", unplaced)])
    several = len({events.process.source for events in found}) > 1
    live: dict[str, list[Live]] = {"operator": [], "code": []}
    devices, growing = [], []
    for events in found:
        place, growth = (events.device, events.process.pid), events.growth_per_step
        for owner, rows in live.items():
            shares = events.shares(events.at_peak, owner)
            rows += (Live(*place, x.names[0], x.blocks, x.bytes) for x in shares)
        if growth and growth > 0:
            kept = events.shares(events.kept, "code", "operator")
            growing += [Growing(*place, x.names[0], x.names[1], x.blocks, x.bytes) for x in kept]
        peak = events.peak, events.peak_at_ns, events.baseline
        devices.append(DeviceMemory(device_name(events, several), *place, *peak, growth))
    return MemoryReport(devices, live["operator"], live["code"], growing, notes)
