"""Combines the ranks of a job: who holds it up, and what all of them have in common."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tickline._analysis.collectives import host_collectives
from tickline._analysis.explain.account import Account
from tickline._analysis.explain.checks.hotspot import working_times
from tickline._analysis.explain.checks.transfers import ASK_ALL_RANKS
from tickline._analysis.explain.diagnosis import Diagnosis, largest, mostly_in, where
from tickline._analysis.explain.hangs import Position, ranks_named
from tickline._analysis.explain.lines import lines_during, with_time
from tickline._analysis.intervals import Union, union_of, union_of_rows
from tickline._analysis.lines.report import Line
from tickline._analysis.names import largest_first
from tickline._analysis.run import Run
from tickline._analysis.sliced_run import summed
from tickline._analysis.slices import Slice
from tickline._analysis.straggler import Basis, Pace, Straggler
from tickline._model.columns import Int64s
from tickline._text.phrases import percent
from tickline._text.units import format_rounded

_NAMES_KEPT = 200
# In the median step: how far the mean rank is ahead of the last one, over that one's time. On two
# cores, the ranks of benchmarks/diagnosed/healthy/equal_ranks.py reach 14%, which is under 3 ms.
_UNEVEN_SHARE, _FEWEST_STEPS = 0.15, 6
# A lead that is shorter than this may be the scheduler's doing, so it needs a larger share.
_JITTER_NS, _UNEVEN_SHARE_IN_JITTER = 4_000_000, 0.25
# Equal ranks look uneven when they lack cores. With three or four on two cores, the wait for the
# last rank was up to 1.4 times the wait for a core. A real imbalance has to exceed this factor.
_CORE_WAIT_FACTOR = 2
_UNITS = {
    "by_step": "in a typical step",
    "between_collectives": "between two collectives",
    "whole": "in all",
}


class RankFacts(NamedTuple):
    """What is kept of one rank's trace."""

    diagnoses: Sequence[Diagnosis]
    account: Account
    position: Position
    overview: str
    has_steps: bool
    pace: Pace
    code_per_step: Counter[str]  # the time outside collectives, by the user's code
    lines_per_step: Sequence[Line]  # and by line


def _meetings(run: Run) -> tuple[Int64s, Union]:
    """A job without steps is divided by its collectives, at which its ranks meet."""
    rows = run.rows(host_collectives(run.head))
    return rows, union_of_rows(run.spans, rows)


def _outside_collectives(run: Run) -> tuple[Int64s, Union]:
    """The threads that do a rank's own work, and when they do."""
    if run.steps is not None:
        return run.main_threads, run.steady - run.in_collectives
    rows, meetings = _meetings(run)
    threads = np.setdiff1d(run.main_threads, run.spans.track[rows])
    return threads, union_of(meetings.end[:-1], meetings.start[1:])


def code_outside_collectives(run: Run, part: Slice) -> Counter[str]:
    threads, during = _outside_collectives(run)
    return part.by_code(part.self_time(threads, during)) if during.length else Counter()


def _step_count(run: Run) -> int:
    return run.steady_steps or max(len(_meetings(run)[1].start) - 1, 1)


def code_per_step(run: Run) -> Counter[str]:
    times = summed(run.measured(code_outside_collectives)) or working_times(run).by_code
    steps = _step_count(run)
    return Counter({name: time // steps for name, time in largest_first(times)[:_NAMES_KEPT]})


def lines_per_step(run: Run) -> list[Line]:
    threads, during = _outside_collectives(run)
    if not during.length:
        threads, during = np.array([run.main_thread]), run.working
    return lines_during(run, threads, during, during.length // _step_count(run))


def _lines_beyond(ranks: Mapping[int, RankFacts], rank: int, total: int) -> list[Line]:
    """The lines on which this rank spends longer than the others, scaled to add up to `total`."""
    usual: Counter[tuple[str, int]] = Counter()
    for other in ranks.keys() - {rank}:
        usual.update({(x.file, x.line): x.time_ns for x in ranks[other].lines_per_step})
    beyond = [
        (excess, x)
        for x in ranks[rank].lines_per_step
        if (excess := x.time_ns - usual[x.file, x.line] // (len(ranks) - 1)) > 0
    ]
    whole = sum(excess for excess, _ in beyond)
    beyond.sort(key=lambda pair: -pair[0])
    return [with_time(line, excess * total // whole) for excess, line in beyond]


def _share_without_core(ranks: Mapping[int, RankFacts]) -> float:
    """The share of their time outside collectives for which the ranks waited for a core."""
    lines = [line for facts in ranks.values() for line in facts.lines_per_step]
    return sum(x.states.get("core", 0) for x in lines) / max(sum(x.time_ns for x in lines), 1)


def imbalance(ranks: Mapping[int, RankFacts]) -> Iterator[Diagnosis]:
    """For a job that has no straggler."""
    basis = Basis.of(facts.pace for facts in ranks.values())
    if len(basis.keys) < _FEWEST_STEPS or not all(x.pace.meets_others for x in ranks.values()):
        return
    times = np.array([basis.times(facts.pace) for facts in ranks.values()])
    longest, mean = times.max(axis=0), times.mean(axis=0)
    least = _UNEVEN_SHARE if np.median(longest - mean) > _JITTER_NS else _UNEVEN_SHARE_IN_JITTER
    if np.median((longest - mean) / np.maximum(longest, 1)) < least:
        return
    cost, first = int((longest - mean).sum()), next(iter(ranks.values()))
    if cost < _CORE_WAIT_FACTOR * _share_without_core(ranks) * mean.sum():
        return
    share, evidence = percent(cost, longest.sum()), largest(first.code_per_step)
    whole = sum(line.time_ns for line in first.lines_per_step)
    yield Diagnosis(
        "imbalance",
        share,
        f"The ranks' work is uneven, and which one is last keeps changing. Waiting for it takes "
        f"{share} of the time outside collectives. The work is {where(evidence)}.",
        "Give the ranks equal work in each step, for example by batching inputs of similar length, "
        "or by packing them to a fixed number of tokens.",
        cost,
        evidence,
        lines=[with_time(x, x.time_ns * cost // whole) for x in first.lines_per_step],
    )


def straggler(ranks: Mapping[int, RankFacts], lagging: Straggler | None) -> Iterator[Diagnosis]:
    if lagging is None or lagging.rank not in ranks:
        return
    beyond = ranks[lagging.rank].code_per_step.copy()
    for other, facts in ranks.items():
        if other != lagging.rank:
            beyond.subtract({k: v // (len(ranks) - 1) for k, v in facts.code_per_step.items()})
    evidence, (excess, others) = largest(beyond), lagging._usual_ns
    share = percent(excess, others)
    role = "the straggler"
    advice = "The other ranks wait for it in every collective."
    if lagging._basis == "whole":
        advice = "The job lasts until it is done."
    if lagging.partial:
        role = "the slowest of the ranks that were read"
        advice = "A rank that is missing may be slower still; if none is, the others wait for this."
    yield Diagnosis(
        "straggler",
        share,
        f"Rank {lagging.rank} is {role}: {_UNITS[lagging._basis]} it works "
        f"{format_rounded(excess)} ({share}) longer than the others{mostly_in(evidence)}.",
        f"{advice} Remove that work or do it in the background, or check that rank's machine. "
        "Sharing it out among the ranks saves less.",
        lagging.excess_ns,
        evidence,
        saves_cost=True,
        rank=lagging.rank,
        lines=_lines_beyond(ranks, lagging.rank, lagging.excess_ns),
    )


def merged(
    ranks: Mapping[int, RankFacts], blamed: int | None, is_partial: bool
) -> Iterator[Diagnosis]:
    """The ranks' own diagnoses, with those that several ranks share given once.

    The hotspot is that of the rank that is `blamed` for holding up the others, if there is one.
    """
    alike: dict[object, dict[int, Diagnosis]] = defaultdict(dict)
    for rank, facts in ranks.items():
        for diagnosis in facts.diagnoses:
            is_general = diagnosis.code in ("hotspot", "exposed_communication", "too_few_cores")
            subject = () if is_general else tuple(diagnosis.names[:1])
            alike[diagnosis.code, subject].setdefault(rank, diagnosis)
    for by_rank in alike.values():
        rank = max(by_rank, key=lambda rank: by_rank[rank].cost_ns)
        worst = by_rank[rank]
        if worst.code == "exposed_communication":
            # What only some ranks spend in collectives is their wait for the rest.
            if len(by_rank) == len(ranks):
                least = min(by_rank.values(), key=lambda diagnosis: diagnosis.cost_ns)
                advice = least.advice if is_partial else least.advice.replace(ASK_ALL_RANKS, "")
                yield least._replace(advice=advice)
        elif worst.code == "too_few_cores" and len(by_rank) < len(ranks):
            continue  # the scheduler gave this rank's turn to another
        elif worst.code == "hotspot":
            yield by_rank.get(-1 if blamed is None else blamed, worst)
        elif len(by_rank) == len(ranks):
            yield worst
        else:
            message = f"On {ranks_named(sorted(by_rank))}: {worst.message}"
            yield worst._replace(message=message, rank=rank)
