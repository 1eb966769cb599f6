"""A device's longest idle periods, each with what the host was doing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tickline._analysis.queues.consumers import Consumer
from tickline._analysis.tree import Tree
from tickline._model.kinds import LAUNCH_KINDS
from tickline._model.trace import Timeline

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


def longest_gaps(
    timeline: Timeline, tree: Tree, device: Consumer, names: Sequence[str]
) -> list[Gap]:
    gaps, tasks, spans = device.gaps, device.tasks, timeline.spans
    lengths = gaps.end - gaps.start
    chosen = np.argsort(-lengths, kind="stable")[:_GAPS_PER_DEVICE]
    fractions = (np.arange(_SAMPLES) + 0.5) / _SAMPLES
    times = gaps.start[chosen, None] + (lengths[chosen, None] * fractions).astype(np.int64)
    found = tree.innermost_at(np.repeat(gaps.launch_track[chosen], _SAMPLES), times.ravel())
    threads, launches = np.unique(tasks.launch_track[tasks.matched], return_counts=True)
    for thread in threads[np.argsort(-launches)][:_OTHER_THREADS]:
        other = tree.innermost_at(np.full(len(found), thread, np.int32), times.ravel())
        found = np.where(found >= 0, found, other)
    callers = tree.nearest(found, ~timeline.labels_of(*LAUNCH_KINDS))
    samples = np.column_stack([found, callers]).reshape(len(chosen), _SAMPLES, 2).tolist()

    def place(span: int, caller: int) -> tuple[str | None, str | None]:
        host = None if span < 0 else names[spans.label[span]]
        return host, None if caller in (-1, span) else names[spans.label[caller]]

    rows = []
    for at, sampled in zip(chosen.tolist(), samples, strict=True):
        start, middle = int(gaps.start[at]), gaps.start[at] + lengths[at] // 2
        ((host, inside), _), *_ = Counter(place(*pair) for pair in sampled).most_common()
        queued = int(((tasks.launch <= middle) & (tasks.start > middle)).sum())
        name, starved = str(device.queues[0].device_name), int(gaps.fed[at]) - start
        rows.append(Gap(name, start, int(lengths[at]), starved, queued, host, inside))
    return rows
