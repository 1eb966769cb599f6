"""`tickline explain` and `tickline.explain`: runs every check, and ranks what they find."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tickline._analysis.base import Analysis
from tickline._analysis.combining import Combining, Job
from tickline._analysis.detail import detail_notes
from tickline._analysis.devices.graphs import graph_notes
from tickline._analysis.explain import hangs, job
from tickline._analysis.explain.account import NO_ACCOUNT, account_of, phases_in
from tickline._analysis.explain.checks.hotspot import hotspot, times_in
from tickline._analysis.explain.checks.registry import checks_for
from tickline._analysis.explain.lagging import imbalance, straggler
from tickline._analysis.explain.ranking import problems_among, ranked, with_main_lines
from tickline._analysis.explain.report import Explanation
from tickline._analysis.result import Result
from tickline._analysis.run import Run
from tickline._analysis.steps.split import step_notes
from tickline._analysis.straggler import Pace, Straggler, if_lagging, slowest_rank
from tickline._analysis.whole_job import notes_of_job
from tickline._model.lacks import lacks_of
from tickline._model.notes import Note, merge_notes
from tickline._text.phrases import counted
from tickline._text.units import format_rounded

if TYPE_CHECKING:
    from tickline._analysis.requests.units import Requests

_NOTABLE_SHARE = 0.1  # of the run, for the overview to mention it
_LEAST_WORK_NS = 100_000_000  # a program that died sooner has nothing to be told but that


class Explain(Analysis):
    needs_arguments = True  # for input shapes

    def answer(self, run: Run) -> Explanation:
        return explain(run)

    def combining(self) -> Combining:
        return ExplainJob()


class ExplainJob(Combining):
    def details(self, result: Result) -> object:
        return result._facts if isinstance(result, Explanation) else None

    def answer(self, job: Job) -> Explanation:
        """Of several files of one rank, such as its cycles, the last is explained."""
        found = {rank: facts for rank, facts in job.details if facts}
        return _explain_job(found, job.slowest, job.notes)


def explain(run: Run) -> Explanation:
    if run.served:
        return _explain_server(run, run.served)
    parts = {rank or 0: own for rank, own in run.by_rank().items()}
    if not parts and len(run.samples):
        parts = {0: run}
    ranks = {rank: _examine(own) for rank, own in parts.items()}
    of_steps = (note for own in parts.values() for note in step_notes(own.stepping_processes))
    of_detail = next(filter(None, map(detail_notes, parts.values())), [])  # ranks hardly differ
    notes = merge_notes(
        [*notes_of_job(run.head, run.notes), *of_steps, *of_detail, *graph_notes(run)]
    )
    paces = {rank: facts.pace for rank, facts in ranks.items()} if len(ranks) > 1 else {}
    return _explain_job(ranks, slowest_rank(paces, lacks_of(notes).ranks), notes)


def _explain_server(run: Run, requests: Requests) -> Explanation:
    from tickline._analysis.explain import server
    from tickline._analysis.requests.report import request_notes

    checks, measures = checks_for(run)
    run.measure(*measures)
    account = server.account_of_requests(requests)
    found = server.diagnose(requests, account, [x for check in checks for x in check(run)])
    notes = merge_notes([*run.notes, *request_notes(run)])
    overview = server.overview_of(requests)
    return Explanation(list(map(with_main_lines, found)), [], notes, overview, account)


def _examine(run: Run) -> job.RankFacts:
    checks, measures = checks_for(run)
    run.measure(times_in, phases_in, job.code_outside_collectives, *measures)
    account, found = NO_ACCOUNT, []
    if not run.lacks.died or (run.whole - run.importing).length >= _LEAST_WORK_NS:
        account, phases = account_of(run), run.by_phase.values()
        found = problems_among(run, [x for check in checks for x in check(run)])
        for own in phases:
            found += problems_among(own, [x for check in checks_for(own)[0] for x in check(own)])
        for own in phases or [run]:
            found += [x._replace(phase=own.phase) for x in hotspot(own, account)]
    return job.RankFacts(
        diagnoses=found,
        account=account,
        position=hangs.position_of(run),
        overview=_overview(run),
        has_steps=run.steps is not None,
        pace=Pace.of(run),
        code_per_step=job.code_per_step(run),
        lines_per_step=job.lines_per_step(run),
        kernels=job.kernels_per_step(run),
    )


def _overview(run: Run) -> str:
    if run.lacks.usual_stretches:
        return _kept_overview(run)
    length = run.whole.length
    sentence = f"The run took {format_rounded(length)}"
    if run.lacks.died or run.lacks.was_killed:
        how = "died of an uncaught exception" if run.lacks.died else "was killed or crashed"
        sentence = f"The program {how} after {format_rounded(length)}"
    if run.importing.length > _NOTABLE_SHARE * length:
        sentence += f", of which imports took {format_rounded(run.importing.length)}"
    if run.unrecorded.length > _NOTABLE_SHARE * length:
        sentence += f". Of that, {format_rounded(run.unrecorded.length)} is not in the recording"
    if run.steps is None:
        return f"{sentence}."
    if run.serves_model:
        return " ".join([f"{sentence}.", *map(_phase_overview, run.by_phase.values())])
    median = format_rounded(float(np.median(run.steps.plain_ns[~run.steps.is_warm_up])))
    sentence += f". It has {counted(run.steady_steps, 'steady step')}, with a median of {median}"
    if warm_up := int(run.steps.is_warm_up.sum()):
        sentence += f", after {counted(warm_up, 'warm-up step')}"
    return f"{sentence}."


def _kept_overview(run: Run) -> str:
    if run.steps is None:
        return "The stretches that were kept have no whole step or request."
    times = run.steps.total_ns
    median, slowest = format_rounded(float(np.median(times))), format_rounded(times.max())
    return (
        f"The stretches that were kept have {counted(len(times), 'step')}, with a median of "
        f"{median}. The slowest took {slowest}."
    )


def _phase_overview(run: Run) -> str:
    assert run.steps is not None
    steps, median = counted(run.steady_steps, f"{run.phase} step"), np.median(run.steps.total_ns)
    sentence = f"It has {steps}, with a median of {format_rounded(float(median))}"
    tokens = [batch.tokens or 0 for batch in run.steps.bounds.batches]
    if all(tokens) and run.steady_ns:
        sentence += f" and {1e9 * sum(tokens) / run.steady_ns:,.0f} tokens a second"
        if any(batch.gap_ns for batch in run.steps.bounds.batches):
            sentence += ", counting the gaps before them"
    return f"{sentence}."


def _explain_job(
    ranks: Mapping[int, job.RankFacts], slowest: Straggler | None, notes: Sequence[Note]
) -> Explanation:
    if not ranks:
        return Explanation([], [], notes)
    first = next(iter(ranks.values()))
    positions = {rank: facts.position for rank, facts in ranks.items()}
    stuck = list(hangs.hang(positions, first.has_steps))
    is_unfinished = stuck or any(x.is_live or x.was_killed for x in positions.values())
    places = hangs.places_of(positions) if is_unfinished else []
    if len(ranks) == 1:
        found = ranked(stuck, first.diagnoses, lacks_of(notes))
        return Explanation(found, places, notes, first.overview, first.account, first)

    is_partial = lacks_of(notes).ranks
    slow = list(straggler(ranks, if_lagging(slowest)))
    uneven = [] if slow else list(imbalance(ranks, slowest))
    blamed = next((x.rank for x in [*stuck, *slow] if x.rank in ranks), None)
    if blamed is None and uneven and slowest:
        blamed = slowest.rank  # the others' heaviest work may be their wait for it
    found = list(job.merged(ranks, blamed, is_partial))
    if slow:
        # What only the straggler suffers from explains its lag, so it is listed after that.
        cost = slow[0].cost_ns
        found = [
            x._replace(cost_ns=min(x.cost_ns, cost)) if x.rank == slow[0].rank else x for x in found
        ]
    else:
        found += uneven
    if stuck:  # the wait in the last collective is the hang, and not a problem of its own
        found = [diagnosis for diagnosis in found if diagnosis.code != "exposed_communication"]
    read = counted(len(ranks), "rank") + (", and others may be missing" if is_partial else "")
    overview = f"{read}. {first.overview}"
    account = (first if blamed is None else ranks[blamed]).account
    return Explanation(
        ranked(stuck, [*slow, *found], lacks_of(notes)), places, notes, overview, account
    )
