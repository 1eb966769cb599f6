"""`tickline explain` and `tickline.explain`: runs every check, and ranks what they find."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tickline._analysis.base import Analysis
from tickline._analysis.explain import hangs, job
from tickline._analysis.explain.checks import tiny_operators
from tickline._analysis.explain.checks.data import data_wait
from tickline._analysis.explain.checks.devices import idle_devices
from tickline._analysis.explain.checks.event_loops import event_loop_blocked
from tickline._analysis.explain.checks.hotspot import hotspot
from tickline._analysis.explain.checks.memory import memory_growth
from tickline._analysis.explain.checks.pauses import garbage_collection, recompile
from tickline._analysis.explain.checks.pools import pools
from tickline._analysis.explain.checks.recomputation import recomputation
from tickline._analysis.explain.checks.slow_steps import slow_step
from tickline._analysis.explain.checks.transfers import copying, exposed_communication
from tickline._analysis.explain.diagnosis import Diagnosis
from tickline._analysis.explain.report import Explanation
from tickline._analysis.explain.savings import with_savings
from tickline._analysis.result import Result
from tickline._analysis.run import Run
from tickline._analysis.steps.split import step_notes
from tickline._analysis.summary.totals import Summary
from tickline._analysis.whole_job import notes_of_job
from tickline._model.notes import Note, make_note, may_lack_ranks, merge_notes
from tickline._model.stored import OnProgress, StoredTrace
from tickline._model.trace import Timeline, Trace, timeline_of
from tickline._text.phrases import counted
from tickline._text.units import format_time

Check = Callable[[Run], Iterable[Diagnosis]]

# Of two diagnoses with equal costs, the one from the earlier check comes first.
_CHECKS: list[Check] = [
    *(data_wait, recompile, garbage_collection, slow_step, idle_devices, exposed_communication),
    *(copying, memory_growth, pools, event_loop_blocked, recomputation),
]

_NEGLIGIBLE_SHARE = 0.03  # of the working time
_MOST_PROBLEMS = 5
_NOTABLE_IMPORT_SHARE = 0.1


class Explain(Analysis):
    needs_arguments = True  # for input shapes

    def answer(self, trace: Trace) -> Result:
        return explain(trace)

    def answer_stored(
        self, stored: StoredTrace, on_progress: OnProgress | None = None
    ) -> tuple[Result, Timeline]:
        if (slices := stored.slices()) is None:
            return super().answer_stored(stored, on_progress)
        return explain_slices(slices)[1:]

    def details(self, result: Result) -> object:
        return result._facts if isinstance(result, Explanation) else None

    def combine(self, ranks: Sequence[tuple[int, Any]], notes: Sequence[Note]) -> Explanation:
        """Of several files of one rank, such as its cycles, the last is explained."""
        return _explain_job({rank: facts for rank, facts in ranks if facts}, notes)


def explain(trace: Trace) -> Explanation:
    return _explain(timeline_of(trace), None)


def explain_slices(slices: Iterator[Timeline]) -> tuple[Summary, Explanation, Timeline]:
    """In one pass and in bounded memory: the summary, the explanation, and its outline."""
    from tickline._analysis.outline import Outline
    from tickline._analysis.summary.sliced import summarize_slices

    outline = Outline(with_longest=True)
    tallies: dict[int | None, tiny_operators.Tally] = {}

    def observed(part: Timeline) -> Timeline:
        if tiny_operators.has_operators(part):
            for rank, own in _by_rank(part).items():
                run = Run(own)
                total = tallies.setdefault(rank, tiny_operators.Tally(Counter(), Counter()))
                total.add(tiny_operators.tally(run, run.whole - run.importing))
        return outline.add(part)

    summary = summarize_slices(map(observed, slices))
    timeline = outline.timeline()
    timeline = timeline.replace(notes=[*timeline.notes, make_note("explained_in_slices")])
    return summary, _explain(timeline, tallies), timeline


def _explain(
    timeline: Timeline, tallies: Mapping[int | None, tiny_operators.Tally] | None
) -> Explanation:
    """`tallies` come with an outline, which does not have the operators that they count."""
    ranks, notes = {}, list(notes_of_job(timeline))
    for rank, own in _by_rank(timeline).items():
        run = Run(own)
        notes += step_notes(run.stepping_processes)
        ranks[rank or 0] = _examine(run, (tallies or {}).get(rank), is_whole=tallies is None)
    return _explain_job(ranks, merge_notes(notes))


def _by_rank(timeline: Timeline) -> dict[int | None, Timeline]:
    """The parts that have spans. Processes with no rank are left out if there are several ranks."""
    of_track = [track.process.rank for track in timeline.tracks]
    has_spans = np.zeros(len(of_track), bool)
    has_spans[timeline.spans.track] = True
    present = {of_track[track] for track in np.flatnonzero(has_spans).tolist()}
    if len(ranks := present - {None}) < 2:
        return {next(iter(ranks), None): timeline} if present else {}
    end = {"ended_unix_ns": (timeline.origin_ns or 0) + timeline.extent()[1]}
    parts = {}
    for rank in sorted(ranks, key=lambda rank: rank or 0):
        is_own = np.array([each == rank for each in of_track], bool)
        spans, marks = (x.where(is_own[x.track]) for x in (timeline.spans, timeline.marks))
        parts[rank] = timeline.replace(spans=spans, marks=marks, metadata=end | timeline.metadata)
    return parts


def _examine(run: Run, tally: tiny_operators.Tally | None, *, is_whole: bool) -> job.RankFacts:
    """An outline of a trace lacks too much to be replayed, so it keeps the checks' own costs."""
    found = [diagnosis for check in _CHECKS for diagnosis in check(run)]
    found += tiny_operators.diagnose(run, tally) if tally else tiny_operators.tiny_operators(run)
    least = _NEGLIGIBLE_SHARE * run.working.length
    found = [x for x in found if x.cost_ns >= least]
    if is_whole:
        found = [x for x in with_savings(run, found) if x.cost_ns >= least]
    found = [x._replace(remedy=None) for x in found]  # they are sent between processes
    by_step, code_per_step = job.work_outside_collectives(run)
    return job.RankFacts(
        diagnoses=[*found, *hotspot(run)],
        position=hangs.position_of(run),
        overview=_overview(run),
        has_steps=run.steps is not None,
        working_ns=run.working.length,
        steady_ns=run.steady.length,
        outside_by_step=by_step,
        code_per_step=code_per_step,
    )


def _overview(run: Run) -> str:
    sentence = f"The run took {format_time(run.whole.length)}"
    if run.importing.length > _NOTABLE_IMPORT_SHARE * run.whole.length:
        sentence += f", of which imports took {format_time(run.importing.length)}"
    if run.steps is None:
        return f"{sentence}."
    median = format_time(float(np.median(run.steps.total_ns[~run.steps.is_warm_up])))
    sentence += f". It has {counted(run.steady_steps, 'steady step')}, with a median of {median}"
    if warm_up := int(run.steps.is_warm_up.sum()):
        sentence += f", after {counted(warm_up, 'warm-up step')}"
    return f"{sentence}."


def _explain_job(ranks: Mapping[int, job.RankFacts], notes: Sequence[Note]) -> Explanation:
    if not ranks:
        return Explanation([], [], notes)
    first = next(iter(ranks.values()))
    positions = {rank: facts.position for rank, facts in ranks.items()}
    stuck = list(hangs.hang(positions, first.has_steps))
    is_unfinished = stuck or any(x.is_live or x.was_killed for x in positions.values())
    places = hangs.places_of(positions) if is_unfinished else []
    if len(ranks) == 1:
        return Explanation(_ranked(stuck, first.diagnoses), places, notes, first.overview, first)

    least = _NEGLIGIBLE_SHARE * first.working_ns
    is_partial = may_lack_ranks(notes)
    slow = [x for x in job.straggler(ranks, is_partial) if x.cost_ns >= least]
    found = list(job.merged(ranks, slow[0].rank if slow else None, is_partial))
    if slow:
        # What only the straggler suffers from explains its lag, so it is listed after that.
        cost = slow[0].cost_ns
        found = [
            x._replace(cost_ns=min(x.cost_ns, cost)) if x.rank == slow[0].rank else x for x in found
        ]
    if stuck:  # the wait in the last collective is the hang, and not a problem of its own
        found = [diagnosis for diagnosis in found if diagnosis.code != "exposed_communication"]
    read = counted(len(ranks), "rank") + (", and others may be missing" if is_partial else "")
    overview = f"{read}. {first.overview}"
    return Explanation(_ranked(stuck, [*slow, *found]), places, notes, overview)


def _ranked(stuck: Sequence[Diagnosis], found: Sequence[Diagnosis]) -> list[Diagnosis]:
    """A hang first, then the problems by their cost, and last the hotspot."""
    problems = sorted((x for x in found if x.is_problem), key=lambda x: -x.cost_ns)
    return [*stuck, *problems[:_MOST_PROBLEMS], *(x for x in found if not x.is_problem)]
