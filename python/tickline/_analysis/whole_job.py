"""Whether the ranks that were read are all of their job."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from tickline._model.metadata import world_size_in
from tickline._model.notes import Note, make_note
from tickline._model.trace import Timeline

_MOST_GAPS = 12


def with_missing_ranks(
    notes: Sequence[Note], ranks: Iterable[int], world_sizes: Iterable[int | None]
) -> list[Note]:
    """Add a note on the ranks that are missing. If there are none, no skipped file was needed.

    Where no file states the job's size, a gap in the ranks still shows that one is missing.
    """
    present = sorted(set(ranks))
    world = max(filter(None, world_sizes), default=None)
    notes = [note for note in notes if note.code != "ranks_missing"]
    are_guessed = any(note.code == "rank_assumed" for note in notes)
    if world is None and are_guessed:
        return notes
    size = world or present[-1] + 1
    edges = [-1, *(rank for rank in present if 0 <= rank < size), size]
    gaps = [(low + 1, high - 1) for low, high in pairwise(edges) if high - low > 1]
    if not gaps:
        return [_as_not_needed(note) for note in notes] if world and not are_guessed else notes
    listed = ", ".join(str(a) if a == b else f"{a}-{b}" for a, b in gaps[:_MOST_GAPS])
    listed += " and others" if len(gaps) > _MOST_GAPS else ""
    job = f"this job of {world:,} ranks" if world else "this job"
    return [*notes, make_note("ranks_missing", size + 2 - len(edges), job=job, ranks=listed)]


def notes_of_job(timeline: Timeline, notes: Sequence[Note]) -> Sequence[Note]:
    """A trace's notes, with one on its missing ranks if it has several that may be compared."""
    ranks = {track.process.rank for track in timeline.tracks if track.process.rank is not None}
    if len(ranks) < 2:
        return notes
    return with_missing_ranks(notes, ranks, [world_size_in(timeline.metadata)])


def _as_not_needed(note: Note) -> Note:
    if note.code != "passed_over":
        return note
    return make_note("beside_ranks", note.count, skipped=note.message)
