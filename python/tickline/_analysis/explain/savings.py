"""What each diagnosis would save, going by a replay of the run with its remedy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from tickline._analysis.explain.bar import least_cost
from tickline._analysis.explain.diagnosis import Diagnosis, Remedy
from tickline._analysis.names import operator_labels
from tickline._analysis.queues.syncs import blocking_calls
from tickline._analysis.replay.changes import Change, changed
from tickline._analysis.replay.stretches import Outcome, stretches
from tickline._analysis.run import Run
from tickline._text.units import format_about, format_rounded


def with_savings(run: Run, found: Sequence[Diagnosis]) -> Iterator[Diagnosis]:
    """Those whose remedy would not save enough are left out, or get their other advice."""
    remedies = {
        at: (x.remedy, Outcome(run, needs_operators=x.remedy.needs_operators))
        for at, x in enumerate(found)
        if x.remedy
    }
    for part, model in stretches(run):
        for remedy, outcome in remedies.values():
            own = remedy.change if isinstance(remedy.change, Change) else remedy.change(part)
            if own.plenty_of and not model.explains_contention:
                outcome.skip()
            else:
                outcome.add(part, model, model.predict(changed(model, own), own.plenty_of))
        del part, model  # before the next one is read
    for at, diagnosis in enumerate(found):
        yield from _with_saving(run, diagnosis, *remedies[at]) if at in remedies else [diagnosis]


def _with_saving(
    run: Run, diagnosis: Diagnosis, remedy: Remedy, outcome: Outcome
) -> list[Diagnosis]:
    saving, least = max(outcome.saved_ns, 0), least_cost(run, in_kernels=diagnosis.in_kernels)
    # An unexplained wait replays at full length, which can hide a saving. A server's wait for its
    # clients is one, and so is every wait if none was recorded.
    knows_waits = outcome.caveats.has_recorded_waits or len(blocking_calls(run.outline))
    may_hide_saving = not knows_waits or outcome.caveats.is_paced_from_outside
    # Only its operators show that the stepping thread waits for autograd's.
    if run.devices and not operator_labels(run.head).any():
        launching = run.devices[0].tasks.launch_track
        may_hide_saving |= (
            not diagnosis.in_kernels and len(np.unique(launching[launching >= 0])) > 1
        )
    if isinstance(remedy.change, Change) and remedy.change.plenty_of and saving >= least:
        # Contention itself makes some waits long, such as the one for a new thread to start.
        may_hide_saving = outcome.caveats.has_clients
    if outcome.is_unknown or (2 * saving < diagnosis.cost_ns and may_hide_saving):
        return [diagnosis]
    if saving < least:
        return [diagnosis._replace(advice=remedy.otherwise)] if remedy.otherwise else []
    if remedy.room and remedy.room.ns < least:
        return [diagnosis._replace(advice=remedy.room.if_too_little)]
    # Fewer kernels also take fewer launches, but the host's part has a finding of its own.
    cost = min(saving, diagnosis.cost_ns) if diagnosis.in_kernels else saving
    if remedy.words is None:
        return [diagnosis._replace(cost_ns=cost)]
    possible = min(saving, remedy.room.ns) if remedy.room else saving
    is_bound = remedy.is_ideal or possible < saving
    subject, before, after = _effect(run, outcome, is_usual=diagnosis.step is None)
    after += (before - after) * (1 - possible / saving)
    prediction = (
        f"{remedy.words} would {'at best ' if is_bound else ''}take {subject} from "
        f"{format_rounded(before)} to {format_about(after)}."
    )
    advice = f"{diagnosis.advice} {prediction}"
    return [diagnosis._replace(cost_ns=cost, saving_ns=possible, is_bound=is_bound, advice=advice)]


def _effect(run: Run, outcome: Outcome, *, is_usual: bool) -> tuple[str, float, float]:
    """On the median step, unless that hardly shows what the run as a whole would gain."""
    if run.steps is not None and is_usual:
        steady = ~run.steps.is_warm_up
        before, after = (lengths[steady] for lengths in outcome.step_lengths(run.steps.bounds))
        if 2 * (np.median(before) - np.median(after)) >= before.mean() - after.mean() > 0:
            subject = f"a {run.phase} step" if run.phase else "a step"
            return subject, float(np.median(before)), float(np.median(after))
    if run.phase:  # how long a server runs is up to its clients
        return run.steady_name, run.steady_ns, max(run.steady_ns - outcome.saved_ns, 0)
    length = run.whole.length - outcome.overhead_ns
    return "the run", length, length - outcome.saved_ns
