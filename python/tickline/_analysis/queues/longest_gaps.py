"""A device's longest idle periods, each with what the host was doing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tickline._analysis.queues.consumers import Consumer
from tickline._analysis.slices import Slice
from tickline._model.columns import Int32s
from tickline._model.kinds import LAUNCH_KINDS

_GAPS_PER_DEVICE = 10
_SAMPLES = 31  # instants of each gap at which the launching thread is looked at
_OTHER_THREADS = 4


@dataclass(frozen=True)
class Gap:
    """`host` is where the thread that launched the next task spent most of the gap.

    Where that thread was in no span, it is where one of the device's other launching threads was.
    If `host` is a call to the device's runtime, `inside` is the span that made the call.
    """

    device: str
    start_ns: int
    idle_ns: int
    starved_ns: int
    queued: int  # the tasks that had been launched and were waiting, half way through it
    host: str | None
    inside: str | None


class LongestGaps:
    def __init__(self, device: Consumer) -> None:
        self._device, gaps, tasks = device, device.gaps, device.tasks
        lengths = gaps.end - gaps.start
        self._chosen = chosen = np.argsort(-lengths, kind="stable")[:_GAPS_PER_DEVICE]
        fractions = (np.arange(_SAMPLES) + 0.5) / _SAMPLES
        times = gaps.start[chosen, None] + (lengths[chosen, None] * fractions).astype(np.int64)
        self._times = times.ravel()
        threads, launches = np.unique(tasks.launch_track[tasks.matched], return_counts=True)
        self._threads = threads[np.argsort(-launches)][:_OTHER_THREADS]
        self._places = [Counter[tuple[str | None, str | None]]() for _ in chosen]

    def add(self, part: Slice, label: Int32s, names: Sequence[str]) -> None:
        """`label` has each span's index in `names`."""
        own = np.flatnonzero(part.holds(self._times))
        gap, times = own // _SAMPLES, self._times[own]
        found = part.tree.innermost_at(self._device.gaps.launch_track[self._chosen[gap]], times)
        for thread in self._threads if len(own) else ():
            other = part.tree.innermost_at(np.full(len(found), thread, np.int32), times)
            found = np.where(found >= 0, found, other)
        callers = part.tree.nearest(found, ~part.timeline.labels_of(*LAUNCH_KINDS))
        for at, span, caller in zip(gap.tolist(), found.tolist(), callers.tolist(), strict=True):
            host = None if span < 0 else names[label[span]]
            self._places[at][host, None if caller in (-1, span) else names[label[caller]]] += 1

    def rows(self) -> Iterator[Gap]:
        gaps, tasks = self._device.gaps, self._device.tasks
        for at, places in zip(self._chosen.tolist(), self._places, strict=True):
            start, length = int(gaps.start[at]), int(gaps.end[at] - gaps.start[at])
            middle = start + length // 2
            queued = int(((tasks.launch <= middle) & (tasks.start > middle)).sum())
            name, starved = str(self._device.queues[0].device_name), int(gaps.fed[at]) - start
            yield Gap(name, start, length, starved, queued, *places.most_common(1)[0][0])
