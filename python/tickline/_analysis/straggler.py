"""Which rank holds the others up. Every command, and the page, takes its answer from here.

Ranks in lockstep have equal step times, since the faster ones spend the difference in collectives.
So they are compared by their time outside collectives.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from statistics import median_high, median_low
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickline._analysis.collectives import collectives, host_collectives
from tickline._analysis.devices.kernels import Trait, with_trait
from tickline._analysis.intervals import union_of_rows
from tickline._analysis.names import ANNOTATION_KINDS, labels_matching
from tickline._analysis.run import Run
from tickline._analysis.sliced_run import summed
from tickline._model.columns import Int64s
from tickline._model.trace import rows_labelled
from tickline._text.phrases import counted, listed
from tickline._text.units import format_share, format_time

_UNKNOWN = "Ranks may be missing, so the job's straggler is not known."
# A rank lags if it exceeds the others by a large share of a step in most steps, or on average by a
# small share that is far beyond the noise. On two cores, one of two equal ranks was up to 7% slower
# on average, by 10% in half of its steps (benchmarks/diagnosed/healthy/equal_ranks.py).
_LARGE_SHARE, _MOST_STEPS = 0.15, 0.75
_SMALL_SHARE, _STANDARD_ERRORS = 0.05, 6
_SENDS = re.compile(r"^(gloo|mpi|ucc|nccl):(send|recv)")


class Pace(NamedTuple):
    """One rank's time outside collectives, divided in each way that its trace allows."""

    by_step: Counter[int]  # the steady steps, by their numbers
    between_collectives: Counter[int]  # on the host; start-up comes before the first
    whole: Counter[int]  # a single entry
    in_collectives_ns: int  # in the mean steady step
    sends: bool = False  # to single ranks, as the stages of a pipeline do

    @property
    def meets_others(self) -> bool:
        return bool(self.in_collectives_ns or self.between_collectives)

    @classmethod
    def of(cls, run: Run) -> Pace:
        by_step: Counter[int] = Counter()
        waited = 0
        for times in run.stepping_processes:
            steady = ~times.is_warm_up
            if times.bounds.first_start_is_estimated and steady[1:].any():
                steady[0] = False  # ranks must not differ by how their start-up was cut off
            outside = np.maximum(times.plain_ns - times.collective_ns, 0)[steady].tolist()
            for number, time in zip(times.bounds.number[steady].tolist(), outside, strict=True):
                by_step[number] += time
            waited += int(times.collective_ns[steady].sum())
        spans, head = run.spans, run.head
        meetings = union_of_rows(spans, rows_labelled(spans, host_collectives(head)))
        between = Counter(dict(enumerate((meetings.start[1:] - meetings.end[:-1]).tolist())))
        whole = run.recorded.length if len(spans) else 0
        whole -= union_of_rows(spans, rows_labelled(spans, collectives(head))).length
        sending = with_trait(head, Trait.SENDS) | labels_matching(head, _SENDS, *ANNOTATION_KINDS)
        sends = len(rows_labelled(spans, sending)) > 0
        return cls(by_step, between, Counter({0: whole}), waited // max(len(by_step), 1), sends)

    @classmethod
    def by_rank(cls, parts: Iterable[tuple[int, Pace]]) -> dict[int, Pace]:
        """Several files of one rank, such as its cycles, are taken together."""
        groups = defaultdict(list)
        for rank, pace in parts:
            groups[rank].append(pace)
        return {
            rank: cls(
                summed(x.by_step for x in own),
                summed(x.between_collectives for x in own),
                summed(x.whole for x in own),
                own[-1].in_collectives_ns,
                own[-1].sends,
            )
            for rank, own in groups.items()
        }


class Basis(NamedTuple):
    """What all the ranks have, so that one which recorded more does not look slower."""

    field: str  # of Pace
    keys: list[int]

    @classmethod
    def of(cls, paces: Iterable[Pace]) -> Basis:
        paces = list(paces)
        marked = [set(pace.by_step) for pace in paces if pace.by_step]
        if marked and (steps := set.intersection(*marked)):
            return cls("by_step", sorted(steps))
        if shared := min((len(pace.between_collectives) for pace in paces), default=0):
            return cls("between_collectives", list(range(shared)))
        return cls("whole", [0])

    @property
    def steps(self) -> int:
        return len(self.keys) if self.field == "by_step" else 0

    def times(self, pace: Pace) -> list[int]:
        return list(map(getattr(pace, self.field).__getitem__, self.keys))


@dataclass(frozen=True)
class Straggler:
    """The slowest rank. It is the job's straggler only if it lags."""

    rank: int
    outside_collectives_ns: int
    excess_ns: int  # over the median of the other ranks
    steps: int  # how many were compared; 0 without steps
    partial: bool  # ranks may be missing, so it is only the slowest of those that were read
    _lags: bool
    _usual_ns: tuple[float, float]  # in a typical step: its excess, and the others' time
    _basis: str
    _stage: tuple[int, ...] = ()  # it and its replicas, if a whole stage of a pipeline is slow

    def to_dict(self) -> dict[str, int]:
        shown = {key: value for key, value in vars(self).items() if not key.startswith("_")}
        return {key: value for key, value in shown.items() if key != "partial" or value}


def slowest_rank(paces: Mapping[int, Pace], partial: bool) -> Straggler | None:
    """None if all the ranks take equally long."""
    basis = Basis.of(paces.values())
    by_rank = {rank: own for rank, pace in paces.items() if sum(own := basis.times(pace)) > 0}
    if len({sum(own) for own in by_rank.values()}) < 2:
        return None
    ranks, times = list(by_rank), np.array(list(by_rank.values()))
    totals: list[int] = times.sum(axis=1).tolist()

    def judged(at: int) -> Straggler:
        others = np.median(np.delete(times, at, axis=0), axis=0)
        excess = times[at] - others
        whole = times[at] + (paces[ranks[at]].in_collectives_ns if basis.steps else 0)
        total_excess = totals[at] - whole_median(totals[:at] + totals[at + 1 :])
        lags = total_excess > 0 and _lags(excess, whole)
        usual = float(np.median(excess)), float(np.median(others))
        return Straggler(
            ranks[at], totals[at], total_excess, basis.steps, partial, lags, usual, basis.field
        )

    # One long pause makes a rank the slowest in all, but not the one that is usually waited for.
    usually_slowest = judged(int(np.argmax(np.median(times, axis=1))))
    slowest = usually_slowest if usually_slowest._lags else judged(int(np.argmax(totals)))
    is_pipeline = basis.steps and all(pace.sends for pace in paces.values())
    if is_pipeline and slowest.rank in (stage := _slow_stage(ranks, times.mean(axis=1))):
        return replace(slowest, _lags=False, _stage=stage)
    return slowest


def _slow_stage(ranks: list[int], means: NDArray[np.float64]) -> tuple[int, ...]:
    """The slower ranks, if they stand apart and are placed as the replicas of one stage would be.

    A launcher numbers those in a row or at equal distances, perhaps in blocks of one size.
    """
    ordered = np.sort(means)
    at = int(np.argmax(ordered[1:] / ordered[:-1]))
    slow = np.sort(np.array(ranks)[means > ordered[at]])
    stands_apart = ordered[at + 1] - ordered[at] > _LARGE_SHARE * ordered[at + 1]
    if not stands_apart or len(slow) < 2 or len(ranks) % len(slow):
        return ()
    stages = len(ranks) // len(slow)
    sizes = (size for size in range(1, len(slow) + 1) if len(slow) % size == 0)
    is_regular = any(len(set(slow // size % stages)) == 1 for size in sizes)
    return tuple(slow.tolist()) if is_regular else ()


def _lags(excess: NDArray[np.float64], whole: Int64s) -> bool:
    if (excess > _LARGE_SHARE * whole).mean() >= _MOST_STEPS:
        return True
    if len(excess) < 2 or excess.mean() < _SMALL_SHARE * whole.mean():
        return False
    return bool(excess.mean() > _STANDARD_ERRORS * excess.std(ddof=1) / np.sqrt(len(excess)))


def slowest_of_run(run: Run, partial: bool) -> Straggler | None:
    """For a trace that holds several ranks."""
    paces = {rank or 0: Pace.of(own) for rank, own in run.by_rank().items()}
    return slowest_rank(paces, partial)


def if_lagging(slowest: Straggler | None) -> Straggler | None:
    return slowest if slowest and slowest._lags else None


def is_far_behind(slowest: Straggler) -> bool:
    """Whether it lost much time in all, even if too few steps show it to lag consistently."""
    return slowest.excess_ns > _LARGE_SHARE * slowest.outside_collectives_ns


def straggler_sentence(slowest: Straggler | None, unit: str | None, partial: bool) -> str:
    if slowest is None and partial:
        return _UNKNOWN
    if slowest is None:
        return "No rank spent longer than the others outside collectives."
    time, excess = slowest.outside_collectives_ns, slowest.excess_ns
    over = counted(slowest.steps, "steady step")
    if not slowest.steps:
        over = "its trace" if slowest._basis == "whole" else "its run after start-up"
    who = "The straggler" if slowest._lags else "No rank was shown to lag consistently. The slowest"
    if slowest._stage:
        who = (
            f"Ranks {listed(slowest._stage)} all lag, as one stage of a pipeline does. The slowest"
        )
    if partial:
        who = f"{_UNKNOWN} The slowest of those read"
    return (
        f"{who} is rank {slowest.rank}: over {over} it spent {format_time(time, unit)} "
        f"outside collectives, {format_time(excess, unit)} "
        f"({format_share(excess, time - excess)}) more than the others' median."
    )


def whole_median(values: list[int]) -> int:
    return (median_low(values) + median_high(values)) // 2
