"""What `tickline run` prints and saves once the program has ended."""

from __future__ import annotations

import os
import sys
from dataclasses import replace

from tickline._analysis.copy_totals import copies
from tickline._analysis.queues import queue_depth
from tickline._analysis.summary import Summary, summarize
from tickline._capture.children import capture_files, pid_of
from tickline._capture.folder import Profile, read_profile_of
from tickline._captured import summary_of, trace_of
from tickline._export import export, is_report
from tickline._model.kinds import COPY_KINDS, DEVICE_KINDS, Kind
from tickline._model.notes import Note
from tickline._text.cells import printable

_ROWS = 20
_NAME_WIDTH = 60
# Queues and copies are analysed on the whole trace, so only while that fits easily in memory.
_WHOLE_TRACE_BYTES = 256 << 20


def report(folder: str, pid: int, output: str | None) -> None:
    files = [path for path in capture_files(folder) if pid_of(path) == pid]
    if not files:
        return  # the profile did not start, and has said why
    profile, notes = read_profile_of(max(files, key=os.path.getmtime))
    kinds = {kind for capture in profile.captures for kind in capture.kinds()}
    has_more = bool(kinds & {Kind.ENQUEUE, *DEVICE_KINDS, *COPY_KINDS})
    if not output and not (has_more and _is_small(profile)):
        message = "queues and copies are left out of so long a run; use --capture-dir to ask later"
        _show(_table(summary_of(profile, [*notes, Note("too_long", has_more, message)])))
        return

    trace = trace_of(profile, notes, keep_args=bool(output))
    _show(_table(summarize(trace)))
    queues, copied = queue_depth(trace), copies(trace)
    for result, rows in ((queues, queues.queues), (copied, copied.copies)):
        if rows:
            _show(str(replace(result, notes=[n for n in result.notes if n not in trace.notes])))
    if output:
        export(trace, output)
        where = "in a browser" if is_report(output) else "with tickline view"
        _show(f"Saved {len(trace):,} spans to {printable(output)}; open it {where}")


def _is_small(profile: Profile) -> bool:
    return sum(capture.bytes for capture in profile.captures) <= _WHOLE_TRACE_BYTES


def _table(summary: Summary) -> str:
    if not summary and not summary.notes:
        return "No spans were recorded: mark code with tickline.span, or use --calls own or all."
    table = summary.table("self_cpu_time_total", _ROWS, max_name_column_width=_NAME_WIDTH)
    hidden = len(summary) - _ROWS
    return table + (f"{hidden:,} more rows are not shown.\n" if hidden > 0 else "")


def _show(text: str) -> None:
    print("\n" + text.rstrip("\n"), file=sys.stderr)
