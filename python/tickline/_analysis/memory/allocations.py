"""The allocations and frees of each device, and which blocks were live at a given one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tickline._analysis.tasks import group_rows
from tickline._model.columns import Int64s
from tickline._model.kinds import Extra, Kind
from tickline._model.trace import Timeline, rows_labelled
from tickline._model.tracks import Process

# Fewer steps than this cannot tell a leak from one step's leftovers.
_FEWEST_STEPS = 3


class Allocations(NamedTuple):
    """One process's events on one device, in the order in which they happened."""

    process: Process
    device: int
    rows: Int64s  # of the marks
    time: Int64s
    size: Int64s  # negative for a free
    level: Int64s  # the bytes that were allocated after each event
    address: Int64s | None

    def live_after(self, index: int) -> Int64s:
        """The indexes of the allocations up to this event that had not been freed by then."""
        if self.address is None:
            return self.rows[:0]
        _, from_end = np.unique(self.address[: index + 1][::-1], return_index=True)
        last = np.sort(index - from_end)
        return last[np.flatnonzero(self.size[last] > 0)]

    def last_before(self, times: Int64s) -> Int64s:
        """The index of the last event at or before each time, or -1."""
        return np.searchsorted(self.time, times, side="right") - 1

    def growth_per_step(self, ends: Int64s) -> int | None:
        """From the levels at the ends of steps.

        It is the median slope between steps that are a third of the run apart, so that one step
        which fills a cache, or frees one, does not decide it.
        """
        if len(ends) < _FEWEST_STEPS:
            return None
        levels = np.append(self.level, self.level[0] - self.size[0])[self.last_before(ends)]
        apart = max(len(ends) // 3, 1)
        return round(float(np.median(levels[apart:] - levels[:-apart])) / apart)

    def kept_from(self, ends: Int64s) -> Int64s:
        """The blocks that the steps ending at these times allocated, and that outlived them all.

        The last step's are left out, since the step after it might have freed them.
        """
        live = self.live_after(int(self.last_before(ends[-1:])[0]))
        kept: Int64s = live[(self.time[live] > ends[0]) & (self.time[live] <= ends[-2])]
        return kept


def allocations_by_device(timeline: Timeline) -> Iterator[Allocations]:
    marks, extra = timeline.marks, timeline.marks.extra
    granted = timeline.labels_of(Kind.ALLOCATION)
    granted &= np.array([label.name != "[OutOfMemory]" for label in timeline.labels], bool)
    rows = rows_labelled(marks, granted)
    rows = rows[np.lexsort((extra(Extra.EVENT_INDEX).at(rows), marks.start[rows]))]
    sources = np.array([track.process.source for track in timeline.tracks], np.int64)
    for _, of_source in group_rows(sources[marks.track[rows]]):
        for device, chosen in group_rows(extra(Extra.DEVICE).at(rows[of_source])):
            own = rows[of_source[chosen]]
            size, level = extra(Extra.BYTES).at(own, 0), extra(Extra.TOTAL_ALLOCATED).at(own)
            has_addresses = np.isin(own, extra(Extra.ADDRESS).rows).all()
            yield Allocations(
                process=timeline.tracks[marks.track[own[0]]].process,
                device=device,
                rows=own,
                time=marks.start[own],
                size=size,
                level=level if (level >= 0).all() else np.cumsum(size),
                address=extra(Extra.ADDRESS).at(own) if has_addresses else None,
            )
