"""What the text given for a side stands for: a command, saved traces or a baseline file."""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections.abc import Iterator, Sequence

from tickline._analysis.diff_totals import totals_of
from tickline._capture.folder import is_capture
from tickline._formats.chrome_header import rank_in
from tickline._formats.rank_folder import rank_files
from tickline._gate.baseline import is_baseline, read_baseline
from tickline._gate.command import Command
from tickline._gate.machine import differences, machine_of
from tickline._gate.runs import CannotCompareError, Side
from tickline._gate.worktree import Worktree
from tickline._load import read_merged, read_timeline
from tickline._model.errors import ArgumentError
from tickline._model.notes import Note
from tickline._model.trace import Timeline, Trace

_SAVED = (".json", ".gz", ".tickline", ".pftrace")


def source_of(text: str, worktree: Worktree | None = None) -> Command | Side:
    words = _words(text)
    if worktree:
        words = worktree.localised(words)
    here = str(worktree.folder) if worktree else ""
    first = os.path.join(here, words[0])
    if is_baseline(first) and len(words) == 1:
        return read_baseline(first)
    if words[0] != "-m" and _is_saved(first):
        return _traces(text, [p for word in words for p in _expanded(os.path.join(here, word))])
    if words[0] != "-m" and not os.path.exists(first):
        where = f" at {worktree.revision}" if worktree else ""
        raise CannotCompareError("missing_side", f"there is no {words[0]!r}{where}")
    return Command(words, worktree)


def _words(text: str) -> list[str]:
    try:
        words = [text] if os.path.exists(text) else shlex.split(text)
    except ValueError as error:
        raise ArgumentError(f"cannot split {text!r} into words: {error}") from None
    if words and re.fullmatch(r"python[\d.]*", words[0]):
        del words[0]
    if not words or words == ["-m"] or (words[0].startswith("-") and words[0] != "-m"):
        raise ArgumentError(f"{text!r} names no script, -m module, trace or baseline")
    return words


def _is_saved(path: str) -> bool:
    if os.path.isdir(path):
        return not os.path.exists(os.path.join(path, "__main__.py"))
    return path.lower().endswith(_SAVED) or ("*" in path and not os.path.exists(path))


def _expanded(pattern: str) -> list[str]:
    paths = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern))
    if not paths:
        raise CannotCompareError("missing_side", f"there is no {pattern!r}")
    return paths


def _traces(text: str, paths: Sequence[str]) -> Side:
    side = Side(text, {})
    # One file named twice would pass for two runs that agree exactly.
    for path in {os.path.realpath(path): path for path in paths}.values():
        for timeline in _runs_in(path):
            machine = machine_of(timeline.metadata)
            if unlike := differences(side.machine, machine):
                side.note([Note("other_machine", 1, f"its runs differ in {'; '.join(unlike)}")])
            side.machine = {**machine, **side.machine}
            side.add(totals_of(Trace(timeline)))
    return side


def _runs_in(path: str) -> Iterator[Timeline]:
    """The files of a folder are runs, unless they are the different ranks of one run."""
    if os.path.isdir(path) and not is_capture(path):
        files = rank_files(path)
        ranks = {rank_in(read_timeline(file, keep_args=False).metadata) for file in files[:2]}
        if len(ranks) == 1:
            yield from (read_timeline(file, keep_args=False) for file in files)
            return
    yield read_merged([path])
