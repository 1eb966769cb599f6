"""Tasks that take turns on a thread, as asyncio's do."""

from __future__ import annotations

import numpy as np

from tickline._analysis.replay.chains import latest_of
from tickline._analysis.replay.dependencies.pools import Pools
from tickline._analysis.replay.graph import GraphBuilder
from tickline._model import waits
from tickline._model.columns import NO_ROWS, Int64s, Mask
from tickline._model.kinds import Extra

# A shorter wait or pause is only a poll, and a shorter turn is only a timer's tick.
_BRIEF_NS = 200_000
_DEEPEST_AWAIT = 16


class EventLoop:
    """A loop is a pool with one worker. Its jobs are the turns of its tasks, in order.

    A turn follows its task's previous one, and the timer, executor's task or queue's item that it
    awaited. What else a task awaits is not recorded. If the loop was idle until that turn, it is
    taken to be input, which comes as long after the task's previous turn as it did. Otherwise it
    is taken to be the turn just before, and every task that had finished.
    """

    def __init__(self, builder: GraphBuilder, chain: int) -> None:
        self._builder, self._chain = builder, chain
        self._chains = chains = builder.chains
        nodes = np.flatnonzero(chains.is_on_task & (chains.chain == chain))
        is_new = (np.diff(nodes, prepend=-2) != 1) | (np.diff(chains.track[nodes], prepend=-1) != 0)
        self._start, self._last = nodes[is_new], nodes[np.roll(is_new, -1)]
        self._task = chains.track[self._start].astype(np.int64)
        self._turns = np.arange(len(self._start))
        self._previous = latest_of(
            self._turns, self._task, self._turns, self._task, self._turns - 1
        )
        self._is_final = np.ones(len(self._turns), bool)
        self._is_final[self._previous[self._previous >= 0]] = False
        # The loop is also busy with the callbacks after a turn, until it waits or begins another.
        begins = np.sort(chains.of_mark(chains.marks_named(waits.BEGINS)))
        limit = np.append(self._start[1:] - 1, self._last[-1])
        self._end = np.minimum(
            np.append(begins, limit[-1])[np.searchsorted(begins, self._last, "right")], limit
        )
        self._end = np.maximum(self._end, self._last)
        self._causes: list[tuple[Int64s, Int64s]] = []  # nodes, and the turns that follow them
        self.input_nodes = NO_ROWS  # at which a task got the input that it was waiting for
        self.tasks_begun_by_input = 0

    def add(self, pools: Pools, idle_begin: Int64s, idle_end: Int64s) -> Int64s:
        """`idle_begin` and `idle_end` bound its waits. Returns a node for when all are finished."""
        builder, chains, turns = self._builder, self._chains, self._turns
        finish = np.where(self._is_final, self._last, -1)
        sleeps, is_cancelled = self._add_timers(finish)
        self._add_executor_tasks(pools)
        is_known = np.zeros(len(turns), bool)
        for _, awaiting in self._causes:
            is_known[awaiting] = True
        is_tick = (
            is_known & sleeps & (chains.time[self._last] - chains.time[self._start] < _BRIEF_NS)
        )
        source, target = builder.take_links(self._chain, self._start)
        self._after(source, np.searchsorted(self._start, target, "right") - 1)

        # A task that ticks until it is cancelled does not hold up whoever cancels it.
        follows = (self._previous >= 0) & ~(self._is_final & is_cancelled[self._previous])
        self._after(self._last[self._previous[follows]], turns[follows])
        finished = builder.gather_in_turn(finish[finish >= 0])
        unknown = turns[~is_known]
        done = np.searchsorted(builder.time[finished], chains.time[self._start[unknown]], "right")
        self._after(np.append(finished, -1)[done - 1], unknown)

        woke_at, slept_at = np.full((2, len(turns)), chains.window[0])
        is_own = chains.chain[idle_end] == self._chain
        woken = np.searchsorted(self._start, idle_end[is_own])
        woke_at[woken], slept_at[woken] = chains.time[[idle_end[is_own], idle_begin[is_own]]]
        is_input = ~is_known & follows & (woke_at - slept_at > _BRIEF_NS)
        is_input &= self._latest_causes() <= slept_at
        self._add_input(turns[is_input], woke_at[is_input])
        # A task that another task makes starts without a wait, since the loop has work to do.
        was_idle = woke_at > slept_at if is_own.any() else self._follows_pause()
        self.tasks_begun_by_input = int((was_idle & ~is_known & (self._previous < 0))[1:].sum())

        unknown = turns[~is_known & ~is_input]
        worked = np.maximum.accumulate(np.where(is_tick, -1, self._end))
        before = np.where(unknown > 0, worked[unknown - 1], -1)
        # A task's first turn may also follow the thread's own work, or a wait for a connection.
        is_first = (self._previous[unknown] < 0) & ~chains.is_first[self._start[unknown]]
        is_first &= (unknown == 0) | ~is_tick[unknown - 1] | (woke_at > slept_at)[unknown]
        self._after(np.where(is_first, self._start[unknown] - 1, before), unknown)

        self._after(np.full(len(turns), builder.origin), turns)
        ready = builder.gather(*map(np.concatenate, zip(*self._causes, strict=True)), len(turns))  # type: ignore[call-arg, arg-type]
        builder.add_pool("", 1, ready, self._start, self._end, woke_at, chains.owner[self._start])
        builder.inferred["of tasks in an event loop"] += int(
            (~is_known & (self._previous >= 0)).sum()
        )
        return finished[-1:]

    def _after(self, nodes: Int64s, turns: Int64s) -> None:
        time, start = self._builder.time, self._start[turns]
        is_later_node = (start <= nodes) & (nodes <= self._last[-1])
        kept = (nodes >= 0) & (turns >= 0) & (time[nodes] <= time[start]) & ~is_later_node
        self._causes.append((nodes[kept], turns[kept]))

    def _follows_pause(self) -> Mask:
        """uvloop waits in native code, so only the time between two turns shows that it did."""
        time = self._chains.time
        pause: Int64s = time[self._start] - time[np.roll(self._last, 1)]
        return pause > _BRIEF_NS

    def _latest_causes(self) -> Int64s:
        latest = np.full(len(self._turns), self._chains.window[0])
        for nodes, turns in self._causes:
            np.maximum.at(latest, turns, self._builder.time[nodes])
        return latest

    def _next_turn(self, nodes: Int64s, time: Int64s) -> Int64s:
        """The first turn, at or after each time, of the task that each node is on. Or else -1."""
        began = self._chains.time[self._start]
        return latest_of(self._turns, self._task, -began, self._chains.track[nodes], -time)

    def _is_own(self, nodes: Int64s) -> Mask:
        is_own: Mask = self._chains.is_on_task[nodes] & (self._chains.chain[nodes] == self._chain)
        return is_own & (nodes >= 0)

    def _add_timers(self, finish: Int64s) -> tuple[Mask, Mask]:
        """Returns which turns end in a sleep, and which in one that was cut short.

        A sleep counts as the work of the span that asked for it, so that it can be scaled.
        """
        chains, marks = self._chains, self._chains.timeline.marks
        set_at, fired = chains.latest_marks(waits.SLEEPS, waits.HAS_SLEPT)
        # A future that is not a sleep's may have the address of an earlier one that was.
        set_at, first = np.unique(set_at, return_index=True)
        kept = (set_at >= 0) & self._is_own(chains.of_mark(set_at))
        set_at, fired_at = (
            set_at[kept],
            np.minimum(marks.start[fired[first[kept]]], chains.window[1]),
        )
        asked = chains.of_mark(set_at)
        delay = np.nan_to_num(marks.extra(Extra.VALUE).at(set_at, 0)) * 1e9
        delay = delay.clip(0, np.maximum(fired_at - chains.time[asked], 0)).astype(np.int64)
        due = self._builder.after(asked, chains.time[asked] + delay, chains.owner[asked])
        self._after(due, resumed := self._next_turn(asked, fired_at))

        every = chains.of_mark(chains.marks_named(waits.SLEEPS))
        sleeps, ended = np.zeros((2, len(self._turns)), bool)
        sleeps[np.searchsorted(self._start, every[self._is_own(every)], "right") - 1] = True
        ended[turn := np.searchsorted(self._start, asked, "right") - 1] = True
        finish[sleeps] = -1
        finish[turn[resumed < 0]] = due[resumed < 0]
        return sleeps, sleeps & ~ended

    def _add_executor_tasks(self, pools: Pools) -> None:
        rows = np.flatnonzero(pools.enqueued >= 0)
        rows = rows[self._is_own(pools.enqueued[rows])]
        ends = self._chains.end_of(rows)
        kept = (ends >= 0) & (self._chains.chain[ends] != self._chain)
        rows, ends = rows[kept], ends[kept]
        self._after(ends, self._next_turn(pools.enqueued[rows], self._chains.time[ends]))

    def _add_input(self, turns: Int64s, came_at: Int64s) -> None:
        """The wait belongs to the innermost span in which the task was suspended."""
        chains, spans = self._chains, self._chains.timeline.spans
        left, start = self._last[self._previous[turns]], self._start[turns]
        owner, row = chains.owner[start], np.full(len(turns), -1)
        # A coroutine's calls all end as it awaits, and start again in the same order as it resumes.
        deeper = np.ones(len(turns), bool)
        for depth in range(_DEEPEST_AWAIT):
            ended = chains.owner[np.maximum(left - depth, 0)]
            resumed = chains.owner[np.minimum(start + depth + 1, len(chains) - 1)]
            deeper &= (ended >= 0) & (chains.end_of(ended.astype(np.int64)) == left - depth)
            deeper &= (resumed >= 0) & (chains.start_of(resumed.astype(np.int64)) == start + depth)
            deeper &= spans.label[ended] == spans.label[resumed]
            row = np.where(deeper, ended, row)
        is_inner = (row >= 0) & ((owner < 0) | (spans.track[owner] != self._task[turns]))
        self.input_nodes = self._builder.after(left, came_at, np.where(is_inner, row, owner))
        self._after(self.input_nodes, turns)
