"""Chooses the diagnoses that are worth reporting, and puts them in order."""

from __future__ import annotations

from collections.abc import Sequence

from tickline._analysis.explain.bar import least_cost
from tickline._analysis.explain.diagnosis import Diagnosis
from tickline._analysis.explain.lines import lines_in
from tickline._analysis.run import Run
from tickline._model.lacks import Lacks

_MOST_PROBLEMS, _MOST_LINES = 5, 3
_LEAST_LINE_SHARE = 0.1  # of the time of a finding's first line
# For each cause, the findings that it brings about. Their own advice would miss the point.
_SYMPTOMS = {
    "anomaly_detection": ("tiny_operators", "garbage_collection"),
    "small_batches": ("tiny_operators", "optimizer", "data_wait"),
    "growing_cost": ("copies", "slow_step"),
    "frequent_collectives": ("exposed_communication",),
    "imbalance": ("exposed_communication", "slow_step"),
    "lock_contention": ("queue_backlog",),
    "gil_contention": ("queue_backlog",),
    "pickling": ("queue_backlog", "queue_starved", "gil_contention"),
    "event_loop_blocked": ("serial_waits",),
    "queue_starved": ("serial_waits",),
    "queue_backlog": ("serial_waits",),
    "recompile": ("slow_step", "growing_cost"),
}


def problems_among(run: Run, found: Sequence[Diagnosis]) -> list[Diagnosis]:
    """Those that clear the bar, each with its saving and its lines."""
    found = [x for x in found if x.cost_ns >= least_cost(run, in_kernels=x.in_kernels)]
    # A few stretches of a run do not say what the whole would save.
    if any(x.remedy for x in found) and not run.lacks.usual_stretches:
        # A short run would otherwise spend much of its report loading the replay.
        from tickline._analysis.explain.savings import with_savings

        found = list(with_savings(run, found))
    # A remedy is not needed again, and could not be sent between processes.
    return [
        x._replace(remedy=None, lines=x.lines or lines_in(run, x.names), phase=run.phase)
        for x in found
    ]


def ranked(stuck: Sequence[Diagnosis], found: Sequence[Diagnosis], lacks: Lacks) -> list[Diagnosis]:
    """A hang first, then the problems by their cost, and last the hotspot.

    A lack of cores follows what can be changed in the program. Waste in kernels counts half, since
    it is measured against ideal kernels and the remedy may change the model's numbers. If only slow
    steps were kept, they are what was asked about.
    """
    problems = [x for x in found if x.is_problem and not _is_symptom(x, found)]
    problems.sort(key=lambda x: (x.code == "too_few_cores", -x.cost_ns / (1 + x.in_kernels)))
    if lacks.usual_stretches:
        problems.sort(key=lambda x: x.code != "slow_step")
    chosen = [*stuck, *problems[:_MOST_PROBLEMS], *(x for x in found if not x.is_problem)]
    return list(map(with_main_lines, chosen))


def _is_symptom(diagnosis: Diagnosis, found: Sequence[Diagnosis]) -> bool:
    """A cause that costs far less cannot be the whole of it."""
    causes = (x for x in found if diagnosis.code in _SYMPTOMS.get(x.code, ()))
    return any(3 * cause.cost_ns >= diagnosis.cost_ns for cause in causes)


def with_main_lines(diagnosis: Diagnosis) -> Diagnosis:
    lines = diagnosis.lines[:_MOST_LINES]
    least = _LEAST_LINE_SHARE * lines[0].time_ns if lines else 0
    return diagnosis._replace(lines=[x for x in lines if x.time_ns >= least])
