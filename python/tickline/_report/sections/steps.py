"""A bar for each step, with the warm-up and the slow ones told apart."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from tickline._analysis.explain.checks.slow_steps import slow_among
from tickline._analysis.steps.report import Step, StepReport, step_name
from tickline._report.panels import MOST_ROWS, Panel, listing_of
from tickline._text.phrases import counted

STEP_PARTS = {"Device": "device_ns", "Data wait": "data_wait_ns", "Host": "host_ns"}

_MOST_SPREADS = 4  # sentences, of which a merged trace has one for each rank
_MOST_SLOW_LISTED = 12


def steps_panel(report: StepReport) -> Panel:
    sentences = list(report._spreads())[:_MOST_SPREADS]
    if warm_up := sum(step.warm_up for step in report.steps):
        sentences.append(f"The figures leave out {counted(warm_up, 'warm-up step')}.")
    grids = [listing_of(grid.top(MOST_ROWS)) for grid in report._phase_grid()]
    return Panel([*sentences, report._verdict()], grids)


def draw_steps(
    steps: Sequence[Step], origin: int, most: int
) -> tuple[dict[str, Any] | None, list[str]]:
    """The drawing, and sentences on how it was reduced."""
    if not steps:
        return None, []
    size = math.ceil(len(steps) / most)
    # A bar never mixes ranks, nor warm-up with steady steps.
    runs = [list(run) for _, run in groupby(steps, lambda step: (step.rank, step.warm_up))]
    bars = [run[first : first + size] for run in runs for first in range(0, len(run), size)]
    slow = {step for run in runs if not run[0].warm_up for step in _slow_ones(run)}
    slowest = sorted(slow, key=lambda step: (-step.total_ns, step.start_ns))[:_MOST_SLOW_LISTED]

    def window(bar: Sequence[Step]) -> list[int]:
        return [bar[0].start_ns - origin, bar[-1].start_ns + bar[-1].total_ns - origin]

    drawing = {
        "labels": list(map(_label, bars)),
        "parts": {
            title: [sum(getattr(step, key) for step in bar) // len(bar) for bar in bars]
            for title, key in STEP_PARTS.items()
        },
        "windows": list(map(window, bars)),
        "warmUp": [at for at, bar in enumerate(bars) if bar[0].warm_up],
        "slow": [at for at, bar in enumerate(bars) if not slow.isdisjoint(bar)],
        "slowCount": len(slow),
        "slowest": [{"label": step_name(step), "window": window([step])} for step in slowest],
    }
    sentence = f"Each bar is the mean of up to {size:,} steps, and is marked if one was slow."
    return drawing, [sentence] if size > 1 else []


def _slow_ones(steady: Sequence[Step]) -> list[Step]:
    if steady[0].phase:  # a model server's steps differ by their batches
        return []
    is_slow = slow_among(np.array([step.total_ns for step in steady], np.int64))
    return [steady[at] for at in np.flatnonzero(is_slow).tolist()]


def _label(bar: Sequence[Step]) -> str:
    return step_name(bar[0]) if len(bar) == 1 else f"{bar[0].step} to {step_name(bar[-1])}"
