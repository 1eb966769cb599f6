"""The tasks of executors and named queues, and the workers that run them."""

from __future__ import annotations

import numpy as np

from tickline._analysis.replay.graph import GraphBuilder, NoSpan
from tickline._analysis.tasks import Queue, find_queues
from tickline._model.columns import Int64s
from tickline._model.kinds import Kind
from tickline._model.launches import host_links
from tickline._model.metadata import integer_in, object_in


class Pools:
    """A task goes to the first free worker, where the workers do nothing else.

    Otherwise it stays on its thread, in its place among that thread's other work.
    """

    def __init__(self, builder: GraphBuilder) -> None:
        self._builder, self._chains = builder, builder.chains
        timeline = self._chains.timeline
        self._sizes = object_in(timeline.metadata.get("executor_workers"))
        self.is_worker = np.zeros(len(timeline.tracks), bool)  # of a pool, for each chain
        self.queue_of = np.full(len(timeline.spans), -1, np.int32)  # for each task's row
        self.enqueued = np.full(len(timeline.spans), -1)  # likewise, the node of its enqueue mark
        # For each queue: one node for each task, by their ends, when all up to that have ended.
        self.all_ended: list[Int64s] = []
        self.idle_nodes: list[Int64s] = []  # those of them at which the queue was left empty

    def add(self) -> None:
        chains, timeline = self._chains, self._chains.timeline
        if not timeline.labels_of(Kind.TASK).any():
            return
        links = host_links(timeline)
        self.enqueued[links.tasks[links.matched]] = chains.of_mark(links.launches[links.matched])
        for queue in find_queues(timeline):
            queue = queue._replace(tasks=queue.tasks.where(~chains.is_left_out[queue.tasks.row]))
            if queue.on_host and len(queue.tasks):
                self._add_queue(queue, self.enqueued[queue.tasks.row])

    def _add_queue(self, queue: Queue, ready: Int64s) -> None:
        builder, chains, tasks = self._builder, self._chains, queue.tasks
        start, end = chains.start_of(tasks.row), chains.end_of(tasks.row)
        if self._is_pool(queue):
            self.is_worker[tasks.track] = True
            # A task that was enqueued before the recording began has been ready all along.
            ready = np.where(
                (ready >= 0) & (chains.time[ready] <= tasks.start), ready, builder.origin
            )
            ended = np.searchsorted(np.sort(tasks.end), tasks.start, "left")
            workers = int((np.arange(1, len(tasks) + 1) - ended).max())
            workers = min(workers, len(np.unique(tasks.track)))
            allowed = min(integer_in(self._sizes.get(queue.name)) or 0, len(tasks))
            builder.add_pool(queue.name, max(workers, allowed), ready, start, end)
        else:
            may_block = ~chains.is_on_task[start]
            builder.link("task", ready, start, may_block=may_block, owner=NoSpan.HAND_OVER)

        nodes = builder.gather_in_turn(end)
        arrived = np.sort(np.minimum(tasks.launch, tasks.start))
        is_empty = np.searchsorted(arrived, builder.time[nodes]) <= np.arange(1, len(end) + 1)
        self.queue_of[tasks.row] = len(self.all_ended)
        self.all_ended.append(nodes)
        self.idle_nodes.append(nodes[is_empty])

    def _is_pool(self, queue: Queue) -> bool:
        chains, tasks, timeline = self._chains, queue.tasks, self._chains.timeline
        threads = np.unique(tasks.track)
        by_thread = np.argsort(tasks.row)
        start, end = (x(tasks.row[by_thread]) for x in (chains.start_of, chains.end_of))
        follows = np.diff(tasks.track[by_thread]) == 0
        if chains.is_on_task[start].any() or (follows & (start[1:] < end[:-1])).any():
            return False  # they are asyncio's tasks, or they nest
        if queue.name in self._sizes:
            return True
        if len(threads) < 2 or np.isin(tasks.launch_track, threads).any():
            return False
        starts = np.sort(chains.start_of(np.flatnonzero(np.isin(timeline.spans.track, threads))))
        next_start = starts[np.searchsorted(starts, end[:-1][follows])]
        return bool((next_start == start[1:][follows]).all())
