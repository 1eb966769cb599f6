"""Finds out, once, what a path holds: a trace file, a capture, or a folder of ranks."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

from tickline._analysis.whole_job import notes_of_job, with_missing_ranks
from tickline._io.formats import FORMATS, Format
from tickline._io.rank_numbers import (
    ANOTHER_RUN,
    assign_ranks,
    of_other_runs,
    passed_over_note,
    unreadable_note,
)
from tickline._model.errors import NotATraceError, ReadError
from tickline._model.lazy import import_named
from tickline._model.metadata import rank_in, world_size_in
from tickline._model.notes import Note, make_note
from tickline._model.paths import StrPath
from tickline._model.stored import OnProgress, StoredTrace
from tickline._model.trace import Timeline
from tickline._model.windows import InMemory, Windows


class Opened(NamedTuple):
    path: str
    format: Format | None  # None for a folder of files, which may each have their own
    traces: Sequence[StoredTrace]
    notes: Sequence[Note] = ()
    whole: Sequence[StoredTrace] = ()  # as in Contents

    @property
    def has_ranks(self) -> bool:
        return self.format is None or len(self.traces) > 1

    def windows(self, *, keep_args: bool, on_progress: OnProgress | None = None) -> Windows:
        """All that it holds as one trace. Ranks that were recorded apart must fit in memory."""
        if not self.has_ranks:
            return self.traces[0].windows(keep_args=keep_args, on_progress=on_progress)
        if len(self.whole) == 1:
            return self.whole[0].windows(keep_args=keep_args)
        return InMemory(read_merged([self]))

    def with_graphs(self, capture: StrPath | None) -> Opened:
        """Its traces gain the operators behind their graphs, from a trace of their capture."""
        if capture is None:
            return self
        from tickline._io.graphs import Capture, WithGraphs

        shared = Capture(os.fspath(capture))
        # The servers write their captures into a subfolder of their ranks' folder.
        replays = [x for x in self.traces if os.path.realpath(x.path) not in shared.files]
        return self._replace(
            traces=[WithGraphs(x, shared) for x in replays or self.traces], whole=()
        )

    def name_of(self, file: str) -> str:
        """What tells one of its files from the others, which may be in other subfolders."""
        return os.path.relpath(file, self.path) if self.format is None else os.path.basename(file)

    def of_one_run(
        self, files: Sequence[str], stated: Sequence[int | None]
    ) -> tuple[list[bool], list[Note]]:
        """Which of its files belong to the job, given the ranks that they state."""
        is_other = of_other_runs(list(map(self.name_of, files)), stated)
        others = list(compress(files, is_other))
        notes = [passed_over_note(self.path, others, ANOTHER_RUN)] if others else []
        return [not other for other in is_other], notes


def open_path(path: StrPath) -> Opened:
    """No events are read yet."""
    name = os.fspath(path)
    for candidate in FORMATS:
        if candidate.opener and (found := import_named(candidate.opener)(name)):
            return Opened(name, candidate, *found)
    return _open_ranks(name)


def _open_ranks(folder: str) -> Opened:
    from tickline._io.rank_files import rank_files

    paths, notes = rank_files(folder)
    found = []
    for path in paths:
        try:
            found.append(open_path(path))
        except ReadError as error:
            if len(paths) == 1:
                raise
            notes.append(make_note("unreadable_rank", error=str(error)))
    if not found:
        raise ReadError(f"no file in {folder!r} is a trace: {notes[-1].message}")
    traces = [stored for opened in found for stored in opened.traces]
    notes += [note for opened in found for note in opened.notes]
    return Opened(folder, None, traces, notes)


def read_merged(
    inputs: Sequence[Opened], progress_for: Callable[[str], OnProgress | None] = lambda path: None
) -> Timeline:
    """Every trace of these inputs, on one clock. A rank that cannot be read only leaves a note."""
    names: list[str] = []
    parts: list[Timeline] = []
    notes: list[Note] = []
    for opened in inputs:
        notes += [x for x in opened.notes if x.code != "launcher_left_out" or not opened.whole]
        files, read = [], []
        for stored in opened.whole or opened.traces:
            try:
                read.append(stored.read(keep_args=True, on_progress=progress_for(stored.path)))
                files.append(stored.path)
            except ReadError as error:
                if not opened.has_ranks:
                    raise
                is_other_data = isinstance(error, NotATraceError)
                notes.append(
                    unreadable_note(opened.name_of(stored.path), str(error), is_other_data)
                )
        belongs, skipped = opened.of_one_run(files, [rank_in(part.metadata) for part in read])
        names += map(opened.name_of, compress(files, belongs))
        parts += compress(read, belongs)
        notes += skipped
    if not parts:
        raise ReadError(f"no file in {inputs[0].path!r} is a trace: {notes[-1].message}")
    # Files that were named one by one were chosen, but a folder is taken for the whole job.
    is_folder = len(inputs) == 1 and inputs[0].format is None
    if len(parts) > 1:
        whole = merge_ranks(parts, names, notes)
        return whole.replace(notes=notes_of_job(whole, whole.notes)) if is_folder else whole
    (only,) = parts
    if is_folder and (rank := rank_in(only.metadata)) is not None:
        notes = with_missing_ranks(notes, [rank], [world_size_in(only.metadata)])
    return only.replace(notes=[*only.notes, *notes]) if notes else only


def merge_ranks(parts: Sequence[Timeline], names: Sequence[str], notes: Sequence[Note]) -> Timeline:
    from tickline._transform.merge import merge

    ranks, rank_notes = assign_ranks(names, [rank_in(part.metadata) for part in parts])
    return merge(parts, names, ranks, [*notes, *rank_notes])
