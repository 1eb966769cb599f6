"""All that a page shows of one trace."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tickline._analysis.background import in_background
from tickline._analysis.communication.analysis import Collectives
from tickline._analysis.costs import SpanCosts
from tickline._analysis.memory.report import memory
from tickline._analysis.names import STEP_PREFIX, STEP_ROW
from tickline._analysis.slices import Slice
from tickline._analysis.summary.columns import RowColumns
from tickline._analysis.summary.rows import Row
from tickline._analysis.summary.totals import add_up, group_by_name
from tickline._model.notes import Note
from tickline._report.analyses import Analyses
from tickline._report.limits import Limits
from tickline._report.panels import Panel, listings_of
from tickline._report.sections import curves
from tickline._report.sections.breakdowns import (
    breakdowns,
    breakdowns_left_out,
    collectives_panel,
    memory_panel,
)
from tickline._report.sections.critical_path import critical_path, has_choice_of_path
from tickline._report.sections.findings import Findings, findings_of
from tickline._report.sections.flame import Flames
from tickline._report.sections.steps import draw_steps, steps_panel
from tickline._report.sections.timeline import TimelineDrawing
from tickline._text.phrases import counted

_Drawing = TypeVar("_Drawing")


@dataclass
class View:
    """`drawings` go to the page's scripts. The rest is laid out by its template."""

    summary: str = ""
    findings: Findings = field(default_factory=Findings)
    notes: Sequence[Note] = ()
    title: str = ""  # these two are set for a rank of a folder
    rank: int | None = None
    rows: Sequence[Row] = ()
    self_totals: dict[str, int] = field(default_factory=dict)
    panels: dict[str, Panel] = field(default_factory=dict)  # by section
    drawings: dict[str, Any] = field(default_factory=dict)
    reductions: dict[str, list[str]] = field(default_factory=dict)  # by section
    left_out: list[str] = field(default_factory=list)  # because the trace is too large

    def reduced(self, section: str, drawn: tuple[_Drawing, list[str]]) -> _Drawing:
        drawing, sentences = drawn
        if sentences:
            self.reductions.setdefault(section, []).extend(sentences)
        return drawing

    @property
    def drawn_names(self) -> frozenset[str]:
        """The names that a click can find on the timeline."""
        names = self.drawings["timeline"]["names"] if self.drawings["timeline"] else ()
        return frozenset(STEP_ROW if name.startswith(STEP_PREFIX) else name for name in names)

    @property
    def step_labels(self) -> list[str]:
        """The steps that the timeline can be zoomed to."""
        steps = self.drawings["steps"]
        return [*steps["labels"], *(x["label"] for x in steps["slowest"])] if steps else []


def view_of(analyses: Analyses, limits: Limits, *, with_collectives: bool = True) -> View:
    """`with_collectives` is false for a rank whose page has those of the whole job."""
    view = View()
    rows = _add_drawings(view, analyses, limits)
    _add_panels(view, analyses, limits, with_collectives)
    view.rows = view.reduced("table", _heaviest_rows(rows, limits.rows))
    for side in ("host", "device"):
        view.self_totals[side] = sum(row.self_ns for row in rows if row.side == side)
    view.summary = _summary(analyses)
    view.findings = findings_of(analyses.explanation, analyses.steps._slowest, analyses.ranks)
    of_panels = (note for panel in view.panels.values() for note in panel.notes)
    view.notes = list(dict.fromkeys([*analyses.notes, *of_panels]))
    return view


def _add_drawings(view: View, analyses: Analyses, limits: Limits) -> list[Row]:
    """This is the pass over every event, so it also gives the table's rows."""
    run = analyses.run
    timeline, flames = TimelineDrawing(analyses, limits), Flames()
    counters = curves.CounterCurves(run.head, limits.points // 4)

    def rows_of(part: Slice) -> RowColumns:
        costs = SpanCosts(part, raw=False)
        # The flame graphs and the timeline are mostly C++ that releases the GIL, so they run in
        # parallel.
        flamed = in_background(lambda: flames.add(costs))
        timeline.add(part)
        counters.add(part)
        flamed.result()
        return RowColumns.of(costs, *group_by_name(costs))[0]

    rows = add_up(run.slices(), rows_of)[0].rows()
    steps = draw_steps(analyses.steps.steps, analyses.origin, limits.steps)
    view.drawings = {
        "timeline": view.reduced("timeline", timeline.draw()),
        "flames": view.reduced("flames", flames.draw(limits)),
        "steps": view.reduced("steps", steps),
        "path": None,
    }
    memory_curves = curves.memory_curves(run.ledgers, analyses.window[0])
    for key, section, what, found, points in (
        ("depths", "timeline", "queue depth", curves.depth_curves(analyses), limits.points),
        ("counters", "timeline", "counters", counters.curves(), limits.points // 4),
        ("copies", "copies", "bytes copied", curves.copy_curves(analyses), limits.points // 8),
        ("memory", "memory", "memory", memory_curves, limits.points // 4),
    ):
        unreduced = curves.draw_curves(found, what, analyses.origin, points)
        view.drawings[key] = view.reduced(section, unreduced)
    return rows


def _add_panels(view: View, analyses: Analyses, limits: Limits, with_collectives: bool) -> None:
    run = analyses.run
    if analyses.steps.steps:
        view.panels["steps"] = steps_panel(analyses.steps)
    for section, result in (("queues", analyses.queues), ("copies", analyses.copies)):
        if listings := listings_of(result):
            view.panels[section] = Panel([], listings)
    panels = {"memory": memory_panel(memory(run))}
    if with_collectives:
        panels["collectives"] = collectives_panel(Collectives().answer(run))
    view.panels |= {section: panel for section, panel in panels.items() if panel}
    if (analyses.is_large or run.is_sliced) and has_choice_of_path(run):
        view.left_out.append("the critical path (`tickline whatif`)")
    if analyses.is_large:
        view.left_out += breakdowns_left_out(run.head)
        return
    view.panels |= breakdowns(run, limits.modules)
    if not run.is_sliced and (path := critical_path(run, analyses.origin, limits.stretches)):
        view.panels["path"], drawn = path
        view.drawings["path"] = view.reduced("timeline", drawn)


def _summary(analyses: Analyses) -> str:
    parts = [counted(int(analyses.run.census.spans.sum()), "span")]
    for items, noun in ((analyses.queues.queues, "queue"), (analyses.steps.steps, "step")):
        if items:
            parts.append(counted(len(items), noun))
    return " · ".join(parts)


def _heaviest_rows(rows: Sequence[Row], most: int) -> tuple[list[Row], list[str]]:
    ranked = sorted(rows, key=lambda row: -row.self_ns)
    if len(rows) <= most:
        return ranked, []
    # A span that only encloses others has little self time, but readers still look for it. So a
    # quarter of the rows are chosen by total time.
    longest = set(sorted(rows, key=lambda row: -row.total_ns)[: most // 4])
    longest.update([row for row in ranked if row not in longest][: most - len(longest)])
    sentence = f"The {most:,} heaviest of {len(rows):,} names are listed; tickline table has all."
    return [row for row in ranked if row in longest], [sentence]
