"""Threads that wait for a future, a pool, a queue or each other."""

from __future__ import annotations

import numpy as np

from tickline._analysis.replay.chains import latest_of
from tickline._analysis.replay.dependencies.pools import Pools
from tickline._analysis.replay.graph import GraphBuilder
from tickline._analysis.waits import wait_marks
from tickline._model import waits
from tickline._model.columns import NO_ROWS, Int64s, Sparse
from tickline._model.kinds import Extra, Kind

_INFERRED = "of threads for each other"
# The cause of a recorded wait is looked for within this time, and this share of it, of its end.
_WAKES_NS, _WAKES_SHARE = 6_000_000, 0.05
_MOST_TRIED = 8
# Where no waits were recorded, a pause is taken for one only if it ends much more promptly.
_SHORTEST_PAUSE_NS, _PROMPT_NS, _PROMPT_SHARE = 1_000_000, 2_000_000, 0.1


class ThreadDependencies:
    def __init__(self, builder: GraphBuilder, pools: Pools) -> None:
        self._builder, self._chains, self._pools = builder, builder.chains, pools
        self._timeline = builder.chains.timeline
        self._marks = self._timeline.marks
        self.are_recorded = bool(self._timeline.labels_of(Kind.WAIT).any())
        self.unexplained_ns = 0  # how long threads waited for something that is not in the trace
        self.loops_idle = NO_ROWS, NO_ROWS  # the nodes that begin and end the waits of event loops

    def add(self) -> None:
        if not self.are_recorded:
            self._infer_pauses()
            return
        found = {
            "result": self._results(),
            "drained": self._drained(),
            "joined": self._joined(),
            "signal": self._signals(),
            "item": self._in_turn(waits.PUTS, waits.HAS_GOT, within_process=True),
            "message": self._in_turn(waits.SENDS, waits.HAS_RECEIVED, within_process=False),
        }
        sources, targets = [], []
        for what, (source, marks) in found.items():
            target, time = self._chains.of_mark(marks), self._builder.time
            # A join may have timed out, and a shutdown need not wait.
            kept = (source >= 0) & (target >= 0) & (time[source] <= time[target])
            self._builder.link(what, source[kept], target[kept])
            sources.append(source[kept])
            targets.append(target[kept])
        self._explain_waits(np.concatenate(sources), np.concatenate(targets))

    def _keys(self, marks: Int64s) -> Int64s:
        return self._marks.extra(Extra.CORRELATION).at(marks)

    def _tasks_of(self, marks: Int64s) -> Int64s:
        spans = self._timeline.spans
        tasks = self._timeline.rows_of(spans, Kind.TASK)
        tickets = spans.extra(Extra.CORRELATION).at(tasks)
        order = np.argsort(tickets)
        return Sparse(tickets[order], tasks[order]).at(self._keys(marks))

    def _results(self) -> tuple[Int64s, Int64s]:
        chains = self._chains
        marks = chains.marks_named(waits.HAS_RESULT)
        tasks = self._tasks_of(marks)
        # An event loop reads the result on behalf of a task, which is the one that waits.
        asked = self._pools.enqueued[tasks]
        tasks[
            (asked >= 0) & chains.is_on_task[asked] & ~chains.is_on_task[chains.of_mark(marks)]
        ] = -1
        return chains.end_of(tasks), marks

    def _drained(self) -> tuple[Int64s, Int64s]:
        marks = self._chains.marks_named(waits.HAS_DRAINED)
        tasks = self._tasks_of(marks)
        last = np.array([*(nodes[-1] for nodes in self._pools.all_ended), -1])
        return last[np.where(tasks >= 0, self._pools.queue_of[tasks], -1)], marks

    def _joined(self) -> tuple[Int64s, Int64s]:
        chains, tracks = self._chains, self._timeline.tracks
        marks = chains.marks_named(waits.HAS_JOINED)
        threads = np.array(
            [
                i
                for i, track in enumerate(tracks)
                if type(track.tid) is int and abs(track.tid) < 2**53
            ],
            np.int64,
        )
        last = self._last_work(threads)
        tids = np.array([tracks[thread].tid for thread in threads.tolist()], np.int64)[last >= 0]
        wanted = np.nan_to_num(self._marks.extra(Extra.VALUE).at(marks)).clip(-1, 2**53)
        last = last[last >= 0]
        return latest_of(last, tids, chains.time[last], wanted, self._marks.start[marks]), marks

    def _last_work(self, threads: Int64s) -> Int64s:
        """A pool's worker lives on until it is told to stop, so its last task is what counts."""
        chains, spans = self._chains, self._timeline.spans
        tasks = np.flatnonzero(self._pools.queue_of >= 0)
        whenever = np.full(len(threads), chains.window[1])
        last_task = latest_of(tasks, spans.track[tasks], spans.start[tasks], threads, whenever)
        ends = chains.last_of(np.arange(len(self._timeline.tracks)))
        finishes = chains.marks_named(waits.FINISHES)
        ends[self._marks.track[finishes]] = chains.of_mark(finishes)
        return np.where(self._pools.is_worker[threads], chains.end_of(last_task), ends[threads])

    def _signals(self) -> tuple[Int64s, Int64s]:
        earlier, later = self._chains.latest_marks(waits.SIGNALS, waits.WAS_SIGNALLED)
        return self._chains.of_mark(earlier), later

    def _in_turn(self, first: str, second: str, *, within_process: bool) -> tuple[Int64s, Int64s]:
        """Pair the nth item that was taken with the nth that was given, for each key."""
        given, taken = map(self._chains.marks_named, (first, second))
        marks = np.append(given, taken)
        keys = self._chains.keys_in_process(marks) if within_process else self._keys(marks)
        order = np.lexsort((self._marks.start[marks], keys))
        marks, is_given = marks[order], order < len(given)
        # A key's marks are numbered apart from the others', so that one running minimum serves all.
        group = np.cumsum(np.diff(keys[order], prepend=-2) != 0) - 1
        level = np.cumsum(np.where(is_given, 1, -1))
        before = (level - np.where(is_given, 1, -1))[np.flatnonzero(np.diff(group, prepend=-1))]
        offset = group * (2 * len(marks) + 2)
        lowest = np.minimum.accumulate(np.minimum(level - before[group], 0) - offset) + offset
        # Where the lowest level falls, an item was taken that was given before the recording.
        previous = np.where(np.diff(group, prepend=-1) != 0, 0, np.roll(lowest, 1))
        takes = np.flatnonzero(~is_given & (lowest == previous))
        turn = np.arange(len(takes)) - np.searchsorted(group[takes], group[takes])
        gives = np.flatnonzero(is_given)
        partner = gives[np.searchsorted(group[gives], group[takes]) + turn]
        return self._chains.of_mark(marks[partner]), marks[takes]

    def _blocked(self) -> tuple[Int64s, Int64s]:
        """The nodes at which each wait began and ended, in order. An idle worker's are left out."""
        chains = self._chains
        begin, ends = map(chains.of_mark, wait_marks(self._timeline))
        order = np.argsort(ends)
        begin, ends = begin[order], ends[order]
        in_task = chains.tree.inside(self._timeline.labels_of(Kind.TASK))
        is_working = (chains.owner[ends] >= 0) & (in_task[chains.owner[ends]] >= 0)
        kept = (ends >= 0) & (is_working | ~self._pools.is_worker[chains.chain[ends]])
        return begin[kept], ends[kept]

    def _explain_waits(self, source: Int64s, target: Int64s) -> None:
        """A wait was for the last thing to happen during it that its thread then depends on."""
        builder, chains, time = self._builder, self._chains, self._builder.time
        begin, end = self._blocked()
        if not len(begin):
            return
        wait = np.searchsorted(end, target, "right") - 1
        kept = (wait >= 0) & (chains.chain[end[wait]] == chains.chain[target])
        kept &= (time[begin[wait]] < time[source]) & (time[source] <= time[end[wait]])
        source, wait = source[kept], wait[kept]
        cause = latest_of(source, wait, time[source], np.arange(len(end)), time[end])
        builder.wait("wait", cause, begin, end)

        begin, end = begin[cause < 0], end[cause < 0]
        on_tasks = np.flatnonzero(chains.is_on_task)
        resumed = np.append(on_tasks, -1)[np.searchsorted(on_tasks, end)]
        is_of_loop = (resumed >= 0) & (chains.chain[resumed] == chains.chain[end])
        is_of_loop &= ~chains.is_on_task[end]
        # Of several waits before a task resumes, only the last is sure to be the loop's.
        is_of_loop &= np.diff(resumed, append=-1) != 0
        self.loops_idle = begin[is_of_loop], end[is_of_loop]
        begin, end = begin[~is_of_loop], end[~is_of_loop]
        cause = self._last_to_stop(begin, end)
        builder.wait(_INFERRED, cause, begin, end, inferred=True)
        is_main = np.isin(chains.chain[end], list(chains.main_threads.values())[:1])
        self.unexplained_ns = int((time[end] - time[begin])[(cause < 0) & is_main].sum())

    def _last_to_stop(self, begin: Int64s, end: Int64s) -> Int64s:
        """The last span or wait of another thread to end or begin just before each wait's end."""
        chains, time = self._chains, self._chains.time
        ended = chains.end_of(np.flatnonzero(~chains.tree.outside))
        names = waits.BEGINS, waits.HAS_GOT
        nodes = np.concatenate([ended, *(chains.of_mark(chains.marks_named(x)) for x in names)])
        nodes = nodes[nodes >= 0]
        nodes = np.append(nodes[np.argsort(time[nodes], kind="stable")], -1)
        at = np.searchsorted(time[nodes[:-1]], time[end], "right") - 1
        for _ in range(_MOST_TRIED):
            at -= (at >= 0) & (chains.chain[nodes[at]] == chains.chain[end])
        cause = nodes[at]
        kept = (chains.chain[cause] != chains.chain[end]) & (time[cause] > time[begin])
        kept &= time[end] - time[cause] <= _WAKES_NS + _WAKES_SHARE * (time[end] - time[begin])
        return np.where(kept, cause, -1)

    def _infer_pauses(self) -> None:
        """A main thread that goes on just after a thread ends or a queue empties waited for it."""
        builder, chains, time = self._builder, self._chains, self._builder.time
        # A training loop's helpers end when the profile does, and it does not wait for them.
        if not chains.main_threads or chains.steps:
            return
        main = next(iter(chains.main_threads.values()))
        is_other = ~chains.is_stream & ~self._pools.is_worker
        is_other[main] = False
        finished = np.concatenate(
            [chains.last_of(np.flatnonzero(is_other)), *self._pools.idle_nodes]
        )
        finished = finished[finished >= 0]
        before = chains.at_or_before(np.full(len(finished), main), time[finished] - 1)
        after = chains.following(before)
        owner, pause = chains.owner[after], time[after] - time[before]
        is_plain = np.append(self._timeline.labels_of(Kind.SPAN, Kind.SCOPE, Kind.CALL), True)
        kept = (after >= 0) & (pause >= _SHORTEST_PAUSE_NS)
        kept &= is_plain[np.where(owner >= 0, self._timeline.spans.label[owner], -1)]
        is_prompt = time[after] - time[finished] <= np.minimum(_PROMPT_NS, _PROMPT_SHARE * pause)
        kept &= np.isin(after, np.setdiff1d(after[is_prompt], builder.blocked_targets()))
        builder.link(_INFERRED, finished[kept], after[kept], may_block=True, inferred=True)
