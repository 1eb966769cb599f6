"""What the text given for a side stands for: a command, saved traces or a baseline file."""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections.abc import Iterator, Sequence

from tickline._analysis.diff.totals import totals_of
from tickline._gate.baseline import is_baseline, read_baseline
from tickline._gate.command import Command
from tickline._gate.machine import differences, machine_of
from tickline._gate.rules import Rules
from tickline._gate.runs import CannotCompareError, Side
from tickline._gate.worktree import Worktree
from tickline._io.formats import NSIGHT_REPORT_SUFFIXES, PERFETTO, rank_suffixes
from tickline._io.opening import open_path, read_merged
from tickline._model.errors import ArgumentError
from tickline._model.metadata import rank_in
from tickline._model.notes import make_note
from tickline._model.trace import Timeline, Trace
from tickline._record.capture_files import SUFFIX

# The last two cannot be read. They are here to get the reader's error, and not be run.
_SAVED = (*rank_suffixes(), SUFFIX, *PERFETTO.suffixes, *NSIGHT_REPORT_SUFFIXES)


def source_of(text: str, rules: Rules, worktree: Worktree | None = None) -> Command | Side:
    words = _words(text)
    if worktree:
        words = worktree.localised(words)
    here = str(worktree.folder) if worktree else ""
    first = os.path.join(here, words[0])
    if is_baseline(first) and len(words) == 1:
        return read_baseline(first)
    if words[0] != "-m" and _is_saved(first):
        paths = [path for word in words for path in _expanded(os.path.join(here, word))]
        return _traces(text, paths, rules)
    if words[0] != "-m" and not os.path.exists(first):
        where = f" at {worktree.revision}" if worktree else ""
        raise CannotCompareError(make_note("missing_side", path=words[0], where=where))
    return Command(words, worktree)


def are_alike(texts: Sequence[str]) -> bool:
    """Whether the sides name the same files and arguments, however the paths are written."""
    spelt = ([os.path.abspath(word) for word in _words(text)] for text in texts)
    return len(set(map(tuple, spelt))) == 1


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
        raise CannotCompareError(make_note("missing_side", path=pattern, where=""))
    return paths


def _traces(text: str, paths: Sequence[str], rules: Rules) -> Side:
    side = Side(text, {})
    # Drop repeated paths, since one file named twice would look like two runs that agree exactly.
    for path in {os.path.realpath(path): path for path in paths}.values():
        for timeline in _runs_in(path):
            machine = machine_of(timeline.metadata)
            if unlike := differences(side.machine, machine):
                side.note([make_note("other_machine", differences="; ".join(unlike))])
            side.machine = {**machine, **side.machine}
            side.add(totals_of(Trace(timeline)), None, rules.scopes)
    return side


def _runs_in(path: str) -> Iterator[Timeline]:
    """The files of a folder are runs, unless they are the different ranks of one run."""
    opened = open_path(path)
    if opened.format is None:
        ranks = {rank_in(stored.read(keep_args=False).metadata) for stored in opened.traces[:2]}
        if len(ranks) == 1:
            yield from (stored.read(keep_args=False) for stored in opened.traces)
            return
    yield read_merged([opened])
