"""What `tickline run` and `tickline attach` print and save once they have recorded."""

from __future__ import annotations

import errno
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TextIO

from tickline._analysis.explain.analysis import explain
from tickline._analysis.run import Run
from tickline._io.capture.reader import CapturedProfile, open_profile_of_process
from tickline._io.formats import export_format
from tickline._model.errors import WriteError
from tickline._model.notes import Note, make_note
from tickline._model.trace import Trace
from tickline._record.capture_files import end_time_file
from tickline._text.cells import printable
from tickline._text.grid import Prose, laid_out, note_lines
from tickline._text.terminal import width_of

_FRAMES, _ROUTES = 6, 5


@dataclass(frozen=True)
class Report:
    _stream: TextIO | None
    _calls: str
    _max_overhead: float | None
    _has_tables: bool = True
    _kept_folder: str | None = None  # as the user gave it

    def show(self, folder: str, pid: int, ended_ns: int, output: str | None) -> None:
        """`ended_ns` is when the recording ended, on the monotonic clock."""
        stored = open_profile_of_process(folder, pid)
        _keep_end_time(stored, ended_ns)
        # A program that is too busy to answer `attach` is still recording, but is no child.
        still_running = sum(x.is_live and x.is_child for x in stored.profile.captures)
        stored.notes.append(make_note("children_outlived", still_running))
        if not output:
            self._show_answers(Run(stored.windows(keep_args=True)))
            self._say(self._how_to_learn_more(None))
            return
        from tickline._api import export

        trace = Trace(stored.read(keep_args=True))
        try:
            export(trace, output)  # save first, since printing may block or fail
        finally:
            self._show_answers(Run.of(trace))
        saved = (
            f"Saved {len(trace):,} spans to {output}; open it {export_format(output).opened_with}"
        )
        self._say(self._how_to_learn_more(output), saved)

    def _show_answers(self, run: Run) -> None:
        self._show_threads_at_start(run.head.metadata)
        width, shown = width_of(self._stream), list[Note]()
        if run.served:
            from tickline._analysis.requests.report import report_requests

            routes = report_requests(run, with_slow=False)._blocks(
                -1 if self._has_tables else _ROUTES
            )
            self._show(laid_out(routes, width))
        if self._has_tables:
            from tickline._cli.run.tables import tables_of

            for text in tables_of(run, width, self._calls, self._max_overhead, shown):
                self._show(text)
        if len(run.spans) or len(run.samples):
            explanation, codes = explain(run), {note.code for note in shown}
            notes = note_lines(note for note in explanation.notes if note.code not in codes)
            blocks = explanation._blocks(on_one_screen=not self._has_tables)
            if not self._has_tables and not self._max_overhead:
                from tickline._analysis.summary.totals import summarize
                from tickline._cli.run.tables import overhead_hint

                notes += overhead_hint(summarize(run.slices()))
            self._show(laid_out([*blocks, Prose(notes)], width))
        elif not self._has_tables:
            self._say(*note_lines(run.notes) or ["Nothing was recorded."])

    def _how_to_learn_more(self, output: str | None) -> str:
        if self._has_tables:
            return ""
        is_readable = output and output.endswith((".json", ".json.gz"))
        if not (path := self._kept_folder or (output if is_readable else None)):
            return "For more, add --tables, or add -o trace.json for `tickline explain trace.json`."
        return f"For more: `tickline explain {shlex.quote(path)}`, or `table --by line` on that."

    def _show_threads_at_start(self, metadata: Mapping[str, Any]) -> None:
        """`attach` notes where each thread was, since one that is blocked makes no call."""
        names: dict[str, list[str]] = {}
        for thread in metadata.get("threads_at_start", ()):
            frames = thread["stack"]
            stack = " > ".join(frames if len(frames) <= _FRAMES else ["...", *frames[-_FRAMES:]])
            names.setdefault(stack, []).append(thread["name"])
        if names:
            lines = [f"  {_some_of(threads)}: {stack}" for stack, threads in names.items()]
            self._say("Where each thread was when recording began:", *map(printable, lines))

    def _say(self, *lines: str) -> None:
        if any(lines):
            self._show(Prose(list(filter(None, lines))).fitted(width_of(self._stream)))

    def _show(self, text: str) -> None:
        try:
            if self._stream:
                print("\n" + text.rstrip("\n"), file=self._stream, flush=True)
        except OSError as error:
            # Whoever closed the stream, as `head` does, wants no more of the report.
            if error.errno not in (errno.EPIPE, errno.EBADF):
                raise WriteError(f"cannot print the report: {error.strerror}") from error


def _some_of(threads: Sequence[str]) -> str:
    return threads[0] if len(threads) == 1 else f"{threads[0]} and {len(threads) - 1:,} more"


def _keep_end_time(stored: CapturedProfile, ended_ns: int) -> None:
    """A killed program cannot record when it died, which says how long it had been stuck."""
    if (first := stored.profile.captures[0]).is_cut_short:
        with suppress(OSError), open(end_time_file(stored.path), "x") as file:
            # Like the recording's other times, this leaves out any time that the machine slept.
            file.write(f"{first.start_unix_ns + ended_ns - first.start_ns}\n")
