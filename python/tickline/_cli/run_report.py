"""What `tickline run` prints and saves once the program has ended."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from dataclasses import replace

from tickline._analysis.copy_totals import copies
from tickline._analysis.diff_names import function_in
from tickline._analysis.queues import queue_depth
from tickline._analysis.summary import Summary, summarize
from tickline._capture.capture_files import capture_files, pid_of
from tickline._capture.folder import Profile, read_profile_of
from tickline._capture.guard import describe
from tickline._captured import summary_of, trace_of
from tickline._export import export, is_report
from tickline._model.errors import ReadError, TicklineError
from tickline._model.kinds import COPY_KINDS, DEVICE_KINDS, Kind
from tickline._model.notes import Note
from tickline._model.trace import Trace
from tickline._text.cells import printable

_ROWS = 20
_NAME_WIDTH = 60
# Queues and copies are analysed on the whole trace, so only while that fits easily in memory.
_WHOLE_TRACE_BYTES = 256 << 20


def report(folder: str, pid: int, output: str | None, calls: str) -> bool:
    """Returns whether it got to the end. A failure is said in one line."""
    try:
        _report(folder, pid, output, calls)
    except TicklineError as error:
        problem = str(error)
    except Exception as error:
        problem = f"cannot report on this run: {describe(error)}"
    else:
        return True
    _show(f"tickline: {printable(problem)}")
    return False


def _report(folder: str, pid: int, output: str | None, calls: str) -> None:
    files = [path for path in capture_files(folder) if pid_of(path) == pid]
    if not files:
        raise ReadError(f"there is no recording in {folder!r}: it never began, or was removed")
    profile, notes = read_profile_of(max(files, key=os.path.getmtime))
    message = "child processes were still running when the program ended, and are cut off there"
    notes.append(Note("children_outlived", sum(c.is_live for c in profile.captures), message))
    kinds = {kind for capture in profile.captures for kind in capture.kinds()}
    has_more = bool(kinds & {Kind.ENQUEUE, *DEVICE_KINDS, *COPY_KINDS})
    if not output and not (has_more and _is_small(profile)):
        message = "queues and copies are left out of so long a run; use --capture-dir to ask later"
        _show(_table(summary_of(profile, [*notes, Note("too_long", has_more, message)]), calls))
        return

    trace = trace_of(profile, notes, keep_args=bool(output))
    try:
        if output:  # first, as nobody may be reading what is printed
            export(trace, output)
    finally:
        with suppress(MemoryError):
            _show_tables(trace, calls)
    if output:
        where = "in a browser" if is_report(output) else "with tickline view"
        _show(f"Saved {len(trace):,} spans to {printable(output)}; open it {where}")


def _show_tables(trace: Trace, calls: str) -> None:
    _show(_table(summarize(trace), calls))
    queues, copied = queue_depth(trace), copies(trace)
    for result, rows in ((queues, queues.queues), (copied, copied.copies)):
        if rows:
            _show(str(replace(result, notes=[n for n in result.notes if n not in trace.notes])))


def _is_small(profile: Profile) -> bool:
    return sum(capture.bytes for capture in profile.captures) <= _WHOLE_TRACE_BYTES


def _table(summary: Summary, calls: str) -> str:
    if not summary and not summary.notes:
        wider = "--calls all" if calls == "own" else "--calls own or all"
        return f"No spans were recorded: mark code with tickline.span, or use {wider}."
    lines = [
        summary.table("self_cpu_time_total", _ROWS, max_name_column_width=_NAME_WIDTH).rstrip()
    ]
    if len(summary) > _ROWS:
        lines.append(f"{len(summary) - _ROWS:,} more rows are not shown.")
    if calls == "own" and not any(function_in(row.key) for row in summary):
        lines.append("The program is all library code, which is not traced; use --calls all.")
    elif calls == "own" and function_in(max(summary, key=lambda row: row.self_ns).key):
        lines.append("Self time includes the libraries that were called; --calls all splits it.")
    return "\n".join(lines)


def _show(text: str) -> None:
    with suppress(OSError):  # stderr may be closed, full, or a pipe that nobody reads
        if sys.stderr:
            print("\n" + text.rstrip("\n"), file=sys.stderr, flush=True)
