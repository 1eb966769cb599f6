"""The result of `steps`: a row for each step, and figures for the steady ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from tickline._analysis.detail import Detail, detail_notes
from tickline._analysis.result import Record, Result, Tables
from tickline._analysis.run import Run
from tickline._analysis.steps.batches import PHASES
from tickline._analysis.steps.phases import phase_times
from tickline._analysis.steps.split import StepTimes, step_notes
from tickline._analysis.straggler import (
    Straggler,
    if_lagging,
    slowest_of_run,
    straggler_sentence,
)
from tickline._analysis.whole_job import notes_of_job
from tickline._model.columns import Int64s, Mask
from tickline._model.lacks import lacks_of
from tickline._model.notes import Note, merge_notes
from tickline._text.grid import Grid
from tickline._text.phrases import counted
from tickline._text.units import format_share, format_time

_NO_STEPS = (
    "No steps: the trace has no ProfilerStep span, no optimizer step, no DataLoader loop and no "
    "step of vLLM or SGLang. Call prof.step() at the end of each step."
)
# The columns that are shown if some step has them.
_OPTIONAL = {
    "Blocked": "blocked_ns",
    "In collectives": "collective_ns",
    "Launched": "launched_ns",
    "Gap before": "gap_ns",
}
_REMARKS = {" (warm-up)": "warm_up", " (estimated)": "estimated", " (detailed)": "detailed"}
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
    # How long the host was in each phase, whatever a device did meanwhile. It takes operators.
    forward_ns: int | None
    backward_ns: int | None
    optimizer_ns: int | None
    warm_up: bool
    rank: int | None  # in a merged trace
    estimated: bool = False  # nothing marks its start
    # These two are None unless an overhead budget left out some of the process's operators.
    detailed: bool | None = None  # all of its operators were recorded
    overhead_ns: int | None = None  # the part of `total_ns` that this was measured to add
    # These are a model server's. Its marks do not always give the tokens.
    phase: str | None = None
    requests: int | None = None
    tokens: int | None = None
    tokens_per_s: float | None = None
    gap_ns: int | None = None  # since the step before, if requests that it decodes were waiting


@dataclass(frozen=True)
class Steady:
    """The steps of one process that are not warm-up, less their `overhead_ns`.

    The four phases are means for a step. A model server has one of these for each `phase`.
    """

    steps: int
    median_ns: int
    p10_ns: int
    p90_ns: int
    mean_ns: int
    data_wait_ns: int
    forward_ns: int | None
    backward_ns: int | None
    optimizer_ns: int | None
    rank: int | None
    detailed_steps: int | None = None  # as Step's `detailed`
    phase: str | None = None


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
        return {name: list(map(_record, rows)) for name, rows in tables.items()}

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
                step_name(step) + "".join(x for x, key in _REMARKS.items() if getattr(step, key)),
                *(format_time(getattr(step, key) or 0) for key in ("total_ns", *parts.values())),
            ]
            for step in self.steps
        ]
        if not any(step.phase for step in self.steps):
            return Grid("Steps", ["Step", "Total", *parts], rows)
        for row, step in zip(rows, self.steps, strict=True):
            figures = step.requests, step.tokens, step.tokens_per_s
            row[1:1] = [step.phase or "-", *("-" if x is None else f"{x:,.0f}" for x in figures)]
        headers = ["Step", "Phase", "Requests", "Tokens", "Tokens/s", "Total", *parts]
        return Grid("Steps", headers, rows)

    def _phase_grid(self) -> Iterator[Grid]:
        if not any(x.forward_ns or x.backward_ns or x.optimizer_ns for x in self.steady):
            return
        rows = []
        for steady in (x for x in self.steady if x.forward_ns is not None):
            times = [getattr(steady, key) for key in _PHASES.values()]
            times.append(max(steady.mean_ns - sum(times), 0))
            name = "all" if steady.rank is None else f"rank {steady.rank}"
            rows.append([name, *map(format_time, (steady.mean_ns, *times))])
        yield Grid("The mean steady step, on the host", ["Steps", "Total", *_PHASES, "Other"], rows)

    def _spreads(self) -> Iterator[str]:
        for steady in self.steady:
            noun = f"{steady.phase or 'steady'} step"
            whose = "" if steady.rank is None else f" of rank {steady.rank}"
            sentence = f"{counted(steady.steps, noun)}{whose}: "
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
                totals["host work"] += max(
                    step.host_ns - step.blocked_ns - (step.overhead_ns or 0), 0
                )
                totals["waiting for a device or a collective"] += step.blocked_ns
                totals["the gaps between steps"] += step.gap_ns or 0
        shares = [
            f"{cause} ({format_share(time, totals.total())})"
            for cause, time in totals.most_common()
            if time
        ]
        return f"Most time went to {', then '.join(shares)}." if shares else ""


def _record(row: Step | Steady) -> Record:
    """A figure that is not known is null. A field that does not apply is left out."""
    always = *_PHASES.values(), *(("tokens", "tokens_per_s") if row.phase else ())
    return {k: v for k, v in vars(row).items() if v is not None or k in always}


def step_name(step: Step) -> str:
    return str(step.step) if step.rank is None else f"{step.step} of rank {step.rank}"


def steps(run: Run) -> StepReport:
    processes = run.stepping_processes
    found = [_described(run, times) for times in processes]
    of_trace = notes_of_job(run.head, run.notes)
    notes = merge_notes([*of_trace, *step_notes(processes), *detail_notes(run)])
    every = [step for rows, _ in found for step in rows]
    ranks = {times.rank for times in processes} - {None}
    slowest = slowest_of_run(run, lacks_of(notes).ranks) if len(ranks) > 1 else None
    return StepReport(every, notes, [one for _, steady in found for one in steady], slowest)


def _described(run: Run, times: StepTimes) -> tuple[list[Step], list[Steady]]:
    bounds, detail = times.bounds, run.detail_of(times.bounds.source)
    if bounds.batches:
        return _of_server(times)
    parts = (phase_times(part, bounds, detail) for part in run.slices_of_steps(bounds))
    recorded, corrected = reduce(np.add, parts)
    known = np.where(bounds.is_detailed, recorded, np.array(None))
    return _rows(times, known.tolist()), [steady_of(times, detail, corrected)]


def _of_server(times: StepTimes) -> tuple[list[Step], list[Steady]]:
    rows, unknown = [], [[None] * len(times.total_ns)] * 3
    for step, batch in zip(_rows(times, unknown), times.bounds.batches, strict=True):
        rate = 1e9 * batch.tokens / step.total_ns if batch.tokens and step.total_ns else None
        rows.append(replace(step, **batch._asdict(), tokens_per_s=rate))
    by_phase = {x: np.array([step.phase == x for step in rows]) for x in PHASES}
    return rows, [
        Steady(*_spread(times, chosen), None, None, None, times.rank, phase=phase)
        for phase, chosen in by_phase.items()
        if chosen.any()
    ]


def _rows(times: StepTimes, phases: Sequence[Sequence[int | None]]) -> list[Step]:
    bounds = times.bounds
    columns = [
        *(bounds.number, bounds.timing.start, times.total_ns),
        *(times.device_ns, times.data_wait_ns, times.host_ns),
        *(times.collective_ns, times.launched_ns, times.blocked_ns),
    ]
    fields = [column.tolist() for column in columns]
    fields += phases
    count = len(bounds.start)
    is_estimated = [bounds.first_start_is_estimated, *[False] * (count - 1)]
    fields += [times.is_warm_up.tolist(), [times.rank] * count, is_estimated]
    if bounds.stretches is not None:
        fields += [bounds.is_detailed.tolist(), times.overhead_ns.tolist()]
    return list(map(Step, *fields))


def _spread(times: StepTimes, chosen: Mask) -> tuple[int, int, int, int, int, int]:
    """The first fields of Steady."""
    count, plain = int(chosen.sum()), times.plain_ns[chosen]
    median, p10, p90 = map(int, np.percentile(plain, [50, 10, 90]))
    mean, data_wait = (int(x.sum()) // count for x in (plain, times.data_wait_ns[chosen]))
    return count, median, p10, p90, mean, data_wait


def steady_of(times: StepTimes, detail: Detail, phases: Int64s) -> Steady:
    steady, bounds = ~times.is_warm_up, times.bounds
    count, detailed = int(steady.sum()), int(bounds.is_detailed[steady].sum())
    weights = detail.weights(bounds.start) if detail.is_partial else steady
    forward, backward, optimizer = (
        max(int(total), 0) // count if detailed else None for total in phases @ weights
    )
    rest = forward, backward, optimizer, times.rank, detailed if detail.is_partial else None
    return Steady(*_spread(times, steady), *rest)
