"""A profile from a capture folder, as a trace or as a summary."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence

from tickline._analysis.sliced_summary import summarize_slices
from tickline._analysis.summary import Summary, summarize
from tickline._capture.decoding import Decoding, decode
from tickline._capture.folder import Profile, read_folder, read_profile_of
from tickline._model.columns import Texts
from tickline._model.kinds import DEVICE_KINDS, Kind
from tickline._model.notes import Note
from tickline._model.paths import StrPath
from tickline._model.trace import Timeline, Trace

# About two million spans, which take some 200 MB to summarise (benchmarks/programs.py).
_SLICE_BYTES = 32 << 20

_CHECKED_AT_ONCE = 4096

# These tie events to others that may lie in any slice.
_NEED_THE_WHOLE = frozenset({*DEVICE_KINDS, Kind.ALLOCATION})


def open_profile(path: StrPath) -> tuple[Profile, list[Note]]:
    """The profile in a capture folder that has only one, or the one that a file is part of."""
    if not os.path.isdir(path):
        return read_profile_of(path)
    profiles, notes = read_folder(path)
    return profiles[0], notes


def trace_of(profile: Profile, notes: Sequence[Note] = (), keep_args: bool = True) -> Trace:
    return Trace(_with_sound_arguments(_noted(decode(profile.captures, keep_args), notes)))


def summary_of(
    profile: Profile, notes: Sequence[Note] = (), raw: bool = False, slice_bytes: int = _SLICE_BYTES
) -> Summary:
    """In bounded memory, unless the profile has device work, allocations or thread times."""
    small = sum(capture.bytes for capture in profile.captures) <= slice_bytes
    if (
        small
        or profile.facts.metadata.get("thread_time")
        or any(capture.kinds() & _NEED_THE_WHOLE for capture in profile.captures)
    ):
        return summarize(trace_of(profile, notes, keep_args=False), raw)

    def slices() -> Iterator[Timeline]:
        decoding = Decoding(profile.captures, keep_args=False)
        while not decoding.done:
            yield _noted(decoding.next(slice_bytes), notes)

    return summarize_slices(slices(), raw)


def _noted(timeline: Timeline, notes: Sequence[Note]) -> Timeline:
    wanted = any(note.count for note in notes)
    return timeline.replace(notes=[*notes, *timeline.notes]) if wanted else timeline


def _with_sound_arguments(timeline: Timeline) -> Timeline:
    """Arguments are stored as JSON and exported as they are, so a file's must be checked."""
    texts = timeline.args
    damaged = [
        index
        for first in range(0, len(texts), _CHECKED_AT_ONCE)
        if not _are_objects(texts, batch := range(first, min(first + _CHECKED_AT_ONCE, len(texts))))
        for index in batch
        if not _are_objects(texts, [index])
    ]
    if not damaged:
        return timeline
    skipped = set(damaged)
    args = Texts.of('"damaged":true' if at in skipped else texts[at] for at in range(len(texts)))
    note = Note("damaged_arguments", len(damaged), "damaged arguments are left out")
    return timeline.replace(args=args, notes=[*timeline.notes, note])


def _are_objects(texts: Texts, indexes: Sequence[int]) -> bool:
    try:
        joined = "},{".join(texts[index] for index in indexes)
        objects = json.loads(f"[{{{joined}}}]", parse_constant=int, parse_int=len)
    except (ValueError, RecursionError):  # which int() makes of NaN
        return False
    return len(objects) == len(indexes)
