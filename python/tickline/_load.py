"""From a path to a trace."""

from __future__ import annotations

import os
from collections.abc import Callable

from tickline._analysis.merge import merge
from tickline._capture.folder import is_capture, read_folder
from tickline._formats.chrome_header import rank_in
from tickline._formats.chrome_reader import read_chrome_trace
from tickline._formats.rank_folder import assign_ranks, rank_files, unreadable_note
from tickline._model.errors import NotATraceError, ReadError
from tickline._model.notes import Note
from tickline._model.paths import StrPath
from tickline._model.trace import Timeline, Trace, timeline_of

# Told how many bytes of the input have been read.
OnProgress = Callable[[int], None]


def load(path: StrPath) -> Trace:
    """Read a Chrome trace from any producer, plain or gzipped, or a capture folder.

    A folder of ranks is merged onto one clock, and so must fit in memory.
    """
    return Trace(read_merged([os.fspath(path)]))


def is_rank_folder(path: StrPath) -> bool:
    """Whether `path` holds many traces, where `read_timeline` takes one."""
    return os.path.isdir(path) and not (is_capture(path) and len(read_folder(path)[0]) == 1)


def rank_paths(folder: str) -> tuple[list[str], list[Note]]:
    """A path for `read_timeline` for each rank, and notes on what else the folder holds."""
    if not is_capture(folder):
        return rank_files(folder), []
    profiles, notes = read_folder(folder)
    return [profile.paths[0] for profile in profiles], notes


def read_timeline(
    path: StrPath, *, keep_args: bool = True, on_progress: OnProgress | None = None
) -> Timeline:
    """Read one trace. Every command and every rank comes through here."""
    if is_capture(path):
        from tickline._captured import open_profile, trace_of

        return timeline_of(trace_of(*open_profile(path), keep_args))
    try:
        with open(path, "rb", buffering=0) as file:
            return read_chrome_trace(file, keep_args=keep_args, on_progress=on_progress)
    except OSError as error:
        raise ReadError(f"cannot read {os.fspath(path)!r}: {error.strerror or error}") from error
    except ReadError as error:
        raise type(error)(f"cannot read {os.fspath(path)!r}: {error}") from None


def read_merged(
    paths: list[str], progress_for: Callable[[str], OnProgress | None] = lambda path: None
) -> Timeline:
    """Read files and folders of ranks. In a folder, an unreadable file only leaves a note."""
    files: list[str] = []
    parts: list[Timeline] = []
    failures: list[Note] = []
    for path in paths:
        is_folder = is_rank_folder(path)
        members, left_out = rank_paths(path) if is_folder else ([path], [])
        failures += left_out
        for file in members:
            try:
                parts.append(read_timeline(file, on_progress=progress_for(file)))
                files.append(file)
            except ReadError as error:
                if not is_folder:
                    raise
                failures.append(
                    unreadable_note(file, str(error), isinstance(error, NotATraceError))
                )
    if not parts:
        raise ReadError(f"no file in {paths[0]!r} is a trace: {failures[-1].message}")
    if len(parts) == 1:
        return parts[0].replace(notes=[*parts[0].notes, *failures]) if failures else parts[0]
    ranks, notes = assign_ranks(files, [rank_in(part.metadata) for part in parts])
    return merge(parts, files, ranks, [*failures, *notes])
