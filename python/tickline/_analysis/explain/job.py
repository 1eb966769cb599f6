"""Combines the ranks of a job: who holds it up, and what all of them have in common."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tickline._analysis.collectives import host_collectives
from tickline._analysis.explain.checks.transfers import ASK_ALL_RANKS
from tickline._analysis.explain.diagnosis import Diagnosis, largest, mostly_in
from tickline._analysis.explain.hangs import Position, ranks_named
from tickline._analysis.intervals import union_of, union_of_rows
from tickline._analysis.run import Run
from tickline._analysis.steps.split import outside_collectives
from tickline._analysis.straggler import shared_steps
from tickline._text.phrases import percent
from tickline._text.units import format_time

# A straggler exceeds the other ranks by this share of their time, in this share of the steps.
_EXCESS_SHARE, _STEPS_SHARE = 0.25, 0.75
_LEAST_STEP_SHARE = 0.15  # and the excess is this share of a whole step
_NAMES_KEPT = 200


class RankFacts(NamedTuple):
    """What is kept of one rank's trace."""

    diagnoses: Sequence[Diagnosis]
    position: Position
    overview: str
    has_steps: bool
    working_ns: int
    steady_ns: int
    outside_by_step: Mapping[int, int]  # the time outside collectives
    code_per_step: Counter[str]  # the same time, by the user's code


def work_outside_collectives(run: Run) -> tuple[Mapping[int, int], Counter[str]]:
    """A job without steps is divided by its collectives, at which its ranks meet."""
    if run.steps is not None:
        by_step: Mapping[int, int] = outside_collectives([run.steps])
        during, threads = run.steady - run.in_collectives, run.main_threads
    else:
        rows = run.rows(host_collectives(run.timeline))
        meetings = union_of_rows(run.spans, rows)
        by_step = dict(enumerate((meetings.start[1:] - meetings.end[:-1]).tolist()))
        during = union_of(meetings.end[:-1], meetings.start[1:])
        threads = np.setdiff1d(run.main_threads, run.spans.track[rows])
    times = run.by_code(run.self_time(threads, during)).most_common(_NAMES_KEPT)
    return by_step, Counter({name: time // max(len(by_step), 1) for name, time in times})


def straggler(ranks: Mapping[int, RankFacts], is_partial: bool) -> Iterator[Diagnosis]:
    compared = {rank: facts for rank, facts in ranks.items() if facts.outside_by_step}
    steps = sorted(shared_steps(facts.outside_by_step for facts in compared.values()))
    if len(compared) < 2 or not steps:
        return
    times = np.array([[x.outside_by_step[step] for step in steps] for x in compared.values()])
    at = int(np.argmax(np.median(times, axis=1)))
    others = np.median(np.delete(times, at, axis=0), axis=0)
    excess, (rank, slowest) = times[at] - others, list(compared.items())[at]
    typical, step_ns = float(np.median(excess)), slowest.steady_ns / len(slowest.outside_by_step)
    is_usual = (excess > _EXCESS_SHARE * others).mean() >= _STEPS_SHARE
    if not is_usual or typical < _LEAST_STEP_SHARE * (step_ns if slowest.has_steps else 0):
        return

    beyond = slowest.code_per_step.copy()
    for other, facts in compared.items():
        if other != rank:
            beyond.subtract({k: v // (len(compared) - 1) for k, v in facts.code_per_step.items()})
    evidence = largest(beyond)
    share = percent(typical, float(np.median(others)))
    unit = "in a typical step" if slowest.has_steps else "between two collectives"
    role = "the straggler"
    advice = "The other ranks wait for it in every collective."
    if is_partial:
        role = "the slowest of the ranks that were read"
        advice = "A rank that is missing may be slower still; if none is, the others wait for this."
    yield Diagnosis(
        "straggler",
        share,
        f"Rank {rank} is {role}: {unit} it works {format_time(typical)} ({share}) longer "
        f"than the others{mostly_in(evidence)}.",
        f"{advice} Share that work out evenly, or check that rank's machine.",
        int(np.maximum(excess, 0).sum()),
        evidence,
        rank=rank,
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
