"""Follows each device's blocks through a run: its level, its peak, and what was live at that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tickline._analysis.combinations import combinations
from tickline._analysis.curves import turning_points
from tickline._analysis.names import failed_allocation_labels
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.tasks import group_rows
from tickline._model.columns import NO_ROWS, Int64s
from tickline._model.kinds import CPU_DEVICE, Extra, Kind
from tickline._model.metadata import is_own_recording
from tickline._model.trace import rows_labelled
from tickline._model.tracks import Process

NO_OPERATOR = "(no operator)"
NO_CODE = "(no function or span of yours)"

# Fewer steps than this cannot tell a leak from one step's leftovers.
_FEWEST_STEPS = 3
_POINTS_PER_SLICE = 10_000  # of the curve


class Blocks(NamedTuple):
    """`operator` and `code` are the labels of what asked for each block, or -1."""

    address: Int64s = NO_ROWS
    size: Int64s = NO_ROWS
    time: Int64s = NO_ROWS
    operator: Int64s = NO_ROWS
    code: Int64s = NO_ROWS

    def take(self, rows: Int64s) -> Blocks:
        return Blocks(*(column[rows] for column in self))


class Share(NamedTuple):
    names: tuple[str, ...]
    blocks: int
    bytes: int


class Ledger:
    """One process's allocations on one device.

    On a device, torch's running total is the allocator's own. On the CPU it leaves out shared
    memory, and still has the blocks that were freed while nothing was recording. So in our own
    recordings the level there is that of the blocks that are known to have been live.
    """

    def __init__(self, run: Run, process: Process, device: int, ends: Int64s) -> None:
        """`ends` are those of the steady steps."""
        self.process, self.device, self._ends, self._names = process, device, ends, run.names
        self._counts_blocks = (
            device == CPU_DEVICE and is_own_recording(run.head.metadata) and not run.lacks.spans
        )
        self.without_addresses = 0
        self._live = Blocks()
        self._older = 0  # the bytes that were freed, and so were live, but were allocated earlier
        # The next four leave out `_older`, which is known only at the end.
        self._level: int | None = None
        self._first_level = 0
        self._peak = -(2**62)
        self._at_ends = np.zeros(len(ends), np.int64)
        self.peak_at_ns = 0
        self.at_peak = self._at_last_end = Blocks()
        self._curve: list[tuple[Int64s, Int64s]] = []

    def add(self, part: Slice, rows: Int64s) -> None:
        """`rows` are its marks in this slice, in the order in which they happened."""
        events = _Events(part, rows, self._live)
        time, level = events.time, self._levels(events)
        self.without_addresses += 0 if events.has_addresses else len(rows)

        # These are the events after which the live blocks are kept, or -1 for none.
        highest, at_ends = int(np.argmax(level)), np.searchsorted(time, self._ends, "right") - 1
        peak = highest if level[highest] > self._peak else -1
        last_end = int(at_ends.max(initial=-1))
        last = -1 if part.run is None else len(rows) - 1
        live = events.live_after({peak, last_end, last} - {-1})

        self._at_ends = np.where(at_ends >= 0, level[at_ends], self._at_ends)
        self._at_last_end = live.get(last_end, self._at_last_end)
        if peak >= 0:
            self._peak, self.peak_at_ns = int(level[peak]), int(time[peak])
            self.at_peak = live[peak]
        if last >= 0:
            self._live = live[last]
            kept = turning_points(time, level, _POINTS_PER_SLICE)
            time, level = time[kept], level[kept]
        self._curve.append((time, level))

    def _levels(self, events: _Events) -> Int64s:
        """The level after each event, less `_older`."""
        size, total, change = events.size, events.total, events.change
        if (total >= 0).all() and not (self._counts_blocks and events.has_addresses):
            first_level, level = int(total[0] - size[0]), total
            if events.has_addresses:
                level = np.maximum(total, int(self._live.size.sum()) + np.cumsum(change))
        else:
            older = np.where((size < 0) & (change == 0), size, 0)
            self._older -= int(older.sum())
            first_level, level = 0, (self._level or 0) + np.cumsum(change + older)
        if self._level is None:
            self._at_ends[:] = self._first_level = max(first_level, 0)
        self._level = int(level[-1])
        return level

    @property
    def peak(self) -> int:
        return self._peak + self._older

    @property
    def first_level(self) -> int:
        return self._first_level + self._older

    @property
    def baseline(self) -> int:
        """The part of the peak that was allocated before the trace began."""
        return (
            self.first_level if self.without_addresses else self.peak - int(self.at_peak.size.sum())
        )

    @property
    def curve(self) -> tuple[Int64s, Int64s]:
        times, levels = map(np.concatenate, zip(*self._curve, strict=True))
        return times, levels + self._older

    @property
    def growth_per_step(self) -> int | None:
        """The median slope between the ends of steps that are a third of the run apart.

        So one step that fills a cache, or frees one, does not decide it.
        """
        if len(levels := self._at_ends) < _FEWEST_STEPS:
            return None
        apart = max(len(levels) // 3, 1)
        return round(float(np.median(levels[apart:] - levels[:-apart])) / apart)

    @property
    def kept(self) -> Blocks:
        """The blocks that the steady steps allocated, and that outlived them all.

        The last step's are left out, since the step after it might have freed them.
        """
        time, ends = self._at_last_end.time, self._ends
        return self._at_last_end.take(np.flatnonzero((time > ends[0]) & (time <= ends[-2])))

    def shares(self, blocks: Blocks, *owners: str) -> Sequence[Share]:
        """The blocks, grouped by "operator", "code" or both, with the largest group first."""
        group, cases = combinations(*(getattr(blocks, owner) for owner in owners))
        missing = {"operator": NO_OPERATOR, "code": NO_CODE}
        counts: Counter[tuple[str, ...]] = Counter()
        sizes: Counter[tuple[str, ...]] = Counter()
        for at, own in group_rows(group):
            pairs = zip(owners, cases[at], strict=True)
            names = tuple(self._names[x] if x >= 0 else missing[owner] for owner, x in pairs)
            counts[names] += len(own)
            sizes[names] += int(blocks.size[own].sum())
        return [Share(names, counts[names], size) for names, size in sizes.most_common()]


def read_ledgers(run: Run, ends: Mapping[int, Int64s]) -> list[Ledger]:
    """The highest peak comes first. `ends` are those of each process's steady steps."""
    head, found = run.head, dict[tuple[int, int], Ledger]()
    granted = head.labels_of(Kind.ALLOCATION) & ~failed_allocation_labels(head)
    sources = head.track_sources()
    for part in run.windows() if granted.any() else ():
        marks = part.timeline.marks
        rows = rows_labelled(marks, granted)
        rows = rows[np.lexsort((marks.extra(Extra.EVENT_INDEX).at(rows), marks.start[rows]))]
        for source, of_source in group_rows(sources[marks.track[rows]]):
            for device, chosen in group_rows(marks.extra(Extra.DEVICE).at(rows[of_source])):
                own = rows[of_source[chosen]]
                if (source, device) not in found:
                    process = head.tracks[marks.track[own[0]]].process
                    found[source, device] = Ledger(run, process, device, ends.get(source, NO_ROWS))
                found[source, device].add(part, own)
        del part, marks  # before the next one is read
    return sorted((found[key] for key in sorted(found)), key=lambda ledger: -ledger.peak)


class _Events:
    """A slice's allocations and frees on one device, each matched with the next at its address."""

    def __init__(self, part: Slice, rows: Int64s, earlier: Blocks) -> None:
        """`earlier` are the blocks that were live when the slice began."""
        self._part, self._rows, self._earlier = part, rows, earlier
        marks = part.timeline.marks
        self.time, self.size = marks.start[rows], marks.extra(Extra.BYTES).at(rows, 0)
        self.total = marks.extra(Extra.TOTAL_ALLOCATED).at(rows)
        self.change = self.size  # in the bytes that are known to be live
        known = marks.extra(Extra.ADDRESS)
        self.has_addresses = bool(np.isin(rows, known.rows, kind="table").all())
        if self.has_addresses:
            # These three have the earlier blocks first, and then the events.
            self._addresses = np.append(earlier.address, known.at(rows))
            self._held = np.append(earlier.size, np.maximum(self.size, 0))
            self._following = _next_with_same(self._addresses)
            released = np.zeros(len(self._held) + 1, np.int64)
            released[self._following] = self._held  # an address is reused only once it is free
            self.change = (self._held - released[:-1])[len(earlier.size) :]

    def live_after(self, indexes: Collection[int]) -> dict[int, Blocks]:
        """The blocks that are live after each of these events. Their owners are looked up once."""
        if not self.has_addresses or not indexes:
            return dict.fromkeys(indexes, Blocks())
        first = len(self._earlier.size)
        alive = {index: self._live_among(first + index + 1) for index in indexes}
        wanted = np.union1d(np.arange(first), np.concatenate(list(alive.values())))
        new = wanted[first:] - first
        owners = _owners(self._part, self._rows[new])
        added = self._addresses[wanted[first:]], self.size[new], self.time[new], *owners
        blocks = Blocks(*map(np.append, self._earlier, added))
        return {index: blocks.take(wanted.searchsorted(own)) for index, own in alive.items()}

    def _live_among(self, count: int) -> Int64s:
        return np.flatnonzero((self._following[:count] >= count) & (self._held[:count] > 0))


def _next_with_same(addresses: Int64s) -> Int64s:
    """For each event, the next one at its address, or else their number."""
    order = np.argsort(addresses, kind="stable")
    following = np.full(len(order), len(order))
    is_same = addresses[order[1:]] == addresses[order[:-1]]
    following[order[:-1][is_same]] = order[1:][is_same]
    return following


def _owners(part: Slice, rows: Int64s) -> list[Int64s]:
    """The innermost operator is nearly always aten::empty, so an outer one is taken."""
    marks = part.timeline.marks
    label: Int64s = np.append(part.spans.label, np.int64(-1))
    span = part.tree.innermost_at(marks.track[rows], marks.start[rows])
    around = part.charged_operator, part.tree.inside(part.is_users)
    return [label[np.append(owner, np.int32(-1))[span]] for owner in around]


def device_name(events: Ledger, with_process: bool = False) -> str:
    name = "the CPU" if events.device == CPU_DEVICE else f"device {events.device}"
    if not with_process:
        return name
    process = events.process
    return f"{name} of " + (
        f"process {process.pid}" if process.rank is None else f"rank {process.rank}"
    )
