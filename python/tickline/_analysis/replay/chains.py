"""The moments of each thread and stream, in order. They are the nodes of the dependency graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tickline import _kernels
from tickline._analysis.collectives import host_collectives
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.waits import marks_named
from tickline._model import waits
from tickline._model.columns import Int64s, Mask
from tickline._model.kinds import DEVICE_KINDS, Extra, Kind
from tickline._model.launches import unstamped_rows

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Chains:
    """A chain is the nodes of one track, and has that track's number.

    A node is a span's start or end, or a mark that takes part in a dependency. Nodes are numbered
    by chain and then by time, and -1 is none. Tasks that take turns on a thread, as asyncio's do,
    are in that thread's chain.
    """

    def __init__(self, run: Run, part: Slice) -> None:
        self.timeline = timeline = part.timeline
        self.tree = part.tree
        spans, marks = timeline.spans, timeline.marks
        self.is_left_out = np.zeros(len(spans), bool)
        # A span that ends on another thread has no place in a chain. Keep gloo's spans, although
        # they are flagged as doing so.
        elsewhere = spans.extra(Extra.ASYNC).rows
        self.is_left_out[elsewhere[~host_collectives(timeline)[spans.label[elsewhere]]]] = True
        self.is_left_out[unstamped_rows(timeline)] = True
        kept = np.flatnonzero(~self.is_left_out)
        self.window = (
            (int(spans.start[kept].min()), int(spans.end(kept).max())) if len(kept) else (0, 0)
        )
        self.steps = run.loops
        span_counts = np.bincount(spans.track[kept], minlength=len(timeline.tracks))
        self.is_stream = np.zeros(len(timeline.tracks), bool)
        self.is_stream[spans.track[timeline.rows_of(spans, *DEVICE_KINDS)]] = True
        self.source_of = timeline.track_sources()
        points = timeline.rows_of(marks, Kind.ENQUEUE, Kind.STEP, Kind.WAIT)
        self.main_threads = run.main_thread_of
        self.chain_of = self._chain_of_each_track()

        # A thread with no spans is a library's helper. Nothing is known of what it waits for.
        is_known = np.zeros(len(timeline.tracks), bool)
        is_known[self.chain_of[span_counts > 0]] = True
        is_known[list(self.main_threads.values())] = True
        is_enqueue = timeline.labels_of(Kind.ENQUEUE)[marks.label[points]]
        points = points[is_known[self.chain_of[marks.track[points]]] | is_enqueue]
        self._number_nodes(points)

    def _chain_of_each_track(self) -> Int64s:
        """A task belongs to the thread whose event loop fired timers, or else to the main one."""
        timeline = self.timeline
        chain_of, is_task = np.arange(len(timeline.tracks)), timeline.task_tracks()
        if not is_task.any():
            return chain_of
        fired = timeline.marks.track[self.marks_named(waits.HAS_SLEPT)]
        for source, main in self.main_threads.items():
            loops = np.unique(fired[self.source_of[fired] == source])
            thread = loops[0] if len(loops) == 1 and not is_task[loops[0]] else main
            chain_of[is_task & (self.source_of == source)] = thread
        return chain_of

    def _number_nodes(self, points: Int64s) -> None:
        spans, marks = self.timeline.spans, self.timeline.marks
        times = np.clip(marks.start[points], *self.window)
        ids, owner = _kernels.order_boundaries(
            spans.start, spans.duration, spans.track, self.is_left_out, marks.track[points], times
        )
        time = np.append(np.column_stack([spans.start, spans.end()]), times)[ids]
        track = np.append(np.repeat(spans.track, 2), marks.track[points])[ids]
        chain = self.chain_of[track]
        if (chain != track).any():
            order = np.lexsort((time, chain))
            ids, owner, time = ids[order], owner[order], time[order]
            track, chain = track[order], chain[order]
            free = np.flatnonzero((owner < 0) & (chain != track))
            owner[free] = self.tree.innermost_at(chain[free].astype(np.int32), time[free] - 1)
        self.time: Int64s = time
        self.chain: Int64s = chain
        self.track = track
        self.is_on_task: Mask = chain != track
        self.owner = owner  # the span whose self time leads up to each node, or -1
        self.is_first: Mask = np.diff(chain, prepend=-1) != 0
        self._node_of = np.full(2 * len(spans) + len(points), -1, np.int64)
        self._node_of[ids] = np.arange(len(ids))
        self._node_of_mark = np.full(len(marks), -1, np.int64)
        self._node_of_mark[points] = self._node_of[2 * len(spans) :]

    def __len__(self) -> int:
        return len(self.time)

    def marks_named(self, name: str) -> Int64s:
        return marks_named(self.timeline, name)

    def keys_in_process(self, marks: Int64s) -> Int64s:
        """The marks' keys, made distinct: forked processes have objects at the same addresses."""
        table = self.timeline.marks
        keys: Int64s = table.extra(Extra.CORRELATION).at(marks) * (self.source_of.max() + 1)
        return keys + self.source_of[table.track[marks]]

    def latest_marks(self, first: str, second: str) -> tuple[Int64s, Int64s]:
        """For each mark of the second name, the latest of the first with its key. Returns both."""
        earlier, later, time = (
            self.marks_named(first),
            self.marks_named(second),
            self.timeline.marks.start,
        )
        keys = self.keys_in_process(earlier), self.keys_in_process(later)
        return latest_of(earlier, keys[0], time[earlier], keys[1], time[later]), later

    def start_of(self, rows: Int64s) -> Int64s:
        return np.where(rows >= 0, self._node_of[2 * rows], -1)

    def end_of(self, rows: Int64s) -> Int64s:
        return np.where(rows >= 0, self._node_of[2 * rows + 1], -1)

    def of_mark(self, rows: Int64s) -> Int64s:
        return np.append(self._node_of_mark, -1)[rows]

    def at_or_before(self, chain: NDArray[Any], time: Int64s) -> Int64s:
        """The last node of each given chain up to each time."""
        return last_at_most(self.chain, self.time, chain, time)

    def last_of(self, chain: NDArray[Any]) -> Int64s:
        return self.at_or_before(chain, np.full(len(chain), self.window[1]))

    def following(self, nodes: Int64s) -> Int64s:
        """The next node in each one's chain."""
        is_last = np.append(self.is_first[1:], True)
        return np.where((nodes < 0) | is_last[nodes], -1, nodes + 1)


def last_at_most(
    group: NDArray[Any], key: Int64s, query_group: NDArray[Any], query_key: Int64s
) -> Int64s:
    """For each query, the last row of its group whose key is no greater, or -1.

    The rows are sorted by group and then by key.
    """
    columns = (np.ascontiguousarray(x, np.int64) for x in (group, key, query_group, query_key))
    return _kernels.last_at_most(*columns)


def latest_of(
    values: Int64s, group: NDArray[Any], key: Int64s, query_group: NDArray[Any], query_key: Int64s
) -> Int64s:
    """As `last_at_most`, but for rows in any order, and it returns their `values`."""
    order = np.lexsort((key, group))
    found = last_at_most(group[order], key[order], query_group, query_key)
    picked: Int64s = np.append(values[order], -1)[found]
    return picked
