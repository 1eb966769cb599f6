"""Adds up the work of each row's calls, and compares their time with the least that is possible."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tickline import _kernels
from tickline._analysis.combinations import combinations
from tickline._analysis.hardware.calls import (
    FP32_KERNEL,
    TF32_KERNEL,
    find_calls,
    used_a_device,
)
from tickline._analysis.hardware.peaks import Override, Peak, known_peak, properties_of
from tickline._analysis.hardware.work import Work
from tickline._analysis.names import operator_labels
from tickline._analysis.result import Record
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.tree import Tree
from tickline._model.columns import Int32s
from tickline._model.kinds import DEVICE_KINDS
from tickline._model.notes import Note, make_note
from tickline._model.trace import Timeline


@dataclass
class RowWork:
    """The sums over one row's calls. Rates are of the calls whose whole time is known."""

    calls: int = 0
    unknown: int = 0
    flops: int = 0
    bytes: int = 0
    timed_ns: int = 0
    timed_flops: int = 0
    timed_bytes: int = 0
    # The least time for the calls that each limit bounds, and whether every timed call has one.
    compute_ns: float = 0
    memory_ns: float = 0
    has_roofline: bool = True

    @property
    def is_known(self) -> bool:
        """A sum that lacks some of the calls would be wrong for the row."""
        return self.calls > 0 and not self.unknown

    def record(self) -> Record:
        is_timed = self.is_known and self.timed_ns > 0
        is_rated = is_timed and self.has_roofline
        least_ns = self.compute_ns + self.memory_ns
        bound = "compute" if self.compute_ns > self.memory_ns else "memory"
        return {
            "flops": self.flops if self.is_known else None,
            "bytes": self.bytes if self.is_known else None,
            "counted_calls": self.calls if self.is_known else 0,
            "timed_ns": self.timed_ns if is_timed else None,
            "flops_per_s": 1e9 * self.timed_flops / self.timed_ns if is_timed else None,
            "gb_per_s": self.timed_bytes / self.timed_ns if is_timed else None,
            "roofline_share": least_ns / self.timed_ns if is_rated else None,
            "bound": bound if is_rated else None,
        }


class Measured(NamedTuple):
    rows: dict[int, RowWork]  # by group
    coverage: Record
    notes: list[Note]


class WorkByRow:
    def __init__(self, run: Run, override: Override) -> None:
        self._head, self._override, self._on_device = run.head, override, used_a_device(run)
        self._rows: dict[int, RowWork] = defaultdict(RowWork)
        self._unrated: Counter[str] = Counter()  # by cause
        self._peaks: set[str] = set()
        self._known = self._unknown = self._untimed = 0
        spans = run.spans
        tasks = run.head.rows_of(spans, *DEVICE_KINDS)
        self._whole_ns = int(spans.duration[tasks].sum())

    def add(self, part: Slice, tree: Tree, group: Int32s) -> None:
        """`group` has each span's row."""
        calls = find_calls(part, tree, self._on_device)
        if not self._on_device:
            is_outermost = tree.outermost(operator_labels(self._head)) == np.arange(len(group))
            self._whole_ns += int(part.spans.duration[is_outermost & part.is_own].sum())
        tracks = set(calls.track.tolist())
        devices = {track: device_of(self._head, track, self._override) for track in tracks}
        columns = group[calls.row], calls.work, calls.track, calls.kernel_type, calls.time > 0
        number, cases = combinations(*columns)
        counts = np.bincount(number, minlength=len(cases)).tolist()
        times = _kernels.sum_by(number, calls.time, len(cases)).tolist()
        for (at, index, track, kernel_type, _), count, time in zip(
            cases, counts, times, strict=True
        ):
            row, work = self._rows[at], calls.works[index]
            row.calls += count
            if work is None:
                row.unknown += count
                self._unknown += count
                continue
            self._known += count
            row.flops += count * work.flops
            row.bytes += count * work.bytes
            if time:
                self._add_timed(row, work, count, time, devices[track], kernel_type)
            elif work.bytes:
                self._untimed += count

    def _add_timed(
        self,
        row: RowWork,
        work: Work,
        count: int,
        time: int,
        device: tuple[str, Peak | None],
        kernel_type: int,
    ) -> None:
        row.timed_ns += time
        row.timed_flops += count * work.flops
        row.timed_bytes += count * work.bytes
        name, peak = device
        limits = limits_of(work, peak, kernel_type) if peak else f"{name} has no known peak rates"
        if isinstance(limits, str):
            row.has_roofline = False
            # Nobody expects a roofline for a CPU unless they have given its rates.
            self._unrated[limits] += count if peak or self._on_device else 0
            return
        self._peaks.add(peak.name if peak else "")
        if limits[0] > limits[1]:
            row.compute_ns += count * limits[0]
        else:
            row.memory_ns += count * limits[1]

    def result(self) -> Measured:
        rows = self._rows.values()
        coverage = {
            "side": "device" if self._on_device else "host",
            "covered_ns": sum(row.timed_ns for row in rows if row.is_known),
            "total_ns": self._whole_ns,
            "peak": ", ".join(sorted(self._peaks)) or None,
        }
        may_be_launches = not self._on_device and bool(self._head.metadata.get("deviceProperties"))
        notes = [
            make_note("work_unknown", self._unknown),
            make_note("work_untimed", self._untimed),
            make_note("timed_on_host", int(may_be_launches and self._known > 0)),
            make_note("above_roofline", sum((x.record()["roofline_share"] or 0) > 1 for x in rows)),
            *(
                make_note("no_roofline", n, cause=cause)
                for cause, n in sorted(self._unrated.items())
            ),
        ]
        return Measured(self._rows, coverage, notes)


def device_of(timeline: Timeline, track: int, override: Override) -> tuple[str, Peak | None]:
    if track < 0:
        return "the host", override.applied_to(None)
    properties = properties_of(timeline.metadata, timeline.tracks[track].device)
    name = str(properties.get("name") or "a device that the trace does not name")
    return name, override.applied_to(known_peak(properties))


def limits_of(work: Work, peak: Peak, kernel_type: int) -> tuple[float, float] | str:
    """The nanoseconds that compute and memory each need at their peaks, or why that is unknown."""
    if peak.gb_per_s is None:
        return "the memory's peak rate is unknown"
    memory_ns = work.bytes / peak.gb_per_s
    if work.precision is None:
        return 0, memory_ns
    precisions = [work.precision]
    if work.precision == "fp32" and kernel_type == TF32_KERNEL:
        precisions = ["tf32"]
    elif work.precision == "fp32" and kernel_type != FP32_KERNEL and "tf32" in peak.tflops:
        precisions.append("tf32")
    if precisions[0] not in peak.tflops:
        return f"the peak rate for {precisions[0]} is unknown"
    times = {work.flops / (1000 * peak.tflops[precision]) for precision in precisions}
    # If memory is the limit at either rate, it does not matter which one applies.
    if len(times) > 1 and max(times) > memory_ns:
        return "their kernels' names do not say whether they computed in fp32 or tf32"
    return max(times), memory_ns
