"""Follows each device's blocks through a run: its level, its peak, and what was live at that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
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
        self._level: int | None = None  # like the next three, less `_older`
        self._first_level = 0
        self._peak = -(2**62)
        self._at_ends = np.zeros(len(ends), np.int64)
        self.peak_at_ns = 0
        self.at_peak = self._at_last_end = Blocks()
        self._curve: list[tuple[Int64s, Int64s]] = []

    def add(self, part: Slice, rows: Int64s) -> None:
        """`rows` are its marks in this slice, in the order in which they happened."""
        marks = part.timeline.marks
        time, size = marks.start[rows], marks.extra(Extra.BYTES).at(rows, 0)
        total, known = marks.extra(Extra.TOTAL_ALLOCATED).at(rows), marks.extra(Extra.ADDRESS)
        has_addresses = bool(np.isin(rows, known.rows, kind="table").all())
        has_totals, change = bool((total >= 0).all()), size
        earlier = self._live
        if has_addresses:
            addresses = np.append(earlier.address, known.at(rows))
            sizes = np.append(earlier.size, size)
            following = _next_with_same(addresses)
            held = np.maximum(sizes, 0)
            released = np.zeros(len(sizes) + 1, np.int64)
            released[following] = held  # a block's address is reused only once it is free
            change = (held - released[:-1])[len(earlier.size) :]
        else:
            self.without_addresses += len(rows)

        if has_totals and not (self._counts_blocks and has_addresses):
            first_level = int(total[0] - size[0])
            level = total
            if has_addresses:
                level = np.maximum(total, int(earlier.size.sum()) + np.cumsum(change))
        else:
            first_level = 0
            older = np.where((size < 0) & (change == 0), size, 0)
            self._older -= int(older.sum())
            level = (self._level or 0) + np.cumsum(change + older)
        if self._level is None:
            self._at_ends[:] = self._first_level = max(first_level, 0)
        self._level = int(level[-1])

        highest, last = int(np.argmax(level)), np.searchsorted(time, self._ends, "right") - 1
        is_peak, has_end = level[highest] > self._peak, len(last) and last[-1] >= 0
        # The blocks that are live after these marks are kept, so their owners must be looked up.
        moments = {"end": len(rows) - 1} if part.run is not None else {}
        moments |= {"peak": highest} if is_peak else {}
        moments |= {"last step": int(last[-1])} if has_end else {}
        live = dict.fromkeys(moments, Blocks())
        if has_addresses and moments:
            known_before = len(earlier.size)
            counts = (known_before + index + 1 for index in moments.values())
            alive = [np.flatnonzero((following[:x] >= x) & (sizes[:x] > 0)) for x in counts]
            wanted = np.union1d(np.arange(known_before), np.concatenate(alive))
            new = wanted[known_before:] - known_before
            added = (
                addresses[wanted[known_before:]],
                size[new],
                time[new],
                *_owners(part, rows[new]),
            )
            blocks = Blocks(*map(np.append, earlier, added))
            live = dict(
                zip(moments, (blocks.take(wanted.searchsorted(x)) for x in alive), strict=True)
            )

        if is_peak:
            self._peak, self.peak_at_ns = int(level[highest]), int(time[highest])
            self.at_peak = live["peak"]
        self._at_ends = np.where(last >= 0, level[last], self._at_ends)
        self._at_last_end = live.get("last step", self._at_last_end)
        if part.run is not None:
            self._live = live["end"]
            kept = turning_points(time, level, _POINTS_PER_SLICE)
            time, level = time[kept], level[kept]
        self._curve.append((time, level))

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


def _next_with_same(addresses: Int64s) -> Int64s:
    """For each event, the next one at its address, or else their number."""
    order = np.argsort(addresses, kind="stable")
    following = np.full(len(order), len(order))
    is_same = addresses[order[1:]] == addresses[order[:-1]]
    following[order[:-1][is_same]] = order[1:][is_same]
    return following


def _owners(part: Slice, rows: Int64s) -> list[Int64s]:
    """The innermost operator is nearly always aten::empty, so the outermost is taken."""
    marks = part.timeline.marks
    label: Int64s = np.append(part.spans.label, np.int64(-1))
    span = part.tree.innermost_at(marks.track[rows], marks.start[rows])
    around = part.outermost_operator, part.tree.inside(part.is_users)
    return [label[np.append(owner, np.int32(-1))[span]] for owner in around]
