"""Says which rank each file is, and which files belong to the job."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import count

from tickline._model.notes import Note, make_note, merge_notes
from tickline._text.phrases import some_of

ANOTHER_RUN = (
    "they repeat files or ranks of another folder, as another run would; name their own folder"
)

_RANK_IN_NAME = re.compile(r"(?<![a-z])rank[-_=. ]?(\d{1,7})(?!\d)", re.IGNORECASE)


def rank_in_name(name: str) -> int | None:
    """From a file's name, or else from that of the nearest folder in `name` that has a rank."""
    found = filter(None, map(_RANK_IN_NAME.search, reversed(name.split(os.sep))))
    return next((int(match[1]) for match in found), None)


def of_other_runs(names: Sequence[str], stated: Sequence[int | None]) -> list[bool]:
    """Which files are in a subfolder that repeats a rank of an earlier folder.

    `names` are relative to the job's folder. A rank in a name may count within its node, so it is
    compared only with those of the job's folder itself. So is the name of a file with no rank.
    """
    by_folder: dict[str, list[int]] = defaultdict(list)
    for index, name in enumerate(names):
        by_folder[os.path.dirname(name)].append(index)
    known = [
        os.path.basename(name) if rank is None else rank
        for name, rank in zip(names, _known_ranks(names, stated), strict=True)
    ]
    at_top = {known[index] for index in by_folder.pop("", [])}
    taken, others = set(at_top), set()
    for folder, files in by_folder.items():
        if any(known[index] in at_top or stated[index] in taken for index in files):
            others.add(folder)
        else:
            taken.update(rank for index in files if (rank := stated[index]) is not None)
    return [os.path.dirname(name) in others for name in names]


def assign_ranks(
    names: Sequence[str], stated: Sequence[int | None]
) -> tuple[list[int], tuple[Note, ...]]:
    """Each file's rank: the one it states, else the one in its name, else the first free."""
    known = _known_ranks(names, stated)
    notes = [make_note("rank_assumed", known.count(None))]
    by_name = [at for at, rank in enumerate(known) if rank is not None and stated[at] is None]
    places = {(os.path.dirname(names[at]), known[at]) for at in by_name}
    if len(places) > len({rank for _, rank in places}):
        # Each node has counted its own ranks from 0.
        unused = (rank for rank in count() if rank not in stated)
        renumbered: dict[object, int] = defaultdict(unused.__next__)
        for at in by_name:
            known[at] = renumbered[os.path.dirname(names[at]), known[at]]
        notes.append(make_note("ranks_renumbered", len(by_name)))
    taken = Counter(rank for rank in known if rank is not None)
    free = (rank for rank in count() if rank not in taken)
    notes.append(make_note("rank_repeated", taken.total() - len(taken)))
    return [next(free) if rank is None else rank for rank in known], merge_notes(notes)


def _known_ranks(names: Sequence[str], stated: Sequence[int | None]) -> list[int | None]:
    pairs = zip(names, stated, strict=True)
    return [rank_in_name(name) if rank is None else rank for name, rank in pairs]


def unreadable_note(name: str, error: str, is_other_data: bool) -> Note:
    if is_other_data:
        what = "a database" if name.lower().endswith(".sqlite") else "JSON"
        return make_note("not_a_trace", file=name, what=what)
    return make_note("unreadable_rank", error=error)


def passed_over_note(folder: str, paths: Sequence[str], cause: str) -> Note:
    names = [os.path.relpath(path, folder) for path in paths]
    return make_note("passed_over", len(names), files=some_of(names, most=len(names)), cause=cause)
