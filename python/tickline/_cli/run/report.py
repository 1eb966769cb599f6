"""What `tickline run` and `tickline attach` print and save once they have recorded."""

from __future__ import annotations

import errno
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TextIO

from tickline._analysis.explain.analysis import explain
from tickline._analysis.lines.report import summarize_lines
from tickline._analysis.result import Result
from tickline._analysis.run import Run
from tickline._analysis.summary.sorting import sorted_rows
from tickline._analysis.summary.totals import Summary, summarize
from tickline._io.capture.reader import CapturedProfile, open_profile_of_process
from tickline._io.formats import export_format
from tickline._model.errors import WriteError
from tickline._model.kinds import COPY_KINDS
from tickline._model.notes import Note, make_note
from tickline._model.trace import Trace
from tickline._record.capture_files import end_time_file
from tickline._record.sources.call_cost import whole_call_ns
from tickline._text.cells import printable
from tickline._text.grid import Prose, laid_out, note_lines
from tickline._text.phrases import percent
from tickline._text.terminal import width_of
from tickline._text.units import format_time

_ROWS, _LINES = 20, 10
_NAME_WIDTH = 60
_FRAMES = 6
_NOTABLE_OVERHEAD_SHARE, _NOTABLE_OVERHEAD_NS, _MOST_OVERHEAD_SHARE = 0.1, 20_000_000, 0.9


@dataclass(frozen=True)
class Report:
    _stream: TextIO | None
    _calls: str
    _max_overhead: float | None

    def show(self, folder: str, pid: int, ended_ns: int, output: str | None) -> None:
        """`ended_ns` is when the recording ended, on the monotonic clock."""
        stored = open_profile_of_process(folder, pid)
        _keep_end_time(stored, ended_ns)
        # A program that is too busy to answer `attach` is still recording, but is no child.
        still_running = sum(x.is_live and x.is_child for x in stored.profile.captures)
        stored.notes.append(make_note("children_outlived", still_running))
        if not output:
            self._show_answers(Run(stored.windows(keep_args=True)))
            return
        from tickline._api import export

        trace = Trace(stored.read(keep_args=True))
        try:
            export(trace, output)  # save first, since printing may block or fail
        finally:
            self._show_answers(Run.of(trace))
        where = export_format(output).opened_with
        self._say(f"Saved {len(trace):,} spans to {output}; open it {where}")

    def _show_answers(self, run: Run) -> None:
        self._show_threads_at_start(run.head.metadata)
        self._show_table(summarize(run.slices()))
        self._show_lines(run)
        shown = list(run.notes)
        for result in _queues_and_copies(run):
            self._show_result(result, shown)
            shown += result.notes
        if len(run.spans):
            self._show_result(explain(run), shown)

    def _show_result(self, result: Result, shown: Sequence[Note]) -> None:
        codes = {note.code for note in shown}
        new_notes = [note for note in result.notes if note.code not in codes]
        blocks = [*result._blocks(), Prose(note_lines(new_notes))]
        self._show(laid_out(blocks, width_of(self._stream)))

    def _show_table(self, summary: Summary) -> None:
        if not summary and not summary.notes:
            wider = "--calls all" if self._calls == "own" else "--calls own or all"
            self._say(f"No spans were recorded: mark code with tickline.span, or use {wider}.")
            return
        summary[:] = sorted_rows(summary, "self_cpu_time_total")
        hints = []
        if len(summary) > _ROWS:
            hints.append(f"{len(summary) - _ROWS:,} more rows are not shown.")
        if self._calls == "own" and not any(row.is_python_function for row in summary):
            hints.append("The program is all library code, which is not traced; use --calls all.")
        elif self._calls == "own" and summary[0].is_python_function:
            hints.append(
                "Self time includes the libraries that were called; --calls all splits it."
            )
        hints += self._overhead_hint(summary)
        width = width_of(self._stream)
        self._show(summary._top(_ROWS, None, width, _NAME_WIDTH) + Prose(hints).fitted(width))

    def _show_lines(self, run: Run) -> None:
        """An installed tool has no lines of the user's but its launcher's, so it shows its own."""
        lines = summarize_lines(run, raw=False)
        if all(x.function == "<module>" and not x.file.endswith((".py", ">")) for x in lines):
            lines = summarize_lines(run, raw=True)
        if lines:
            lines.notes = ()  # the table before this has shown them
            self._show(lines._top(_LINES, None, width_of(self._stream)))

    def _overhead_hint(self, summary: Summary) -> list[str]:
        """Threads and processes share the cost, so it is set against the time of them all."""
        calls = sum(row.count for row in summary if row.is_python_function)
        busy_ns = sum(row.self_ns for row in summary if row.side == "host")
        added_ns = min(calls * whole_call_ns(), _MOST_OVERHEAD_SHARE * busy_ns)
        if self._max_overhead or added_ns < max(
            _NOTABLE_OVERHEAD_SHARE * busy_ns, _NOTABLE_OVERHEAD_NS
        ):
            return []
        return [
            f"Tracing {calls:,} calls added roughly {format_time(added_ns)} to the run, which is "
            f"{percent(added_ns, busy_ns)} of the recorded time; --max-overhead 2% avoids that."
        ]

    def _show_threads_at_start(self, metadata: Mapping[str, Any]) -> None:
        """`attach` notes where each thread was, since one that is blocked makes no call."""
        names: dict[str, list[str]] = {}
        for thread in metadata.get("threads_at_start", ()):
            frames = thread["stack"]
            stack = " > ".join(frames if len(frames) <= _FRAMES else ["...", *frames[-_FRAMES:]])
            names.setdefault(stack, []).append(thread["name"])
        if names:
            lines = [f"  {_some_of(threads)}: {stack}" for stack, threads in names.items()]
            heading = "Where each thread was when recording began:"
            self._show(Prose([heading, *map(printable, lines)]).fitted(width_of(self._stream)))

    def _say(self, sentence: str) -> None:
        self._show(Prose([sentence]).fitted(width_of(self._stream)))

    def _show(self, text: str) -> None:
        try:
            if self._stream:
                print("\n" + text.rstrip("\n"), file=self._stream, flush=True)
        except OSError as error:
            # Whoever closed the stream, as `head` does, wants no more of the report.
            if error.errno not in (errno.EPIPE, errno.EBADF):
                raise WriteError(f"cannot print the report: {error.strerror}") from error


def _queues_and_copies(run: Run) -> Iterator[Result]:
    """Most runs have neither, and should not wait for these modules to load."""
    if run.consumers:
        from tickline._analysis.queues.statistics import queue_depth

        yield queue_depth(run)
    if run.head.labels_of(*COPY_KINDS).any():
        from tickline._analysis.copies import copies

        if (copied := copies(run)).copies:
            yield copied


def _some_of(threads: Sequence[str]) -> str:
    return threads[0] if len(threads) == 1 else f"{threads[0]} and {len(threads) - 1:,} more"


def _keep_end_time(stored: CapturedProfile, ended_ns: int) -> None:
    """A killed program cannot record when it died, which says how long it had been stuck."""
    if (first := stored.profile.captures[0]).is_cut_short:
        with suppress(OSError), open(end_time_file(stored.path), "x") as file:
            # Like the recording's other times, this leaves out any time that the machine slept.
            file.write(f"{first.start_unix_ns + ended_ns - first.start_ns}\n")
