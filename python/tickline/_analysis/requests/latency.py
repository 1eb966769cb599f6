"""What requests would take if some of their turns and awaits were shorter."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tickline._analysis.intervals import Union, unsorted_union
from tickline._analysis.requests.units import Requests, percentile
from tickline._model.columns import Int64s

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SLOWEST = 25  # of a route's requests are always replayed


class Savings(NamedTuple):
    """For each turn, in nanoseconds. A negative saving makes it longer."""

    running: NDArray[Any]
    awaiting: NDArray[Any]  # before the turn
    off_loop: NDArray[Any]  # this much of it would still be spent, but would hold up no other

    @classmethod
    def none(cls, requests: Requests) -> Savings:
        return cls(*np.zeros((3, len(requests.turns))))

    @classmethod
    def during(cls, requests: Requests, periods: Union, share: float = 1) -> Savings:
        """This share of periods that come from `Turns.on_strands`."""
        turns, everything = requests.turns, slice(None)
        ready = turns.start - requests.waits.late_ns
        times = turns.start, turns.end, ready - requests.waits.awaited_ns, ready
        edges = [turns.end_to_end(everything, x, by_strand=True) for x in times]
        running, awaiting = periods.overlap(*edges[:2]), periods.overlap(*edges[2:])
        return cls(share * running, share * awaiting, np.zeros(len(turns)))

    def plus(self, other: Savings) -> Savings:
        return Savings(*map(np.add, self, other))


class Latency(NamedTuple):
    """That of each request of one route, as it is and as it would be."""

    recorded: Int64s
    predicted: Int64s

    def percentiles(self, percent: int) -> tuple[int, int]:
        return percentile(self.recorded, percent), percentile(self.predicted, percent)


def predict(requests: Requests, savings: Savings, route: int) -> Latency:
    """A wait for the loop, or for a pool's thread, is taken to shrink as the work there does."""
    turns, chosen = requests.turns, requests.examined[route]
    running = np.minimum(savings.running, turns.duration)
    steady, in_pool = requests.is_steady[turns.request], ~turns.is_on_loop & (turns.strand > 0)
    load = np.ones(len(turns))
    for rows, saved in ((turns.is_on_loop, running + savings.off_loop), (in_pool, running)):
        relief = saved[rows & steady].sum() / max(turns.duration[rows & steady].sum(), 1)
        load[rows] = max(1 - relief, 0)
    savings = savings._replace(running=running)
    own = np.flatnonzero(requests.route == route)
    before, is_steady = requests.duration[own], requests.is_steady[own]
    chosen = np.union1d(chosen, own[is_steady][np.argsort(before[is_steady])[-_SLOWEST:]])
    chosen = chosen[np.argsort(requests.duration[chosen])]
    replayed = [_replayed(requests, at, savings, load) for at in chosen.tolist()]
    ratios = np.array(replayed) / np.maximum(requests.duration[chosen], 1)
    # A request that was not replayed changes as the next longer one that was.
    ratio = ratios[np.minimum(requests.duration[chosen].searchsorted(before), len(chosen) - 1)]
    return Latency(before, np.rint(before * np.where(is_steady, ratio, 1)).astype(np.int64))


class _Turn(NamedTuple):
    start: int
    end: int
    previous: int  # among the turns of its request
    strand: int
    parent: int
    is_on_loop: bool
    late: int
    follows_child: bool
    saved_running: float
    saved_awaiting: float


def _replayed(requests: Requests, request: int, savings: Savings, load: NDArray[Any]) -> float:
    """Each turn follows what it awaited: a strand that it had started, or else so much time."""
    turns, waits, rows = requests.turns, requests.waits, requests.turns.of_request(request)
    columns = turns.start, turns.end, turns.previous, turns.strand, turns.parent, turns.is_on_loop
    columns += waits.late_ns, waits.follows_child, savings.running, savings.awaiting  # type: ignore[assignment]
    own = [
        _Turn(*x) for x in zip(*(x[rows.start : rows.stop].tolist() for x in columns), strict=True)
    ]
    arrived = float(requests.start[request])
    starts: list[float] = []
    ends: list[float] = []
    latest: dict[int, int] = {}  # by strand
    children: dict[int, list[int]] = {}  # by strand: its children's turns since its own latest
    for at, turn in enumerate(own):
        late = turn.late * float(load[rows.start + at])
        awaited, parent = children.pop(turn.strand, []), latest.get(turn.parent)
        if turn.previous >= 0:
            previous = turn.previous - rows.start
            ready = ends[previous]
            if turn.follows_child and awaited and not turn.saved_awaiting:
                ready = max(ready, *map(ends.__getitem__, awaited))
            else:
                ready += max(turn.start - turn.late - own[previous].end - turn.saved_awaiting, 0)
        elif turn.strand and parent is not None:
            ready = ends[parent] + turn.start - turn.late - own[parent].end
        else:
            ready = arrived
        starts.append(ready + late)
        ends.append(starts[-1] + turn.end - turn.start - turn.saved_running)
        latest[turn.strand] = at
        if turn.strand:
            children.setdefault(turn.parent, []).append(at)

    last = max(range(len(own)), key=lambda at: own[at].end)
    latency = ends[last] - arrived + int(requests.end[request]) - own[last].end
    return max(latency - (0 if own[0].is_on_loop else _saved_in_pools(own[1:])), 0)


def _saved_in_pools(work: list[_Turn]) -> int:
    """A request that has a thread to itself is taken to wait there for all its pool work."""
    if not any(turn.saved_running for turn in work):
        return 0
    start, end, saved = np.array([(x.start, x.end, x.saved_running) for x in work], np.int64).T
    return unsorted_union(start, end).length - unsorted_union(start, end - saved).length
