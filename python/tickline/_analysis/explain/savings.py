"""What each diagnosis would save, going by a replay of the run with its remedy."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from tickline._analysis.explain.diagnosis import Diagnosis
from tickline._analysis.queues.syncs import blocking_calls
from tickline._analysis.replay.caveats import outside_notes
from tickline._analysis.replay.changes import changed
from tickline._analysis.replay.model import Model, Replay
from tickline._analysis.run import Run
from tickline._text.units import format_time


def with_savings(run: Run, found: Iterable[Diagnosis]) -> Iterator[Diagnosis]:
    model = None
    for diagnosis in found:
        if diagnosis.remedy is None:
            yield diagnosis
            continue
        model = model or Model(run.timeline, run.tree)
        replay = model.replay(changed(model, diagnosis.remedy.change))
        saving = max(model.baseline_ns - model.length_of(replay), 0)
        if 2 * saving < diagnosis.cost_ns and _may_miss_savings(run, model, replay):
            yield diagnosis
            continue
        subject, before, after = _effect(run, model, replay, is_usual=diagnosis.step is None)
        prediction = (
            f"{diagnosis.remedy.words} would take {subject} from {format_time(before)} to about "
            f"{format_time(after)}."
        )
        advice = f"{diagnosis.advice} {prediction}"
        yield diagnosis._replace(cost_ns=saving, advice=advice)


def _may_miss_savings(run: Run, model: Model, replay: Replay) -> bool:
    """A wait whose cause is not in the trace keeps its time, so nothing beside it seems to matter.

    That is so for a server's wait for its clients, and for every wait if none was recorded.
    """
    knows_waits = model.has_recorded_waits or len(blocking_calls(run.timeline))
    return not knows_waits or any(outside_notes(model, replay))


def _effect(run: Run, model: Model, replay: Replay, *, is_usual: bool) -> tuple[str, float, float]:
    """On the median step, unless that hardly shows what the run as a whole would gain."""
    if run.steps is not None and is_usual:
        steady = ~run.steps.is_warm_up
        before = run.steps.total_ns[steady]
        after = model.step_lengths(replay, run.steps.bounds)[steady]
        if 2 * (np.median(before) - np.median(after)) >= before.mean() - after.mean() > 0:
            return "a step", float(np.median(before)), float(np.median(after))
    return "the run", model.baseline_ns, model.length_of(replay)
