"""Turns the ids and the metadata events of a Chrome trace into tracks."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tickline._model.columns import Int32s, Mask
from tickline._model.kinds import CPU_DEVICE
from tickline._model.metadata import integer_in
from tickline._model.tracks import Process, Track

Id = int | str | None

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")


class TrackNamer:
    """`texts` is the scanner's table, with None at the end so that id -1 reads as absent.

    `is_own` says that tickline wrote the file, whose metadata events then say more.
    """

    def __init__(self, texts: Sequence[str | None], namings: Iterable[str], is_own: bool) -> None:
        self._texts = texts
        self._is_own = is_own
        self._processes: dict[Id, dict[str, Any]] = defaultdict(dict)
        self._threads: dict[tuple[Id, Id], dict[str, Any]] = defaultdict(dict)
        for name, pid, tid, args in map(json.loads, namings):
            if texts[name] in ("process_name", "process_labels"):
                self._processes[self._id(pid)].update(args)
            elif texts[name] == "thread_name":
                self._threads[self._id(pid), self._id(tid)].update(args)

    def tracks(self, keys: Int32s, has_spans: Mask) -> tuple[list[Track], Int32s]:
        """The tracks, and the one that each of the scanner's keys stands for."""
        tracks: dict[Track, int] = {}
        on_thread: dict[tuple[Process, Id], Track] = {}
        mapping = np.empty(len(keys), np.int32)
        for index in np.argsort(~has_spans, kind="stable").tolist():
            track = self._track(*map(self._id, keys[index].tolist()))
            first = on_thread.setdefault((track.process, track.tid), track)
            # An annotation on a stream does not name its device, so it joins the track that has
            # that stream's kernels.
            mapping[index] = tracks.setdefault(track if has_spans[index] else first, len(tracks))
        return list(tracks), mapping

    def finder(self, tracks: list[Track]) -> Callable[[int, int], int]:
        """A function that finds a thread in `tracks` by its pid and tid, or adds it there."""
        known = {track: index for index, track in enumerate(tracks)}

        def find(pid: int, tid: int) -> int:
            track = self._track(pid, tid, None, None)
            if known.setdefault(track, len(tracks)) == len(tracks):
                tracks.append(track)
            return known[track]

        return find

    def _id(self, text_id: int) -> Id:
        text = self._texts[text_id]
        return int(text) if text is not None and _INTEGER.fullmatch(text) else text

    def _track(self, pid: Id, tid: Id, device: Id, stream: Id) -> Track:
        main_tid = self._own_number(self._threads[pid, tid], "lane_of")
        if main_tid is not None:
            tid = main_tid
        name = _text(self._threads[pid, tid], "name")
        is_task = self._own_number(self._threads[pid, tid], "task") == 1
        device = CPU_DEVICE if device is None else device
        return Track(self._process(pid), tid, name, device, stream, is_task)

    def _process(self, pid: Id) -> Process:
        args = self._processes[pid]
        name, labels = _text(args, "name"), _text(args, "labels")
        return Process(
            "" if pid is None else pid,
            f"{name} ({labels})" if name and labels else name or labels,
            self._own_number(args, "source") or 0,
            self._own_number(args, "rank"),
        )

    def _own_number(self, args: dict[str, Any], key: str) -> int | None:
        return integer_in(args.get(key)) if self._is_own else None


def _text(args: dict[str, Any], key: str) -> str:
    return "" if args.get(key) is None else str(args[key])
