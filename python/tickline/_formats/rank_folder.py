"""A folder with a trace for each rank of a job."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from itertools import count

from tickline._model.errors import ReadError
from tickline._model.notes import Note, merge_notes

_SUFFIXES = (".json", ".gz")
_RANK_IN_NAME = re.compile(r"(?<![a-z])rank[-_=. ]?(\d{1,7})(?!\d)", re.IGNORECASE)


def rank_files(folder: str) -> list[str]:
    """The files that may be traces, with rank-2 before rank-10."""
    try:
        names = [
            entry.name
            for entry in os.scandir(folder)
            if entry.name.lower().endswith(_SUFFIXES)
            and not entry.name.startswith(".")
            and not entry.is_dir()
        ]
    except OSError as error:
        raise ReadError(f"cannot read {folder!r}: {error.strerror}") from error
    if not names:
        raise ReadError(
            f"the folder {folder!r} has no .json or .gz file; name the one that holds the traces"
        )
    names.sort(key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name))
    return [os.path.join(folder, name) for name in names]


def assign_ranks(
    files: Sequence[str], stated: Sequence[int | None]
) -> tuple[list[int], tuple[Note, ...]]:
    """Each file's rank: the one it states, else the one in its name, else the first free."""
    known = [
        _rank_in_name(f) if rank is None else rank for f, rank in zip(files, stated, strict=True)
    ]
    taken = Counter(rank for rank in known if rank is not None)
    free = (rank for rank in count() if rank not in taken)
    notes = [
        Note(
            "rank_assumed",
            known.count(None),
            "files that give no rank, inside or in their name, were numbered in order",
        ),
        Note(
            "rank_repeated",
            taken.total() - len(taken),
            "files repeat another file's rank, as several cycles or several runs do",
        ),
    ]
    return [next(free) if rank is None else rank for rank in known], merge_notes(notes)


def unreadable_note(file: str, error: str, is_other_json: bool) -> Note:
    if is_other_json:
        return Note("not_a_trace", 1, f"{os.path.basename(file)} is JSON but no trace, so no rank")
    return Note("unreadable_rank", 1, error)


def _rank_in_name(file: str) -> int | None:
    found = _RANK_IN_NAME.search(os.path.basename(file))
    return int(found[1]) if found else None
