"""All that a page shows of one trace."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tickline._analysis.result import Result
from tickline._analysis.rows import Row
from tickline._analysis.step_split import Step
from tickline._model.notes import Note
from tickline._model.trace import Timeline
from tickline._report import curves
from tickline._report.aside import aside
from tickline._report.budget import Budget
from tickline._report.facts import Facts
from tickline._report.findings import Finding, find
from tickline._report.flame import draw_flames
from tickline._report.timeline import draw_timeline
from tickline._report.wording import counted
from tickline._text.grid import Grid
from tickline._text.units import format_time

_GRID_ROWS = 40
STEP_PARTS = {"Device": "device_ns", "Data wait": "data_wait_ns", "Host": "host_ns"}

_Drawing = TypeVar("_Drawing")


@dataclass
class View:
    """`drawings` go to the page's scripts. The rest is laid out by its template."""

    title: str
    summary: str
    findings: Sequence[Finding]
    notes: Sequence[Note]
    rows: Sequence[Row] = ()
    self_totals: dict[str, int] = field(default_factory=dict)
    step_totals: dict[str, int] = field(default_factory=dict)
    grids: dict[str, list[Grid]] = field(default_factory=dict)
    drawings: dict[str, Any] = field(default_factory=dict)
    reductions: dict[str, list[str]] = field(default_factory=dict)  # by section

    def reduced(self, section: str, drawn: tuple[_Drawing, list[str]]) -> _Drawing:
        drawing, sentences = drawn
        if sentences:
            self.reductions.setdefault(section, []).extend(sentences)
        return drawing


def view_of(timeline: Timeline, budget: Budget, title: str = "") -> View:
    facts = Facts(timeline)
    # Each is mostly a kernel, outside the GIL. Neither waits for the analysis of the queues.
    flames = aside(lambda: draw_flames(facts, budget))
    boxes = draw_timeline(facts, budget)
    view = View(title, _summary(facts), find(facts), facts.notes)
    view.rows = view.reduced("table", _heaviest_rows(facts.rows, budget.rows))
    for side in ("host", "device"):
        view.self_totals[side] = sum(row.self_ns for row in facts.rows if row.side == side)
    if steps := facts.steps.steps:
        view.step_totals = {t: sum(getattr(s, k) for s in steps) for t, k in STEP_PARTS.items()}
    view.grids = {"queues": grids_of(facts.queues), "copies": grids_of(facts.copies)}
    view.drawings = {
        "timeline": view.reduced("timeline", boxes),
        "flames": view.reduced("flames", flames.result()),
        "steps": view.reduced("steps", _draw_steps(facts.steps.steps, budget.steps)),
    }
    for key, section, what, found, points in (
        ("depths", "timeline", "queue depth", curves.depth_curves(facts), budget.points),
        ("counters", "timeline", "counters", curves.counter_curves(facts), budget.points // 4),
        ("copies", "copies", "bytes copied", curves.copy_curves(facts), budget.points // 8),
        ("memory", "memory", "memory", curves.memory_curves(facts), budget.points // 4),
    ):
        unreduced = curves.draw_curves(found, what, facts.origin, points)
        view.drawings[key] = view.reduced(section, unreduced)
    return view


def grids_of(result: Result) -> list[Grid]:
    """The tables that the matching command prints."""
    return [block.top(_GRID_ROWS) for block in result._blocks() if isinstance(block, Grid)]


def _summary(facts: Facts) -> str:
    first, last = facts.window
    parts = [f"{counted(len(facts.timeline.spans), 'span')} over {format_time(last - first)}"]
    for items, noun in ((facts.queues.queues, "queue"), (facts.steps.steps, "step")):
        parts += [counted(len(items), noun)] * bool(items)
    return " · ".join(parts)


def _heaviest_rows(rows: Sequence[Row], most: int) -> tuple[list[Row], list[str]]:
    ranked = sorted(rows, key=lambda row: -row.self_ns)
    if len(rows) <= most:
        return ranked, []
    # A span that only holds others has no self time to speak of, but is looked for all the same.
    longest = set(sorted(rows, key=lambda row: -row.total_ns)[: most // 4])
    longest.update([row for row in ranked if row not in longest][: most - len(longest)])
    sentence = f"The {most:,} heaviest of {len(rows):,} names are listed; tickline table has all."
    return [row for row in ranked if row in longest], [sentence]


def _draw_steps(steps: Sequence[Step], most: int) -> tuple[dict[str, Any] | None, list[str]]:
    if not steps:
        return None, []
    size = -(-len(steps) // most)
    bars = [steps[first : first + size] for first in range(0, len(steps), size)]

    def name(step: Step) -> str:
        return str(step.step) if step.rank is None else f"{step.step} of rank {step.rank}"

    drawing = {
        "labels": [name(bar[0]) + f" to {name(bar[-1])}" * (len(bar) > 1) for bar in bars],
        "parts": {
            title: [sum(getattr(step, key) for step in bar) // len(bar) for bar in bars]
            for title, key in STEP_PARTS.items()
        },
    }
    return drawing, [f"Each bar is the mean of {size:,} steps."] * (size > 1)
