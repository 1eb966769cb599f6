"""What each edge's work needs of the cores, its process's GIL and the locks, going by the samples.

The time that it spent waiting for those is taken out of its cost, since the replay works that out
again.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tickline._analysis.replay.chains import Chains
from tickline._analysis.replay.changes import Resource
from tickline._analysis.replay.graph import Graph
from tickline._model.columns import Int32s, Int64s
from tickline._model.samples import ThreadState

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tickline._analysis.run import Run

    Floats = NDArray[np.float64]

_PLENTY = 1e6
_NEEDS = 3  # of each profile: the cores, a GIL and a lock
# An edge with this many samples goes by its own. Any other goes by all that have its path of calls.
_ENOUGH_SAMPLES, _PATH_DEPTH = 10, 4


class Demands(NamedTuple):
    """As csrc/kernels/contention.h describes them."""

    profile: Int32s
    resource: Int32s
    amount: Floats
    capacity: Floats


NO_DEMANDS = Demands(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0), np.empty(0))


class Contention(NamedTuple):
    """The resources are the cores, then each process's GIL, and then the locks."""

    demands: Demands
    work_share: Floats  # of each edge's cost
    competing_share: Floats  # the part of that cost in which it used or waited for a resource
    first_lock: int
    were_cores_taken: bool  # by other programs, so that their number is only an average

    def with_plenty_of(self, resource: Resource | None) -> Demands:
        capacity = self.demands.capacity.copy()
        which = {
            Resource.CORES: slice(1),
            Resource.GIL: slice(1, self.first_lock),
            Resource.LOCKS: slice(self.first_lock, None),
            None: slice(0),
        }
        capacity[which[resource]] = _PLENTY
        return self.demands._replace(capacity=capacity)

    def least_ns(self, graph: Graph, capacity: Floats) -> int:
        """How long the scarcest resource takes to serve all of the graph's work."""
        profile, resource, amount, _ = self.demands
        cost = np.bincount(profile + 1, graph.cost, len(amount) // _NEEDS + 1)[1:]
        times = np.bincount(resource, amount * cost.repeat(_NEEDS), len(capacity)) / capacity
        return int((times[1:] if self.were_cores_taken else times).max())


def find_contention(
    run: Run, chains: Chains, graph: Graph, *, with_free_cores: bool = False
) -> Contention | None:
    """None if the trace does not show what its threads need.

    A thread that waits for a core while no other of the run wants one is held up by another program
    or by a quota. A replay cannot work that out again, so it stays in the cost unless the cores are
    to be free.
    """
    if (cores := run.cores) is None:
        return None
    activity, samples = run.activity, run.samples
    # The edges along the chains, but for those that were cut short by a wait for another chain.
    edges = np.flatnonzero(
        graph.is_binding & ~graph.is_wait & (graph.chain >= 0) & (graph.target < len(chains))
    )
    edges = edges[~chains.is_stream[graph.chain[edges]] & (graph.source[edges] < len(chains))]
    edge_into = np.full(len(chains) + 1, -1)
    edge_into[graph.target[edges]] = np.arange(len(edges))
    edge = edge_into[chains.following(chains.at_or_before(samples.track, samples.start))]
    if not len(rows := np.flatnonzero(edge >= 0)):
        return None

    # A profile is of one long edge, or else of one path of calls in one process.
    process = chains.source_of[graph.chain[edges]].astype(np.int64)
    key = _path_keys(chains, graph.owner[edges], process)
    is_long = np.bincount(edge[rows], samples.count[rows], len(edges)) >= _ENOUGH_SAMPLES
    key[is_long] = -1 - np.flatnonzero(is_long)
    _, first, profile = np.unique(key, return_index=True, return_inverse=True)

    def total(of_sample: NDArray[Any]) -> Floats:
        weights = (samples.duration * of_sample)[rows]
        return np.bincount(profile[edge[rows]], weights, len(first)).astype(np.float64)

    is_ready = activity.is_in(ThreadState.RUNNING, ThreadState.CORE)
    lone = np.zeros(len(samples))  # the share of each sample in which no other thread was ready
    if cores.were_short and not with_free_cores:
        lone = 1 - activity.time_in(activity.when_several(is_ready)) / samples.duration.clip(1)
    # Where cores were not short, a few waits for one are noise, and stay in the cost.
    # `waits` and `runs` are shares of each sample.
    waits = activity.is_in(ThreadState.CORE) * (1 - lone) * cores.were_short
    runs, competes = is_ready - waits, is_ready | activity.is_in(ThreadState.GIL)
    waits[activity.is_in(ThreadState.GIL)] = 1
    for lock in activity.locks:
        waits[lock.waits] = 1
        competes |= lock.waits | lock.holds
    whole, work = total(np.ones(len(samples))), total(1 - waits)
    held = np.array([total(lock.holds * (1 - waits)) for lock in activity.locks] or [0 * work])
    # A lone thread's cost is already that of running on the cores that were left to it.
    width = runs * cores.width - is_ready * lone * (cores.width - cores.available).clip(0)
    used = np.column_stack([total(width), total(runs * samples.holds_gil), held.max(0)])
    amount = used / np.maximum(work, 1)[:, None]
    amount[whole == 0, 0] = 1  # work that is too brief to have been sampled is not waiting

    first_lock = int(chains.source_of.max()) + 2
    resource = np.column_stack([0 * first, 1 + process[first], first_lock + held.argmax(0)])
    capacity = np.ones(first_lock + len(held))
    capacity[0] = cores.available
    of_edge = np.full(len(graph.cost), -1, np.int32)
    of_edge[edges] = np.where((amount.sum(axis=1) > 0)[profile], profile, -1)
    work_share, competing_share = np.ones(len(graph.cost)), np.zeros(len(graph.cost))
    for share, part in (work_share, work), (competing_share, total(competes)):
        share[edges] = np.where(whole > 0, part / np.maximum(whole, 1), 1)[profile]
    demands = Demands(of_edge, resource.astype(np.int32).ravel(), amount.ravel(), capacity)
    return Contention(demands, work_share, competing_share, first_lock, cores.were_taken)


def _path_keys(chains: Chains, span: Int32s, key: Int64s) -> Int64s:
    """Extends each key with the labels of its span and of the nearest spans around that."""
    label, parent = (
        np.append(x, np.int32(-1)) for x in (chains.timeline.spans.label, chains.tree.parent)
    )
    span = np.maximum(span, -1)
    for _ in range(_PATH_DEPTH):
        key = key * (len(chains.timeline.labels) + 1) + label[span] + 1
        key, span = np.unique(key, return_inverse=True)[1], parent[span]
    return key


def alone(contention: Contention, graph: Graph) -> Graph:
    """The graph with the costs that its work would have if nothing competed with it."""
    cost: Int64s = np.rint(graph.cost * contention.work_share).astype(np.int64)
    return graph._replace(cost=cost)
