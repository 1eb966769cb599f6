"""Consumers of tasks: each device, with all its streams together, and each queue on the host."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tickline._analysis.queues.gaps import Gaps, gaps_of
from tickline._analysis.tasks import Queue, Tasks


class Consumer(NamedTuple):
    queues: Sequence[Queue]
    tasks: Tasks
    gaps: Gaps

    @property
    def on_host(self) -> bool:
        return self.queues[0].on_host


def find_consumers(queues: Sequence[Queue]) -> list[Consumer]:
    groups: dict[object, list[Queue]] = defaultdict(list)
    for index, queue in enumerate(queues):
        groups[index if queue.on_host else (queue.process.source, queue.device)].append(queue)
    return list(map(_consumer, groups.values()))


def _consumer(queues: Sequence[Queue]) -> Consumer:
    tasks = Tasks.union([queue.tasks for queue in queues]) if len(queues) > 1 else queues[0].tasks
    return Consumer(queues, tasks, gaps_of(tasks))
