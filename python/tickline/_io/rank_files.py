"""Finds the files of a job in a folder and its subfolders."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tickline._io.formats import NSIGHT_REPORT_SUFFIXES, one_of, rank_suffixes
from tickline._io.rank_numbers import passed_over_note, rank_in_name
from tickline._model.errors import ReadError
from tickline._model.notes import Note
from tickline._record.capture_files import SUFFIX

_LIKE_A_TRACE = re.compile(
    r"\.(json[l5]?|sqlite3?|nsys-rep|qdrep|qdstrm|pftrace|perfetto-trace|trace|xplane)(\W|_|$)"
    r"|\.(gz|zip|tar|tgz|xz|zst|bz2|lz4|7z|db|pb|nvvp|nvprof)$"
)
# What a job writes for each rank beside its trace.
_NOT_A_TRACE = re.compile(
    r"\.(log|txt|out|err|csv|md|html|png|svg|ya?ml|toml|py|sh|pth?|ckpt|pkl|pickle|safetensors"
    r"|npy|lock|pid)$|^\._|\.sqlite-(shm|wal|journal)$"
)
_XPLANE = ".xplane.pb"  # JAX saves the same events in this form too
_HIDDEN = "hidden files and folders are not read"
_EXPORT_FIRST = "export each with nsys export --type sqlite"


class RankFiles(NamedTuple):
    paths: list[str]  # of trace files, and of subfolders that hold a capture
    notes: list[Note]


def rank_files(folder: str) -> RankFiles:
    """The folder's own files come first, with rank-2 before rank-10, and then each subfolder's."""
    paths: list[str] = []
    skipped: dict[str, list[str]] = defaultdict(list)  # by the cause
    for parent, names in _listings(folder, skipped, set()):
        is_capture = any(name.endswith(SUFFIX) for name in names)
        if is_capture:
            paths.append(parent)
        traces = [name for name in names if _is_read(name)]
        for name in names:
            path = os.path.join(parent, name)
            if not _is_read(name):
                if cause := _why_not_read(name, traces):
                    skipped[cause].append(path)
            elif is_capture:
                skipped["they lie beside a capture, which was read instead"].append(path)
            else:
                paths.append(path)
    notes = [passed_over_note(folder, files, cause) for cause, files in skipped.items()]
    if not paths:
        remedy = notes[0].message if notes else "name the one that holds the traces"
        raise ReadError(f"the folder {folder!r} has no {one_of(rank_suffixes())} file; {remedy}")
    return RankFiles(paths, notes)


def _listings(
    folder: str, skipped: dict[str, list[str]], seen: set[str]
) -> Iterator[tuple[str, list[str]]]:
    """Each folder with the names of its files. Links are followed, but to no folder twice."""
    is_top = not seen
    seen.add(os.path.realpath(folder))
    try:
        names = sorted(os.listdir(folder), key=_natural_order)
    except OSError as error:
        if is_top:
            raise ReadError(f"cannot read {folder!r}: {error.strerror}") from error
        skipped[str(error.strerror).lower()].append(folder)
        return
    inner = dict.fromkeys(name for name in names if os.path.isdir(os.path.join(folder, name)))
    yield folder, [name for name in names if name not in inner]
    for name in inner:
        path = os.path.join(folder, name)
        real = os.path.realpath(path)
        leads_up = os.path.commonpath([real, os.path.realpath(folder)]) == real
        if real in seen or leads_up:
            continue
        if not name.startswith("."):
            yield from _listings(path, skipped, seen)
        elif hidden := _traces_directly_in(path):
            skipped[_HIDDEN] += hidden


def _traces_directly_in(folder: str) -> list[str]:
    """A hidden folder, such as .git or .venv, may be huge, so it is not searched any deeper."""
    with suppress(OSError):
        return [os.path.join(folder, name) for name in sorted(os.listdir(folder)) if _is_read(name)]
    return []


def _natural_order(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name


def _is_read(name: str) -> bool:
    return name.lower().endswith(rank_suffixes()) and not name.startswith(".")


def _why_not_read(name: str, traces: list[str]) -> str | None:
    """None for a file that is surely not a missing rank."""
    lower = name.lower()
    if _NOT_A_TRACE.search(lower) or SUFFIX in lower:
        return None
    if lower.endswith(NSIGHT_REPORT_SUFFIXES):
        return None if f"{os.path.splitext(name)[0]}.sqlite" in traces else _EXPORT_FIRST
    if name.endswith(_XPLANE) and f"{name.removesuffix(_XPLANE)}.trace.json.gz" in traces:
        return None
    if not _LIKE_A_TRACE.search(lower) and rank_in_name(name) is None:
        return None
    if name.startswith("."):
        return _HIDDEN
    return f"only {one_of(rank_suffixes())} files are read"
