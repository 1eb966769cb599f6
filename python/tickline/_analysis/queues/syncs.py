"""The calls that made a thread wait until a device had run dry."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tickline._analysis.names import labels_matching, replay_labels
from tickline._analysis.queues.gaps import Gaps
from tickline._analysis.slices import Slice
from tickline._analysis.tasks import group_rows
from tickline._model.columns import Events, Int32s, Int64s
from tickline._model.kinds import LAUNCH_KINDS
from tickline._model.launches import device_links
from tickline._model.trace import Timeline, rows_labelled

# Freeing memory synchronises, and so does a copy that is not async or that uses pageable memory.
_MAY_WAIT = re.compile(r"[Ss]ynchronize|^(cuda|hip|cuMem)Free(?!Async)|^ur(QueueFinish|EventWait)")
_COPY_CALLS = re.compile(r"[Mm]emcpy")
_SLOWEST_LAUNCH_NS = 1_000_000
_FOLLOWS_NS = 20_000  # torch makes the two calls of a blocking copy within a few microseconds


@dataclass(frozen=True)
class Sync:
    """Calls of this name, made from spans named `inside`, after which a device starved."""

    name: str
    inside: str | None
    drains: int
    waited_ns: int
    starved_ns: int


class Syncs:
    def __init__(self, devices: Sequence[Gaps]) -> None:
        self._devices = devices
        self._totals: dict[tuple[str, str | None], list[int]] = defaultdict(lambda: [0, 0, 0])

    def add(self, part: Slice, label: Int32s, names: Sequence[str]) -> None:
        """`label` has each span's index in `names`."""
        spans, calls = part.spans, blocking_calls(part.timeline)
        callers = part.tree.nearest(calls, ~part.timeline.labels_of(*LAUNCH_KINDS))
        for gaps in self._devices:
            draining, gap = drains(spans, calls, gaps)
            is_own = part.holds(spans.start[calls[draining]])
            starved = (gaps.fed - gaps.start)[gap[is_own]]
            rows, caller = calls[draining[is_own]], callers[draining[is_own]]
            caller_label = np.where(caller >= 0, label[caller], -1)
            for _, group in group_rows(label[rows].astype(np.int64) << 32 | caller_label + 1):
                own, above = label[rows[group[0]]], caller_label[group[0]]
                total = self._totals[names[own], None if above < 0 else names[above]]
                total[0] += len(group)
                total[1] += int(spans.duration[rows[group]].sum())
                total[2] += int(starved[group].sum())

    def ranked(self) -> list[Sync]:
        """By the starved time that followed."""
        syncs = [Sync(*key, *total) for key, total in self._totals.items()]
        return sorted(syncs, key=lambda sync: (-sync.starved_ns, sync.name, sync.inside or ""))


def blocking_calls(timeline: Timeline) -> Int64s:
    """The calls in which a thread waited for a device.

    These are the calls that synchronise by name, the copy calls that returned only after their copy
    had ended, and the launches that took far too long, as they do when the device's queue is full.
    """
    spans = timeline.spans
    links = device_links(timeline)
    tasks, calls = links.tasks[links.matched], links.launches[links.matched]
    is_copy = labels_matching(timeline, _COPY_CALLS, *LAUNCH_KINDS)[spans.label[calls]]
    waited = is_copy & (spans.end(tasks) <= spans.end(calls))
    # A graph's launch is slow because it starts many tasks, and not because it waits.
    is_graph = replay_labels(timeline)[spans.label[calls]]
    waited |= (spans.duration[calls] > _SLOWEST_LAUNCH_NS) & ~is_graph
    named = rows_labelled(spans, labels_matching(timeline, _MAY_WAIT, *LAUNCH_KINDS))
    return np.union1d(named, calls[waited])


def waits_of(timeline: Timeline, chosen: Int64s) -> Int64s:
    """The blocking calls that are among these calls, or that directly follow one.

    A blocking copy may wait in its own call, and then again in one that synchronises its stream.
    """
    spans, calls, chosen = timeline.spans, blocking_calls(timeline), np.sort(chosen)
    before = np.append(chosen, -1)[chosen.searchsorted(calls, "right") - 1]
    follows = (before >= 0) & (spans.track[before] == spans.track[calls])
    return np.compress(follows & (spans.start[calls] - spans.end(before) < _FOLLOWS_NS), calls)


def drains(spans: Events, calls: Int64s, gaps: Gaps) -> tuple[Int64s, Int64s]:
    """Find the calls that drained the device, and the gap that followed each.

    The device ran out of work during such a call, and the same thread launched the next task.
    """
    if not len(gaps.start):
        return calls[:0], calls[:0]
    returned = spans.end(calls)
    gap = np.maximum(np.searchsorted(gaps.start, returned, side="right") - 1, 0)
    opened, fed = gaps.start[gap], gaps.fed[gap]
    drained = (spans.start[calls] <= opened) & (opened <= returned) & (returned <= fed)
    drained &= (gaps.launch_track[gap] == spans.track[calls]) & (fed > opened)
    # Of a runtime call and the driver call inside it, the outer comes first.
    first = np.flatnonzero(drained)[np.unique(gap[drained], return_index=True)[1]]
    return first, gap[first]
