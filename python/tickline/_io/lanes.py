"""Assigns tracks to a viewer's lanes. Viewers need spans that nest and ids of 32 bits."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

import numpy as np

from tickline import _kernels
from tickline._model.columns import Events, Int32s
from tickline._model.trace import Timeline
from tickline._model.tracks import Process, Track

_LARGEST_ID = 2**31 - 1
_FIRST_SPARE_ID = 5_000_000  # above every Linux pid


class Lane(NamedTuple):
    track: Track
    pid: int
    tid: int
    main_tid: int  # of its track's first lane
    name: str


class Lanes:
    """Gives each track a lane, and one more for each level of spans that cross.

    Lane `i` is the first of track `i`. Ids stay as they were wherever a viewer can take them.
    """

    def __init__(self, timeline: Timeline) -> None:
        tracks = timeline.tracks
        processes = list(dict.fromkeys(track.process for track in tracks))
        self._taken = {x for track in tracks for x in (track.tid, track.process.pid)}
        self._spare_ids = count(_FIRST_SPARE_ID)
        pids = self._usable(((0, process.pid) for process in processes), smallest=0)
        self.pids: dict[Process, int] = dict(zip(processes, pids, strict=True))
        # A viewer takes tid 0 for the main thread.
        tids = self._usable(((self.pids[t.process], t.tid) for t in tracks), smallest=1)
        self.lanes = [
            Lane(track, self.pids[track.process], tid, tid, name_of(track))
            for track, tid in zip(tracks, tids, strict=True)
        ]
        self.of_spans = self._spread(timeline.spans, first_level=0, purpose="overlapping")
        self.of_overlays = self._spread(timeline.overlays, first_level=1, purpose="annotations")

    def _usable(self, ids: Iterable[tuple[int, int | str | None]], smallest: int) -> list[int]:
        seen = set()
        usable = []
        for scope, given in ids:
            fits = isinstance(given, int) and smallest <= given <= _LARGEST_ID
            usable.append(int(given or 0) if fits and (scope, given) not in seen else self._spare())
            seen.add((scope, given))
        return usable

    def _spare(self) -> int:
        return next(spare for spare in self._spare_ids if spare not in self._taken)

    def _spread(self, events: Events, first_level: int, purpose: str) -> Int32s:
        level = _kernels.nesting_levels(events.start, events.duration, events.track)
        moved = np.flatnonzero(level + first_level)
        if not len(moved):
            return events.track
        keys = events.track[moved].astype(np.int64) << 32 | level[moved]
        distinct, position = np.unique(keys, return_inverse=True)
        lane = events.track.copy()
        lane[moved] = len(self.lanes) + position
        for key in distinct.tolist():
            main = self.lanes[key >> 32]
            name = f"{main.name} ({purpose} {(key & _LARGEST_ID) + first_level})"
            self.lanes.append(main._replace(tid=self._spare(), name=name))
        return lane


def has_crossing_spans(timeline: Timeline) -> bool:
    """Whether any would cross if each track's spans and overlays were drawn in one lane."""
    tables = timeline.spans, timeline.overlays
    start, duration, track = (
        np.concatenate([getattr(table, column) for table in tables])
        for column in ("start", "duration", "track")
    )
    order = np.lexsort((-duration, start, track))
    return bool(_kernels.nesting_levels(start[order], duration[order], track[order]).any())


def name_of(track: Track) -> str:
    """The name is never empty, because Perfetto counts an empty one as a parse failure."""
    given = track.tid if isinstance(track.tid, str) else ""
    return track.name or given or f"thread {track.tid or 0}"
