"""A profile in a capture folder, read whole or in slices."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from tickline._io.capture.decoding import Decoding, decode
from tickline._io.capture.folder import Profile, is_capture, read_folder, read_profile_of
from tickline._io.capture.losses import unfinished_notes
from tickline._model.columns import Texts
from tickline._model.errors import ReadError
from tickline._model.kinds import DEVICE_KINDS, Kind
from tickline._model.notes import Note, make_note
from tickline._model.stored import Contents, OnProgress, StoredTrace
from tickline._model.trace import Timeline
from tickline._record.capture_files import capture_files, end_time_file, pid_of

# About two million spans, which take some 200 MB to summarise (benchmarks/programs.py).
_SLICE_BYTES = 32 << 20

_CHECKED_AT_ONCE = 4096

# Events of these kinds are tied to others, which may lie in any slice.
_NEED_THE_WHOLE = frozenset({*DEVICE_KINDS, Kind.ALLOCATION})


def open_capture(path: str) -> Contents | None:
    """The latest job in a capture folder, or the profile that a capture file is part of."""
    if not is_capture(path):
        return None
    if os.path.isdir(path):
        profiles, notes = read_folder(path)
    else:
        profile, notes = read_profile_of(path)
        profiles = [profile]
    wholes = [CapturedProfile(profile) for profile in profiles]
    ranks = [rank for whole in wholes for rank in whole.ranks() or [whole]]
    if len(ranks) == 1:
        return Contents([CapturedProfile(profiles[0], notes)])
    left_out = sum(len(x.profile.captures) for x in wholes) - sum(
        len(x.profile.captures) for x in ranks
    )
    return Contents(ranks, [*notes, make_note("launcher_left_out", left_out)], wholes)


def open_profile_of_process(folder: str, pid: int) -> CapturedProfile:
    files = [path for path in capture_files(folder) if pid_of(path) == pid]
    if not files:
        raise ReadError(f"there is no recording in {folder!r}: it never began, or was removed")
    return CapturedProfile(*read_profile_of(max(files, key=os.path.getmtime)))


class CapturedProfile(StoredTrace):
    """`launcher` is the profile of which this is one rank, if it has several."""

    def __init__(
        self, profile: Profile, notes: Sequence[Note] = (), launcher: Profile | None = None
    ) -> None:
        super().__init__(profile.paths[0])
        self.profile = profile
        self.notes = list(notes)
        self._launcher = launcher or profile

    def ranks(self) -> list[CapturedProfile]:
        ranks = []
        for part in self.profile.split_by_rank():
            # A child's file does not say whether its profile was stopped, so its parent's must.
            notes = unfinished_notes(self.profile.captures[0]) if part.captures[0].is_child else []
            ranks.append(CapturedProfile(part, notes, self.profile))
        return ranks

    @property
    def bytes(self) -> int:
        return sum(capture.bytes for capture in self.profile.captures)

    @property
    def kinds(self) -> set[int]:
        return {kind for capture in self.profile.captures for kind in capture.kinds()}

    def read(self, *, keep_args: bool, on_progress: OnProgress | None = None) -> Timeline:
        return _with_sound_arguments(self._completed(decode(self.profile.captures, keep_args)))

    def slices(self) -> Iterator[Timeline] | None:
        has_thread_times = self._launcher.facts.metadata.get("thread_time")
        if self.bytes <= _SLICE_BYTES or has_thread_times or self.kinds & _NEED_THE_WHOLE:
            return None
        return self._decode_slices()

    def slices_of_host_spans(self) -> Iterator[Timeline]:
        """Slices without device work or allocations, which would need the whole capture."""
        for part in self._decode_slices():
            spans = part.spans.where(~part.labels_of(*DEVICE_KINDS)[part.spans.label])
            metadata = part.metadata | {"profile_memory": False}
            yield part.replace(spans=spans, marks=None, metadata=metadata)
            del part, spans  # before the next slice is decoded

    def _decode_slices(self) -> Iterator[Timeline]:
        decoding = Decoding(self.profile.captures, keep_args=False)
        while not decoding.done:
            part = decoding.next(_SLICE_BYTES)
            yield self._completed(part) if decoding.done else part
            del part  # before the next slice is decoded

    def _completed(self, timeline: Timeline) -> Timeline:
        """Add what is known from outside these captures: notes, options, and when the job ended."""
        metadata = timeline.metadata
        if self._launcher is not self.profile:
            metadata = self._launcher.facts.metadata | metadata
        if ended_ns := self._ended_unix_ns():
            metadata = metadata | {"ended_unix_ns": ended_ns}
        if metadata is timeline.metadata and not any(note.count for note in self.notes):
            return timeline
        return timeline.replace(notes=[*self.notes, *timeline.notes], metadata=metadata)

    def _ended_unix_ns(self) -> int | None:
        """A killed process records nothing at its death, so its parent has to say when that was."""
        if not self.profile.captures[0].is_cut_short:
            return None
        with suppress(OSError, ValueError), open(end_time_file(self._launcher.paths[0])) as file:
            return int(file.read(32))
        return None if self._launcher is self.profile else int(self._launcher.end_ns)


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
    note = make_note("damaged_arguments", len(damaged))
    return timeline.replace(args=args, notes=[*timeline.notes, note])


def _are_objects(texts: Texts, indexes: Sequence[int]) -> bool:
    try:
        joined = "},{".join(texts[index] for index in indexes)
        objects = json.loads(f"[{{{joined}}}]", parse_constant=int, parse_int=len)
    except (ValueError, RecursionError):  # which int() makes of NaN
        return False
    return len(objects) == len(indexes)
