"""The tables that `tickline attach` and `tickline run --tables` print before their findings."""

from __future__ import annotations

from collections.abc import Iterator

from tickline._analysis.lines.places import is_launcher
from tickline._analysis.lines.report import summarize_lines
from tickline._analysis.result import Result
from tickline._analysis.run import Run
from tickline._analysis.summary.sorting import sorted_rows
from tickline._analysis.summary.totals import Summary, summarize
from tickline._model.kinds import COPY_KINDS
from tickline._model.notes import Note
from tickline._record.sources.call_cost import whole_call_ns
from tickline._text.grid import Prose, laid_out, note_lines
from tickline._text.phrases import percent
from tickline._text.units import format_time

_ROWS, _LINES = 20, 10
_NAME_WIDTH = 60
_NOTABLE_OVERHEAD_SHARE, _NOTABLE_OVERHEAD_NS, _MOST_OVERHEAD_SHARE = 0.1, 20_000_000, 0.9


def tables_of(
    run: Run, width: int | None, calls: str, max_overhead: float | None, shown: list[Note]
) -> Iterator[str]:
    """The notes that the tables show are added to `shown`."""
    yield span_table(summarize(run.slices()), width, calls, max_overhead)
    shown += run.notes
    yield from _line_table(run, width)
    for result in _queues_and_copies(run):
        codes = {note.code for note in shown}
        notes = note_lines(note for note in result.notes if note.code not in codes)
        yield laid_out([*result._blocks(), Prose(notes)], width)
        shown += result.notes


def span_table(summary: Summary, width: int | None, calls: str, max_overhead: float | None) -> str:
    if not summary and not summary.notes:
        wider = "--calls all" if calls == "own" else "--calls own or all"
        sentence = f"No spans were recorded: mark code with tickline.span, or use {wider}."
        return Prose([sentence]).fitted(width)
    summary[:] = sorted_rows(summary, "self_cpu_time_total")
    hints = []
    if len(summary) > _ROWS:
        hints.append(f"{len(summary) - _ROWS:,} more rows are not shown.")
    if calls == "own" and not any(row.is_python_function for row in summary):
        hints.append("The program is all library code, which is not traced; use --calls all.")
    elif calls == "own" and summary[0].is_python_function:
        hints.append("Self time includes the libraries that were called; --calls all splits it.")
    if not max_overhead:
        hints += overhead_hint(summary)
    return summary._top(_ROWS, None, width, _NAME_WIDTH) + Prose(hints).fitted(width)


def overhead_hint(summary: Summary) -> list[str]:
    """Threads and processes share the cost, so it is set against the time of them all."""
    calls = sum(row.count for row in summary if row.is_python_function)
    busy_ns = sum(row.self_ns for row in summary if row.side == "host")
    added_ns = min(calls * whole_call_ns(), _MOST_OVERHEAD_SHARE * busy_ns)
    if added_ns < max(_NOTABLE_OVERHEAD_SHARE * busy_ns, _NOTABLE_OVERHEAD_NS):
        return []
    return [
        f"Tracing {calls:,} calls added roughly {format_time(added_ns)} to the run, which is "
        f"{percent(added_ns, busy_ns)} of the recorded time; --max-overhead 2% avoids that."
    ]


def _line_table(run: Run, width: int | None) -> Iterator[str]:
    lines = summarize_lines(run, raw=False)
    if all(is_launcher(x.function, x.file) for x in lines):
        lines = summarize_lines(run, raw=True)
    if lines:
        lines.notes = ()  # the table before this has shown them
        yield lines._top(_LINES, None, width)


def _queues_and_copies(run: Run) -> Iterator[Result]:
    """Most runs have neither, and should not wait for these modules to load."""
    if run.consumers:
        from tickline._analysis.queues.statistics import queue_depth

        yield queue_depth(run)
    if run.head.labels_of(*COPY_KINDS).any():
        from tickline._analysis.copies import copies

        if (copied := copies(run)).copies:
            yield copied
