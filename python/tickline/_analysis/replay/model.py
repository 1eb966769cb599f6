"""A trace's whole dependency graph, and replays of it."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tickline import _kernels
from tickline._analysis.replay.chains import Chains
from tickline._analysis.replay.changes import Resource
from tickline._analysis.replay.contention import (
    NO_DEMANDS,
    Contention,
    Demands,
    alone,
    find_contention,
)
from tickline._analysis.replay.dependencies.devices import DeviceDependencies
from tickline._analysis.replay.dependencies.event_loops import EventLoop
from tickline._analysis.replay.dependencies.pools import Pools
from tickline._analysis.replay.dependencies.ranks import add_meetings
from tickline._analysis.replay.dependencies.threads import ThreadDependencies
from tickline._analysis.replay.dependencies.torch_threads import add_autograd, add_host_collectives
from tickline._analysis.replay.graph import Graph, GraphBuilder, Jobs
from tickline._analysis.replay.missed_time import CompetingPath
from tickline._analysis.replay.overhead import without_overhead
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._model.columns import NO_ROWS, Int32s, Int64s
from tickline._model.kinds import Extra, Kind

if TYPE_CHECKING:
    from numpy.typing import NDArray

# A function that another thread is in for this share of the run is that thread's outer loop. Its
# end shows only when the recording stopped.
_OUTER_SHARE = 0.9
_MOST_MISSED_FACTOR = 1.2


class Replay(NamedTuple):
    """For each node: its new time, the node that it last waited for, and the edge between them."""

    time: Int64s
    cause: Int32s
    edge: Int32s
    forced: Int32s  # nodes that had to go ahead, since their dependencies formed a cycle

    def critical_edges(self) -> tuple[Int32s, Int64s]:
        """The edges from the run's start to its end that never had slack, and their times."""
        nodes = _kernels.walk_back(self.cause, len(self.time) - 1)
        return self.edge[nodes[:-1]], -np.diff(self.time[nodes])


class Model:
    def __init__(self, run: Run, part: Slice) -> None:
        """`part` is a stretch of the run, as a trace of its own."""
        self._run, self.timeline = run, part.timeline
        self.chains = Chains(run, part)
        builder = GraphBuilder(self.chains)
        DeviceDependencies(builder).add()
        add_autograd(builder)
        add_host_collectives(builder, run)
        self.unpaired_collectives = add_meetings(builder)
        pools = Pools(builder)
        pools.add()
        threads = ThreadDependencies(builder, pools)
        threads.add()
        self.unexplained_ns = threads.unexplained_ns
        loop_chains = np.unique(self.chains.chain[self.chains.is_on_task]).tolist()
        loops = [EventLoop(builder, chain) for chain in loop_chains]
        finished = [node for loop in loops for node in loop.add(pools, *threads.loops_idle)]
        self.input_nodes = np.concatenate([NO_ROWS, *(loop.input_nodes for loop in loops)])
        self.tasks_begun_by_input = sum(loop.tasks_begun_by_input for loop in loops)
        self._start_threads(builder)
        self.inferred: Counter[str] = +builder.inferred
        self.refused = builder.refused
        self.has_recorded_waits = threads.are_recorded
        self.graph: Graph = builder.finish(np.array([*self._last_nodes(builder, pools), *finished]))
        self.recorded = self.replay()
        if len(self.recorded.forced):
            self._break_cycles(builder.origin)
            self.recorded = self.replay()
        if len(self.graph.jobs.edge) and (self.recorded.time != self.graph.time).any():
            self._fix_waits_for_workers()
            self.recorded = self.replay()
        if run.lacks.operators:
            self.graph = without_overhead(run, self.graph, self.chains.window)
            self.recorded = self.replay()

    def _fix_waits_for_workers(self) -> None:
        """Where equal times hide the order of a pool's tasks, each keeps its recorded wait."""
        graph, edges = self.graph, self.graph.jobs.edge
        graph.cost[edges] = graph.time[graph.target[edges]] - graph.time[graph.source[edges]]
        self.graph = graph._replace(
            jobs=graph.jobs._replace(workers=graph.jobs.workers + len(edges))
        )
        self.refused += len(edges)

    def _break_cycles(self, origin: int) -> None:
        """Events with equal times can seem to wait for each other.

        The kernel gets past that too, but only after it has let a pool's later tasks go first.
        """
        graph = self.graph
        no_jobs = Jobs(*(column[:0] for column in graph.jobs))
        found = self.replay(graph._replace(jobs=no_jobs))
        gap = graph.time[graph.target] - graph.time[graph.source]
        kept = found.edge[found.forced]
        is_cut = np.isin(graph.target, found.forced) & (gap == 0)
        is_cut[kept] = False
        graph.source[is_cut], graph.is_binding[is_cut] = origin, False
        graph.cost[kept], graph.is_binding[kept] = gap[kept], True
        self.refused += int(is_cut.sum())

    @property
    def baseline_ns(self) -> int:
        return self.chains.window[1] - self.chains.window[0]

    def _leaders(self) -> Int64s:
        """For each chain, the main thread of its rank's first process, or -1."""
        tracks = self.timeline.tracks
        by_rank = {tracks[x].process.rank: x for x in reversed(self.chains.main_threads.values())}
        return np.array([by_rank.get(track.process.rank, -1) for track in tracks], np.int64)

    def _start_threads(self, builder: GraphBuilder) -> None:
        """A thread that nothing else starts is taken to be started by the main one."""
        chains = self.chains
        firsts = np.flatnonzero(chains.is_first & ~chains.is_stream[chains.chain])
        firsts = np.setdiff1d(firsts, np.append(builder.blocked_targets(), builder.pooled_starts()))
        leader = self._leaders()[chains.chain[firsts]]
        apart = leader != chains.chain[firsts]
        source = builder.moment(leader[apart], chains.time[firsts[apart]])
        builder.link(
            "of threads for their start", source, firsts[apart], may_block=True, inferred=True
        )

    def _last_nodes(self, builder: GraphBuilder, pools: Pools) -> Int64s:
        """The run lasts until its main threads, its devices and its pools are done.

        Other threads count unless they are known to be mere helpers: in a training loop, or where
        waits are recorded and the main thread ended later without waiting for them.
        """
        chains, spans = self.chains, self.timeline.spans
        stepping = [bounds.track[0] for bounds in chains.steps]
        mains = np.unique(np.array([*self._leaders(), *stepping], np.int64))
        last = chains.last_of(np.append(mains, np.flatnonzero(chains.is_stream)))
        last = np.array([builder.origin, *last[last >= 0], *(x[-1] for x in pools.all_ended)])
        if chains.steps:
            return last
        counts = ~chains.tree.outside & ~pools.is_worker[spans.track]
        counts[spans.extra(Extra.CLIPPED).rows] = False
        is_call = self.timeline.labels_of(Kind.CALL)[spans.label]
        counts &= ~is_call | (spans.duration < _OUTER_SHARE * self.baseline_ns)
        ends = np.sort(chains.end_of(np.flatnonzero(counts)))
        ends = ends[np.diff(chains.chain[ends], append=-1) != 0]
        if self.has_recorded_waits:
            ends = ends[chains.time[ends] > builder.time[last].max()]
        return np.append(last, ends)

    def replay(self, graph: Graph | None = None, demands: Demands = NO_DEMANDS) -> Replay:
        """Replay the recorded graph, or a changed copy of it."""
        graph = graph or self.graph
        edges = graph.source, graph.target, graph.cost, graph.is_binding
        return Replay(*_kernels.replay(graph.time, *edges, *graph.jobs, *demands))

    def predict(self, graph: Graph, plenty_of: Resource | None = None) -> Replay:
        """Replay a changed graph, with its threads competing as the samples show that they do."""
        contention = self._contention
        if plenty_of is Resource.CORES:
            contention = find_contention(self._run, self.chains, self.graph, with_free_cores=True)
        if contention is None:
            return self.replay(graph)
        replay, path = self._compete(contention, graph, plenty_of)
        # What the model misses, such as the time that a lock takes to change hands, is taken to
        # shrink with the work that competes. It goes away with the contention itself.
        length = self.length_of(self.recorded)
        missed = path.missed_ns(self._unchanged_path, length)
        missed = min(missed, 0) if plenty_of else missed
        delays = path.spread(missed, replay.time - self.chains.window[0])
        return replay._replace(time=replay.time + delays)

    @cached_property
    def _contention(self) -> Contention | None:
        return find_contention(self._run, self.chains, self.graph)

    @cached_property
    def _unchanged_path(self) -> CompetingPath:
        assert self._contention is not None
        return self._compete(self._contention, self.graph)[1]

    def _compete(
        self, contention: Contention, graph: Graph, plenty_of: Resource | None = None
    ) -> tuple[Replay, CompetingPath]:
        graph, demands = alone(contention, graph), contention.with_plenty_of(plenty_of)
        replay = self.replay(graph, demands)
        edges, times = replay.critical_edges()  # the last comes first
        shares = contention.competing_share[edges]
        least = contention.least_ns(graph, demands.capacity)
        return replay, CompetingPath.of(self.length_of(replay), times[::-1], shares[::-1], least)

    @property
    def explains_contention(self) -> bool:
        """Whether the threads' needs account for the run's time. They do not if the main thread
        polls its workers, or has to win the GIL back after each of many short waits.
        """
        if self._contention is None:
            return False
        return self.length_of(self.recorded) < _MOST_MISSED_FACTOR * self._unchanged_path.length

    @property
    def knows_contention(self) -> bool:
        return self._contention is not None

    def length_of(self, replay: Replay) -> int:
        return int(replay.time[-1]) - self.chains.window[0]

    def when(self, replay: Replay, track: NDArray[Any], time: Int64s) -> Int64s:
        """The times in the replay of these moments of the recording."""
        nodes = self.chains.at_or_before(self.chains.chain_of[track], time)
        moved: Int64s = np.where(nodes >= 0, replay.time[nodes] - self.graph.time[nodes], 0)
        return time + moved
