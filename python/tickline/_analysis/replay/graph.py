"""Collects the dependencies between chains, and gives every edge its cost."""

from __future__ import annotations

from collections import Counter
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tickline._analysis.replay.chains import Chains
from tickline._model.columns import NO_ROWS, Int32s, Int64s, Mask

if TYPE_CHECKING:
    from numpy.typing import NDArray


class NoSpan(IntEnum):
    """What an edge's time is charged to, where that is not a span's row."""

    HOST = -1
    LAUNCH = -2
    BETWEEN_TASKS = -3
    HAND_OVER = -4  # of a task to a pool's worker


class Jobs(NamedTuple):
    """The tasks of pools, as csrc/kernels/replay.h describes them."""

    edge: Int32s
    end: Int32s
    pool: Int32s
    workers: Int32s


class Graph(NamedTuple):
    """Its nodes are those of the chains, then those beside them, and last the run's end."""

    time: Int64s
    source: Int32s
    target: Int32s
    cost: Int64s
    is_binding: Mask  # it is the edge that decided its target's recorded time
    is_wait: Mask  # it comes from another chain
    owner: Int32s  # a span's row, or a NoSpan
    chain: Int32s  # on which its time passes, or -1
    jobs: Jobs
    pool_names: list[str]


class _Links(NamedTuple):
    source: Int64s
    target: Int64s
    owner: Int64s
    may_block: Mask
    group: Int64s  # the edges of one group have a latency in common

    def where(self, keep: Mask) -> _Links:
        return _Links._make(column[keep] for column in self)


class _Part(NamedTuple):
    """Edges whose costs are settled. The columns are a Graph's, or one value for all."""

    source: Int64s
    target: Int64s
    cost: Any
    is_binding: Any
    is_wait: Any
    owner: Any
    chain: Any


class _Pool(NamedTuple):
    name: str
    workers: int
    ends: Int64s
    starts: _Part


class GraphBuilder:
    """Successive nodes of a chain are joined already. The methods pass over nodes of -1."""

    def __init__(self, chains: Chains) -> None:
        self.chains = chains
        self.time = chains.time
        self.inferred: Counter[str] = Counter()  # by what they are
        self.refused = 0  # edges that would lead back in time
        self.origin = int(self.add_nodes(np.array(chains.window[:1]))[0])
        self._links: list[_Links] = []
        self._groups: dict[str, int] = {}
        self._parts: list[_Part] = []
        self._pools: list[_Pool] = []

    def add_nodes(self, times: Int64s) -> Int64s:
        self.time = np.append(self.time, times)
        return np.arange(len(self.time) - len(times), len(self.time))

    def after(self, nodes: Int64s, times: Int64s, owner: NDArray[Any]) -> Int64s:
        """New nodes at these times, which follow the given nodes by the work of `owner`."""
        added = self.add_nodes(times)
        self._add_work(nodes, added, owner, self.chains.chain[nodes])
        return added

    def _add_work(self, source: Int64s, target: Int64s, owner: Any, chain: Any) -> None:
        cost = self.time[target] - self.time[source]
        self._parts.append(_Part(source, target, cost, True, False, owner, chain))

    def moment(self, chain: NDArray[Any], time: Int64s) -> Int64s:
        """A node for each of these times on a chain, which may lie between two of its own."""
        nodes = self.chains.at_or_before(chain, time)
        between = np.flatnonzero((nodes >= 0) & (self.time[nodes] < time))
        following = self.chains.following(nodes[between])
        owner = np.where(following >= 0, self.chains.owner[following], NoSpan.HOST)
        nodes[between] = self.after(nodes[between], time[between], owner)
        return nodes

    def gather(self, nodes: Int64s, group: Int64s, count: int) -> Int64s:
        """For each group, a new node that happens once all of its nodes have."""
        times = np.full(count, self.chains.window[0])
        np.maximum.at(times, group, self.time[nodes])
        added = self.add_nodes(times)
        self._add_instant_edges(nodes, added[group])
        return added

    def gather_in_turn(self, nodes: Int64s) -> Int64s:
        """For each of these nodes by time, a new one that happens once all up to that have."""
        nodes = nodes[np.argsort(self.time[nodes], kind="stable")]
        added = self.gather(nodes, np.arange(len(nodes)), len(nodes))
        self._add_instant_edges(added[:-1], added[1:])
        return added

    def _add_instant_edges(self, source: Int64s, target: Int64s) -> None:
        """Edges into added nodes. One of each node's sources must have its very time."""
        is_binding = self.time[source] == self.time[target]
        self._parts.append(_Part(source, target, 0, is_binding, False, NoSpan.HOST, -1))

    def link(
        self,
        what: str,
        source: Int64s,
        target: Int64s,
        *,
        may_block: Mask | bool = False,
        owner: NDArray[Any] | NoSpan | None = None,
        inferred: bool = False,
    ) -> None:
        """Each target can happen only after its source.

        With `may_block`, the target's chain was waiting for the source if that came after the
        chain's previous node. Otherwise it was working, and happened to find the source done.
        """
        is_given = (source >= 0) & (target >= 0)
        kept = is_given & (self.time[source] <= self.time[target])
        self.refused += int(is_given.sum() - kept.sum())
        if inferred:
            self.inferred[what] += int(kept.sum())
        if not kept.any():
            return
        columns = source, target, self.chains.owner[target] if owner is None else owner, may_block
        group = self._groups.setdefault(what, len(self._groups))
        self._links.append(
            _Links(*(np.broadcast_to(x, len(kept))[kept] for x in (*columns, group)))
        )

    def wait(
        self, what: str, source: Int64s, begin: Int64s, end: Int64s, *, inferred: bool = False
    ) -> None:
        """A chain waited for each source, if need be, from its node `begin` to its node `end`."""
        kept = (source >= 0) & (begin >= 0) & (end >= 0)
        source, begin, end = source[kept], begin[kept], end[kept]
        time = self.time[source]
        blocked = (self.time[begin] < time) & (time <= self.time[end])
        crossing = self.chains.at_or_before(self.chains.chain[end], time - 1) + 1
        target = np.where(blocked, crossing, end)
        self.link(what, source, target, may_block=blocked, inferred=inferred)

    def take_links(self, chain: int, targets: Int64s) -> tuple[Int64s, Int64s]:
        """Remove and return the links that lead to `targets`, or to a task from its own chain."""
        chains, sources, found = self.chains, [NO_ROWS], [NO_ROWS]
        chain_of = np.append(chains.chain, np.full(len(self.time) - len(chains), -1))
        for at, edges in enumerate(self._links):
            is_taken = (chain_of[edges.source] == chain) & (chain_of[edges.target] == chain)
            is_taken = (is_taken & chains.is_on_task[edges.target]) | np.isin(edges.target, targets)
            sources.append(edges.source[is_taken])
            found.append(edges.target[is_taken])
            self._links[at] = edges.where(~is_taken)
        return np.concatenate(sources), np.concatenate(found)

    def add_pool(
        self,
        name: str,
        workers: int,
        ready: Int64s,
        start: Int64s,
        end: Int64s,
        noticed_at: Int64s | None = None,
        owner: Int32s | NoSpan = NoSpan.HAND_OVER,
    ) -> None:
        """Tasks, in the order of their starts, that any free worker takes once they are ready.

        Up to `noticed_at`, a task's delay keeps no worker busy. The rest is the work of `owner`.
        """
        earliest = self.chains.window[0]
        freed = np.sort(self.time[end])[: max(len(end) - workers, 0)]
        free_at = np.append(np.full(len(end) - len(freed), earliest), freed)
        ready_at = np.maximum(self.time[ready], earliest if noticed_at is None else noticed_at)
        # A task that overtook another is taken to have been ready no earlier than that one was.
        found_idle = np.where(ready_at > free_at, ready_at, earliest)
        ready_at = np.maximum(ready_at, np.maximum.accumulate(found_idle))
        queued = self.add_nodes(ready_at)
        late = ready_at - self.time[ready]
        self._parts.append(_Part(ready, queued, late, True, False, NoSpan.HAND_OVER, -1))
        delay = self.time[start] - np.maximum(ready_at, free_at)
        self._pools.append(
            _Pool(name, workers, end, _Part(queued, start, delay, True, False, owner, -1))
        )

    def pooled_starts(self) -> Int64s:
        return np.concatenate([NO_ROWS, *(pool.starts.target for pool in self._pools)])

    def blocked_targets(self) -> Int64s:
        return np.concatenate([NO_ROWS, *(x.target[self._blocks(x)] for x in self._links)])

    def _blocks(self, edges: _Links) -> Mask:
        is_later = self.time[edges.source] > self.time[edges.target - 1]
        blocks: Mask = edges.may_block & (is_later | self.chains.is_first[edges.target])
        return blocks

    def finish(self, last_nodes: Int64s) -> Graph:
        """The run ends when all of `last_nodes` have happened."""
        chains = self.chains
        is_pooled = np.zeros(len(chains), bool)
        is_pooled[self.pooled_starts()] = True
        latest = self.gather(last_nodes, np.zeros(len(last_nodes), np.int64), 1)
        end = self.add_nodes(np.array(chains.window[1:]))
        self._add_work(latest, end, NoSpan.HOST, -1)

        waits, cost, is_binding = self._waits(is_pooled)
        parts = [
            self._along_chains(is_pooled, waits.target[is_binding], cost[is_binding]),
            _Part(*waits[:2], cost, is_binding, True, waits.owner, chains.chain[waits.target]),
            *self._parts,
        ]
        jobs = self._jobs(first_edge=sum(len(part.source) for part in parts))
        parts += [pool.starts for pool in self._pools]
        types = np.int32, np.int32, np.int64, bool, bool, np.int32, np.int32
        columns: Any = (
            np.concatenate([np.broadcast_to(x[at], len(x.source)) for x in parts], dtype=kind)
            for at, kind in enumerate(types)
        )
        return Graph(self.time, *columns, jobs, [pool.name for pool in self._pools])  # type: ignore[call-arg]

    def _waits(self, is_pooled: Mask) -> tuple[_Links, Int64s, Mask]:
        """The latest source that a chain was blocked on keeps the delay that was recorded.

        The others had time to spare, so they cost only what is typical of their group.
        """
        empty = _Links(NO_ROWS, NO_ROWS, NO_ROWS, np.empty(0, bool), NO_ROWS)
        edges = _Links(*map(np.concatenate, zip(empty, *self._links, strict=True)))
        edges = edges.where(~is_pooled[edges.target])
        gap = self.time[edges.target] - self.time[edges.source]
        blocking = np.flatnonzero(self._blocks(edges))
        blocking = blocking[np.lexsort((gap[blocking], edges.target[blocking]))]
        is_binding = np.zeros(len(gap), bool)
        is_binding[blocking[np.diff(edges.target[blocking], prepend=-1) != 0]] = True
        typical = np.array(
            [_typical(gap[is_binding & (edges.group == group)]) for group in self._groups.values()],
            np.int64,
        )
        return edges, np.where(is_binding, gap, np.minimum(gap, typical[edges.group])), is_binding

    def _along_chains(self, is_pooled: Mask, blocked: Int64s, delay: Int64s) -> _Part:
        """Where a chain was blocked, its own edge keeps only what followed the wait."""
        chains = self.chains
        cost = np.diff(chains.time, prepend=0)
        is_binding = np.ones(len(chains), bool)
        is_binding[blocked] = False
        is_gap = chains.is_stream[chains.chain] & (chains.owner < 0)
        between_tasks = _typical(cost[is_gap & is_binding & ~chains.is_first])
        cost[blocked] = np.minimum(cost[blocked], np.where(is_gap[blocked], between_tasks, delay))
        owner = np.where(is_gap, np.int32(NoSpan.BETWEEN_TASKS), chains.owner)

        # A chain that nothing starts begins as long after the run's start as it did.
        source = np.arange(len(chains)) - 1
        firsts = np.flatnonzero(chains.is_first)
        source[firsts] = self.origin
        cost[firsts] = np.where(is_binding[firsts], chains.time[firsts] - chains.window[0], 0)
        target = np.flatnonzero(~is_pooled)
        columns = source, cost, is_binding, owner, chains.chain
        source, cost, is_binding, owner, chain = (column[target] for column in columns)
        return _Part(source, target, cost, is_binding, False, owner, chain)

    def _jobs(self, first_edge: int) -> Jobs:
        ends = [pool.ends for pool in self._pools]
        pool = np.repeat(np.arange(len(ends), dtype=np.int32), list(map(len, ends)))
        return Jobs(
            np.arange(first_edge, first_edge + len(pool), dtype=np.int32),
            np.concatenate([NO_ROWS, *ends], dtype=np.int32),
            pool,
            np.array([pool.workers for pool in self._pools], np.int32),
        )


def _typical(delays: Int64s) -> int:
    """The lower quartile, since a few delays include things that the trace does not show."""
    return int(np.partition(delays, len(delays) // 4)[len(delays) // 4]) if len(delays) else 0
