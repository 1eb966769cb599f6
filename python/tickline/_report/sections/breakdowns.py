"""The sections that show the tables of a command: modules, roofline, memory and collectives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import cast

from tickline._analysis.communication.report import CollectiveReport
from tickline._analysis.memory.report import MemoryReport
from tickline._analysis.names import MODULE_PREFIX, operator_labels
from tickline._analysis.run import Run
from tickline._analysis.summary.modules import ModuleRow, ModuleSummary, summarize_modules
from tickline._analysis.summary.rates import rate_blocks
from tickline._analysis.summary.shapes import summarize_shapes
from tickline._model.trace import Timeline
from tickline._report.panels import MOST_ROWS, Listing, Panel, listings_of
from tickline._text.grid import Grid


def breakdowns(run: Run, modules: int) -> dict[str, Panel]:
    """Those that have something to say, by section. `modules` is the most rows of that table."""
    panels = {
        "modules": _modules(run, modules) if _has_modules(run.head) else None,
        "roofline": _roofline(run) if operator_labels(run.head).any() else None,
    }
    return {section: panel for section, panel in panels.items() if panel}


def breakdowns_left_out(timeline: Timeline) -> Iterator[str]:
    """What `breakdowns` might have shown of this trace, each with the command that shows it."""
    if _has_modules(timeline):
        yield "modules (`tickline table --by module`)"
    if operator_labels(timeline).any():
        yield "the roofline (`tickline table --by shape`)"


def collectives_panel(report: CollectiveReport) -> Panel | None:
    if not report.collectives:
        return None
    sentences = [block for block in report._blocks() if isinstance(block, str)]
    return Panel(sentences, listings_of(report), report.notes)


def _has_modules(timeline: Timeline) -> bool:
    return any(name.startswith(MODULE_PREFIX) for name in timeline.labels.names)


def _modules(run: Run, most: int) -> Panel | None:
    summary = summarize_modules(run, raw=False)
    if not summary:
        return None
    assert isinstance(summary, ModuleSummary)
    rows = cast("Sequence[ModuleRow]", summary._chosen(most))
    title = f"The {most:,} heaviest of {len(summary):,}" if len(summary) > most else ""
    on_device = any(row.device_ns for row in rows)
    times = [row.device_ns if on_device else row.total_ns for row in rows]
    longest = max(*times, 1)
    legend = (
        "A module's time includes that of the modules it calls. Bars show forward plus backward "
        f"time on the {'device' if on_device else 'host'}."
    )
    printed = summary._grid(rows, None)
    # The class joins the name, so its column goes.
    cells = [[name, *row[2:]] for name, row in zip(_tree_names(rows), printed.rows, strict=True)]
    grid = Grid(title, [printed.headers[0], *printed.headers[2:]], cells)
    shares, depths = [time / longest for time in times], [row.depth for row in rows]
    return Panel([], [Listing(grid, shares=shares, depths=depths)], legend=legend)


def _tree_names(rows: Sequence[ModuleRow]) -> Iterator[str]:
    """Each module's path from its parent, since whole paths are long and differ only at the end."""
    keys_by_depth: dict[int, str] = {}
    for row in rows:
        keys_by_depth[row.depth] = row.key
        own = row.key.removeprefix(f"{keys_by_depth.get(row.depth - 1)}.")
        name = row._shown_name.replace(row.key, own)
        yield name if row.module_class in own else f"{name} ({row.module_class})"


def _roofline(run: Run) -> Panel | None:
    summary = summarize_shapes(run, raw=False)
    tables = summary._tables()
    timed = [row for row in tables["rows"] if row["timed_ns"] and (row["flops"] or row["bytes"])]
    if not timed:
        return None
    timed.sort(key=lambda row: -row["timed_ns"])
    grid, coverage = rate_blocks(timed, tables["coverage"], MOST_ROWS, None, keeps_order=True)
    assert isinstance(grid, Grid)
    listed = timed[:MOST_ROWS]
    if tables["coverage"][0]["peak"]:
        shares = [min(row["roofline_share"] or 0, 1) for row in listed]
        legend = "A bar is the least time in which the device could do the work, as a share of "
        legend += "the time that it took. A short bar has room to be faster."
    else:
        shares = []
        legend = "The peak rates are not known; `tickline table --by shape --peak` takes them."
    listing = Listing(grid, [row["name"] for row in listed], shares)
    return Panel([str(coverage)], [listing], summary.notes, legend)


def memory_panel(report: MemoryReport) -> Panel | None:
    return Panel([], listings_of(report), report.notes) if report.devices else None
