"""Changes to a graph that are given by periods of time, as `explain` needs them."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tickline._analysis.intervals import Union, unsorted_union
from tickline._analysis.tasks import group_rows
from tickline._model.columns import NO_ROWS, Events, Int32s, Int64s

if TYPE_CHECKING:
    from tickline._analysis.replay.graph import Graph
    from tickline._analysis.replay.model import Model


class Resource(Enum):
    """What threads compete for."""

    CORES = auto()
    GIL = auto()
    LOCKS = auto()


class Change(NamedTuple):
    """The work in each period on its track takes `factor` times as long."""

    track: Int32s | Int64s = NO_ROWS
    start: Int64s = NO_ROWS
    end: Int64s = NO_ROWS
    factor: float = 0
    ends_waits: bool = False  # in these periods, the threads no longer wait for anything either
    doubled_pools: Sequence[str] = ()  # these get twice the workers
    kept_ns: int = 0  # what takes the place of the work in each period takes this long
    plenty_of: Resource | None = None  # nothing waits for this any more

    @classmethod
    def of_spans(cls, spans: Events, rows: Int64s, *, ends_waits: bool = False) -> Change:
        return cls(spans.track[rows], spans.start[rows], spans.end(rows), 0, ends_waits)

    @classmethod
    def during(cls, tracks: Int64s, periods: Union, factor: float = 0) -> Change:
        start, end = (np.tile(times, len(tracks)) for times in (periods.start, periods.end))
        return cls(np.repeat(tracks, len(periods.start)), start, end, factor)

    @classmethod
    def of_all(cls, removals: Sequence[Change]) -> Change:
        """Several changes that only remove work, as one."""
        return cls(
            np.concatenate([each.track.astype(np.int64) for each in removals]),
            np.concatenate([each.start for each in removals]),
            np.concatenate([each.end for each in removals]),
        )


def changed(model: Model, change: Change) -> Graph:
    graph = model.graph
    source, cost = graph.source.copy(), graph.cost.copy()
    for chain, chosen in group_rows(model.chains.chain_of[change.track]):
        periods = unsorted_union(change.start[chosen], change.end[chosen])
        edges = np.flatnonzero(graph.chain == chain)
        arrival = graph.time[graph.target[edges]]
        # An edge's cost is the end of the time that it spans. The rest was spent waiting.
        removed = periods.overlap(arrival - cost[edges], arrival)
        cost[edges] -= np.rint(removed * (1 - change.factor)).astype(np.int64)
        if change.ends_waits and not model.chains.is_stream[chain]:
            waits = edges[graph.is_wait[edges] & periods.covers(arrival - 1)]
            source[waits], cost[waits] = len(model.chains), 0  # the node of the run's start
        if change.kept_ns:
            last = edges[~graph.is_wait[edges] & np.isin(arrival, periods.end)]
            ends, first = np.unique(graph.time[graph.target[last]], return_index=True)
            lengths = (periods.end - periods.start)[periods.end.searchsorted(ends)]
            cost[last[first]] += np.minimum(lengths, change.kept_ns)
    is_doubled = np.array([name in change.doubled_pools for name in graph.pool_names], bool)
    jobs = graph.jobs._replace(workers=graph.jobs.workers << is_doubled)
    return graph._replace(source=source, cost=cost, jobs=jobs)
