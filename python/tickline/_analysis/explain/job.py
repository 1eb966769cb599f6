"""What is kept of each rank of a job, and the findings that its ranks have in common."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tickline._analysis.collectives import host_collectives
from tickline._analysis.devices.kernels import compute_kernels
from tickline._analysis.explain.account import Account
from tickline._analysis.explain.blame import by_name
from tickline._analysis.explain.checks.hotspot import working_times
from tickline._analysis.explain.checks.transfers import ASK_ALL_RANKS
from tickline._analysis.explain.diagnosis import Diagnosis
from tickline._analysis.explain.hangs import Position, ranks_named
from tickline._analysis.explain.lines import lines_during
from tickline._analysis.intervals import Union, union_of, union_of_rows
from tickline._analysis.lines.report import Line
from tickline._analysis.names import largest_first
from tickline._analysis.run import Run
from tickline._analysis.sliced_run import summed
from tickline._analysis.slices import Slice
from tickline._analysis.straggler import Pace
from tickline._model.columns import Int64s

_NAMES_KEPT = 200


class Kernels(NamedTuple):
    """What a rank's device computes in a step."""

    times: Counter[str]
    number: float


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
    kernels: Kernels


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


def kernels_per_step(run: Run) -> Kernels:
    spans, rows, steps = run.spans, run.rows(compute_kernels(run.head)), _step_count(run)
    times = run.steady.overlap(spans.start[rows], spans.end(rows))
    heaviest = largest_first(by_name(run, times, rows))[:_NAMES_KEPT]
    return Kernels(
        Counter({name: time // steps for name, time in heaviest}), (times > 0).sum() / steps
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
            is_general |= diagnosis.in_kernels or diagnosis.code == "first_use"
            subject = () if is_general else tuple(diagnosis.names[:1])
            alike[diagnosis.code, diagnosis.phase, subject].setdefault(rank, diagnosis)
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
