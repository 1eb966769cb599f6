"""Takes the cost of recording operators out of a graph, so that no prediction includes it."""

from __future__ import annotations

import numpy as np

from tickline._analysis.intervals import unsorted_union
from tickline._analysis.replay.graph import Graph
from tickline._analysis.run import Run

# The cost is about the same for every operator, but a short edge cannot hold a whole part of it. So
# it is shared out by the edges' lengths, each counted as at most this many times the mean part.
_LONGEST_PARTS = 2


def without_overhead(run: Run, graph: Graph, window: tuple[int, int]) -> Graph:
    """`window` is the time that the graph covers."""
    cost = graph.cost.copy()
    for steps in run.stepping_processes:
        start, end = (np.clip(x, *window) for x in (steps.bounds.start, steps.bounds.end))
        overhead = (steps.overhead_ns * ((end - start) / np.maximum(steps.total_ns, 1))).sum()
        detailed = unsorted_union(start[steps.overhead_ns > 0], end[steps.overhead_ns > 0])
        is_work = np.isin(graph.chain, run.waiting.threads_of(int(steps.bounds.track[0])))
        is_work &= ~graph.is_wait & (cost > 0) & detailed.covers(graph.time[graph.target])
        if overhead and len(edges := np.flatnonzero(is_work)):
            lengths = np.minimum(cost[edges], _LONGEST_PARTS * overhead / len(edges))
            cost[edges] -= (lengths * min(overhead / lengths.sum(), 1)).astype(np.int64)
    return graph._replace(cost=cost)
