"""Combines the ranks of a job: who holds it up, and what all of them have in common."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tickline._analysis.collectives import host_collectives
from tickline._analysis.explain.checks.hotspot import working_times
from tickline._analysis.explain.checks.transfers import ASK_ALL_RANKS
from tickline._analysis.explain.diagnosis import Diagnosis, largest, mostly_in
from tickline._analysis.explain.hangs import Position, ranks_named
from tickline._analysis.intervals import Union, union_of, union_of_rows
from tickline._analysis.names import largest_first
from tickline._analysis.run import Run
from tickline._analysis.sliced_run import summed
from tickline._analysis.slices import Slice
from tickline._analysis.straggler import Straggler
from tickline._model.columns import Int64s
from tickline._text.phrases import percent
from tickline._text.units import format_time

_NAMES_KEPT = 200
_UNITS = {
    "by_step": "in a typical step",
    "between_collectives": "between two collectives",
    "whole": "in all",
}


class RankFacts(NamedTuple):
    """What is kept of one rank's trace."""

    diagnoses: Sequence[Diagnosis]
    position: Position
    overview: str
    has_steps: bool
    code_per_step: Counter[str]  # the time outside collectives, by the user's code


def _meetings(run: Run) -> tuple[Int64s, Union]:
    """A job without steps is divided by its collectives, at which its ranks meet."""
    rows = run.rows(host_collectives(run.head))
    return rows, union_of_rows(run.spans, rows)


def code_outside_collectives(run: Run, part: Slice) -> Counter[str]:
    if run.steps is not None:
        return part.by_code(part.self_time(run.main_threads, run.steady - run.in_collectives))
    rows, meetings = _meetings(run)
    if len(meetings.start) < 2:
        return Counter()
    threads = np.setdiff1d(run.main_threads, run.spans.track[rows])
    return part.by_code(part.self_time(threads, union_of(meetings.end[:-1], meetings.start[1:])))


def code_per_step(run: Run) -> Counter[str]:
    times = summed(run.measured(code_outside_collectives)) or working_times(run).by_code
    steps = run.steady_steps or max(len(_meetings(run)[1].start) - 1, 1)
    return Counter({name: time // steps for name, time in largest_first(times)[:_NAMES_KEPT]})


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
        f"Rank {lagging.rank} is {role}: {_UNITS[lagging._basis]} it works {format_time(excess)} "
        f"({share}) longer than the others{mostly_in(evidence)}.",
        f"{advice} Share that work out evenly, or check that rank's machine.",
        lagging.excess_ns,
        evidence,
        rank=lagging.rank,
    )


def merged(
    ranks: Mapping[int, RankFacts], slow_rank: int | None, is_partial: bool
) -> Iterator[Diagnosis]:
    """The ranks' own diagnoses, with those that several ranks share given once."""
    alike: dict[object, dict[int, Diagnosis]] = defaultdict(dict)
    for rank, facts in ranks.items():
        for diagnosis in facts.diagnoses:
            is_general = diagnosis.code in ("hotspot", "exposed_communication")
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
        elif worst.code == "hotspot":
            yield by_rank.get(-1 if slow_rank is None else slow_rank, worst)
        elif len(by_rank) == len(ranks):
            yield worst
        else:
            message = f"On {ranks_named(sorted(by_rank))}: {worst.message}"
            yield worst._replace(message=message, rank=rank)
