"""A profile in a capture folder, read whole or a window at a time."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress

from tickline._io.capture.decoding import Decoding, decode
from tickline._io.capture.folder import Profile, is_capture, read_folder, read_profile_of
from tickline._io.capture.losses import unfinished_notes
from tickline._io.capture.tallies import kept_notes
from tickline._model.columns import Events, Mask, Texts
from tickline._model.errors import ReadError
from tickline._model.kinds import Kind
from tickline._model.lacks import lacks_of
from tickline._model.notes import Note, make_note
from tickline._model.stored import Contents, OnProgress, StoredTrace
from tickline._model.trace import Timeline
from tickline._model.windows import EVENTS_PER_WINDOW, Windows, on_tracks, overlapping
from tickline._record.capture_files import capture_files, end_time_file, pid_of

_BYTES_PER_SPAN = 16  # at the least
_CHECKED_AT_ONCE = 4096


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
        self.notes = [*notes, *kept_notes(profile)]
        self._launcher = launcher or profile

    def ranks(self) -> list[CapturedProfile]:
        ranks = []
        for part in self.profile.split_by_rank():
            # A child's file does not say how its job ended, so its parent's must.
            notes = []
            if part.captures[0].is_child:
                notes = unfinished_notes(self.profile.captures[0])
                notes += [x for x in self.profile.facts.notes if lacks_of([x]).died]
            ranks.append(CapturedProfile(part, notes, self.profile))
        return ranks

    @property
    def bytes(self) -> int:
        return sum(capture.bytes for capture in self.profile.captures)

    def read(self, *, keep_args: bool, on_progress: OnProgress | None = None) -> Timeline:
        return _with_sound_arguments(self._completed(decode(self.profile.captures, keep_args)))

    def windows(self, *, keep_args: bool, on_progress: OnProgress | None = None) -> Windows:
        if self.bytes <= _BYTES_PER_SPAN * EVENTS_PER_WINDOW:
            return super().windows(keep_args=keep_args)
        decoding = Decoding(self.profile.captures, keep_args)
        notable = decoding.described(decoding.decoder.index(EVENTS_PER_WINDOW))
        return _CapturedWindows(decoding, self._completed(notable))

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


class _CapturedWindows(Windows):
    def __init__(self, decoding: Decoding, notable: Timeline) -> None:
        """`notable` has the marks of all the steps, among them one that is in no file."""
        self.cuts = decoding.decoder.cuts
        self._decoding = decoding
        self._head = notable
        self._vanished = decoding.decoder.vanished
        self._lock = threading.Lock()

    @property
    def head(self) -> Timeline:
        """A recording that is still going on may overwrite more of itself with every pass."""
        vanished = make_note("overwritten_blocks", self._decoding.decoder.vanished - self._vanished)
        head = self._head
        return head.replace(notes=[*head.notes, vanished]) if vanished.count else head

    def between(self, start: int, end: int, tracks: Mask | None) -> Timeline:
        head, decoding = self._head, self._decoding
        is_chosen = [True] * len(decoding.processes)
        if tracks is not None:
            sources = {track.process.source for track in compress(head.tracks, tracks)}
            is_chosen = [process.source in sources for process in decoding.processes]
        with self._lock:
            decoded = decoding.decoder.between(start, end, is_chosen)
        spans, marks, overlays = decoding.events(decoded)
        if len(head.marks):
            marks = marks.where(~head.labels_of(Kind.STEP)[marks.label])
            marks = Events.concatenate(
                [head.marks.where(overlapping(head.marks, start, end)), marks]
            )
        part = head.replace(spans=spans, marks=marks, overlays=overlays, args=Texts(*decoded[3]))
        return on_tracks(_with_sound_arguments(part), tracks)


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
