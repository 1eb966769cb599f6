"""The result of `steps`: a row for each step, and figures for the steady ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from tickline._analysis.result import Result, Tables
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.steps.phases import PhaseFinder
from tickline._analysis.steps.split import StepTimes, step_notes
from tickline._analysis.straggler import (
    Straggler,
    if_lagging,
    slowest_of_run,
    straggler_sentence,
)
from tickline._analysis.whole_job import notes_of_job
from tickline._model.columns import Int64s
from tickline._model.lacks import lacks_of
from tickline._model.notes import Note, merge_notes
from tickline._text.grid import Grid
from tickline._text.phrases import counted
from tickline._text.units import format_share, format_time

_NO_STEPS = (
    "No steps: the trace has no ProfilerStep span, no optimizer step and no DataLoader loop. "
    "Call prof.step() at the end of each step."
)
# The columns that are shown if some step has them.
_OPTIONAL = {"Blocked": "blocked_ns", "In collectives": "collective_ns", "Launched": "launched_ns"}
_PHASES = {
    "Data wait": "data_wait_ns",
    "Forward": "forward_ns",
    "Backward": "backward_ns",
    "Optimizer": "optimizer_ns",
}


@dataclass(frozen=True)
class Step:
    """`device_ns`, `data_wait_ns` and `host_ns` add up to `total_ns`."""

    step: int
    start_ns: int
    total_ns: int
    device_ns: int
    data_wait_ns: int
    host_ns: int
    collective_ns: int
    launched_ns: int  # the device time of the tasks that it launched, whenever they ran
    blocked_ns: int  # the part of `host_ns` spent waiting for a device or a collective
    # How long the host was in each phase, whatever a device did meanwhile.
    forward_ns: int
    backward_ns: int
    optimizer_ns: int
    warm_up: bool
    rank: int | None  # in a merged trace
    estimated: bool = False  # nothing marks its start


@dataclass(frozen=True)
class Steady:
    """The steps of one process that are not warm-up. The last four are means for a step."""

    steps: int
    median_ns: int
    p10_ns: int
    p90_ns: int
    mean_ns: int
    data_wait_ns: int
    forward_ns: int
    backward_ns: int
    optimizer_ns: int
    rank: int | None


@dataclass(frozen=True, repr=False)
class StepReport(Result):
    steps: Sequence[Step]
    notes: Sequence[Note]
    steady: Sequence[Steady] = ()
    _slowest: Straggler | None = None  # of a trace that holds several ranks
    _main_table = "steps"

    @property
    def straggler(self) -> Straggler | None:
        return if_lagging(self._slowest)

    def to_dict(self) -> dict[str, Any]:
        extra = {} if self.straggler is None else {"straggler": self.straggler.to_dict()}
        return super().to_dict() | extra

    def _tables(self) -> Tables:
        tables: dict[str, Sequence[Step | Steady]] = {"steps": self.steps}
        if self.steady:
            tables["steady"] = self.steady
        return {
            name: [{k: v for k, v in vars(row).items() if v is not None} for row in rows]
            for name, rows in tables.items()
        }

    def _blocks(self) -> Sequence[Grid | str]:
        if not self.steps:
            return [_NO_STEPS]
        slowest = self._slowest
        straggler = straggler_sentence(slowest, None, slowest.partial) if slowest else ""
        return [
            self._step_grid(),
            *self._phase_grid(),
            *self._spreads(),
            self._verdict(),
            straggler,
        ]

    def _step_grid(self) -> Grid:
        parts = {"Device": "device_ns", "Data wait": "data_wait_ns", "Host": "host_ns"}
        for title, key in _OPTIONAL.items():
            if any(getattr(step, key) for step in self.steps):
                parts[title] = key
        rows = [
            [
                step_name(step) + " (warm-up)" * step.warm_up + " (estimated)" * step.estimated,
                *(format_time(getattr(step, key)) for key in ("total_ns", *parts.values())),
            ]
            for step in self.steps
        ]
        return Grid("Steps", ["Step", "Total", *parts], rows)

    def _phase_grid(self) -> Iterator[Grid]:
        if not any(x.forward_ns or x.backward_ns or x.optimizer_ns for x in self.steady):
            return
        rows = []
        for steady in self.steady:
            times = [getattr(steady, key) for key in _PHASES.values()]
            times.append(max(steady.mean_ns - sum(times), 0))
            name = "all" if steady.rank is None else f"rank {steady.rank}"
            rows.append([name, *map(format_time, (steady.mean_ns, *times))])
        yield Grid("The mean steady step, on the host", ["Steps", "Total", *_PHASES, "Other"], rows)

    def _spreads(self) -> Iterator[str]:
        for steady in self.steady:
            whose = "" if steady.rank is None else f" of rank {steady.rank}"
            sentence = f"{counted(steady.steps, 'steady step')}{whose}: "
            sentence += f"the median took {format_time(steady.median_ns)}"
            if steady.steps > 1:
                low, high = format_time(steady.p10_ns), format_time(steady.p90_ns)
                sentence += f", and the 10th and 90th percentiles {low} and {high}"
            yield f"{sentence}."

    def _verdict(self) -> str:
        if lacks_of(self.notes).device_work:
            return "Device work that was not recognised counts as the host's here."
        totals: Counter[str] = Counter()
        for step in self.steps:
            if not step.warm_up:
                totals["device work"] += step.device_ns
                totals["data wait"] += step.data_wait_ns
                totals["host work"] += step.host_ns - step.blocked_ns
                totals["waiting for a device or a collective"] += step.blocked_ns
        shares = [
            f"{cause} ({format_share(time, totals.total())})"
            for cause, time in totals.most_common()
            if time
        ]
        return f"Most time went to {', then '.join(shares)}." if shares else ""


def step_name(step: Step) -> str:
    return str(step.step) if step.rank is None else f"{step.step} of rank {step.rank}"


def steps(run: Run) -> StepReport:
    processes = run.stepping_processes
    rows = [_rows(run, times) for times in processes]
    notes = merge_notes([*notes_of_job(run.head, run.notes), *step_notes(processes)])
    every = [step for part in rows for step in part]
    ranks = {times.rank for times in processes} - {None}
    slowest = slowest_of_run(run, lacks_of(notes).ranks) if len(ranks) > 1 else None
    return StepReport(every, notes, list(map(_steady, rows)), slowest)


def _rows(run: Run, times: StepTimes) -> list[Step]:
    bounds = times.bounds

    def phases_in(part: Slice) -> Int64s:
        phases = map(part.within, PhaseFinder(part).phases(bounds))
        return np.array([phase.overlap(bounds.start, bounds.end) for phase in phases])

    columns = [
        *(bounds.number, bounds.start, times.total_ns),
        *(times.device_ns, times.data_wait_ns, times.host_ns),
        *(times.collective_ns, times.launched_ns, times.blocked_ns),
        *reduce(np.add, map(phases_in, run.slices_of_steps(bounds))),
    ]
    described = zip(np.column_stack(columns).tolist(), times.is_warm_up.tolist(), strict=True)
    rows = [Step(*row, warm_up, times.rank) for row, warm_up in described]  # type: ignore[call-arg]
    return [replace(rows[0], estimated=bounds.first_start_is_estimated), *rows[1:]]


def _steady(rows: Sequence[Step]) -> Steady:
    steady = [step for step in rows if not step.warm_up]
    spread = np.percentile([step.total_ns for step in steady], [50, 10, 90])
    means = [
        sum(getattr(step, key) for step in steady) // len(steady)
        for key in ("total_ns", *_PHASES.values())
    ]
    return Steady(len(steady), *map(int, spread), *means, rows[0].rank)  # type: ignore[call-arg]
