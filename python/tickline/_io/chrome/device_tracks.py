"""Finds a device's work by the names of its tracks, where no category says what a span is."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from tickline._io.chrome.dialects import DIALECTS, Dialect, Tracks
from tickline._io.chrome.unknown_devices import is_unexplained, unrecognised_notes
from tickline._model.columns import Events, Int64s, Mask, Sparse
from tickline._model.kinds import DEVICE_KINDS, DEVICE_STEP_CATEGORY, Extra, Kind
from tickline._model.notes import make_note
from tickline._model.trace import Label, Timeline
from tickline._model.tracks import Process, Track

_RESTATED_CATEGORY = "gpu_user_annotation"
_NO_ID = 2**32 - 1  # what msprof writes for a task whose launch it does not know

_Groups = dict[str, str | None]


def with_device_tracks(timeline: Timeline, is_own: bool) -> Timeline:
    """Apply the dialects that are recognised, and leave a note on other tracks that seem to be a
    device's. One of our own exports already has that note if it needs it.
    """
    if not timeline.labels.of_styles(is_unexplained).any():
        return timeline
    on_host: set[int] = set()
    for dialect in DIALECTS:
        if streams := _streams(timeline, dialect):
            timeline = _Reading(timeline, dialect, streams).timeline()
            on_host.update(_matching(timeline, dialect.host))

    spans, is_plain = timeline.spans, _is_uncategorised(timeline)
    # The scanner kept these for any span that might have turned out to be a launch or a task.
    for key in (Extra.CORRELATION, Extra.BYTES):
        column = spans.extra(key)
        spans = spans.with_extra(key, column.where(~is_plain[spans.label[column.rows]]))
    notes = [] if is_own else unrecognised_notes(timeline, on_host)
    return timeline.replace(spans=spans, notes=[*timeline.notes, *notes])


def _is_uncategorised(timeline: Timeline) -> Mask:
    return timeline.labels.of_styles(lambda x: x.kind == Kind.SPAN and is_unexplained(x))


def _among(spans: Events, tracks: Mapping[int, object], timeline: Timeline) -> Mask:
    is_wanted = np.zeros(len(timeline.tracks), bool)
    is_wanted[list(tracks)] = True
    return is_wanted[spans.track]


def _matching(timeline: Timeline, *wanted: Tracks | None) -> dict[int, _Groups]:
    """The tracks that match, each with what its patterns captured."""
    found = {}
    for patterns in filter(None, wanted):
        process_name, thread_name = map(re.compile, patterns)
        for index, track in enumerate(timeline.tracks):
            process = process_name.match(track.process.name)
            if process and (thread := thread_name.match(track.name)):
                found[index] = process.groupdict() | thread.groupdict()
    return found


def _streams(timeline: Timeline, dialect: Dialect) -> dict[int, Track]:
    """The dialect's streams that have spans, each with its device and stream filled in."""
    found = _matching(timeline, dialect.streams)
    if not found:
        return {}
    spans = timeline.spans
    used = np.bincount(
        spans.track[_is_uncategorised(timeline)[spans.label]], minlength=len(timeline.tracks)
    )
    unnumbered: dict[Process, int] = {}
    streams = {}
    for index, groups in found.items():
        track = timeline.tracks[index]
        device = groups.get("device") or unnumbered.setdefault(track.process, len(unnumbered))
        if used[index]:
            streams[index] = track._replace(device=int(device), stream=int(groups["stream"] or 0))
    # The devices of several machines or jobs have the same numbers, and would be mixed up.
    machines = {found[index].get("machine") for index in streams}
    owners = {(track.device, track.stream, track.process) for track in streams.values()}
    is_ambiguous = len(machines) > 1 or len(owners) > len({owner[:2] for owner in owners})
    return {} if is_ambiguous else streams


class _Reading:
    """One dialect's view of a timeline."""

    def __init__(self, timeline: Timeline, dialect: Dialect, streams: Mapping[int, Track]) -> None:
        self._given, self._dialect, self._streams = timeline, dialect, streams
        self._labels = timeline.labels
        self._spans = replace(timeline.spans, label=timeline.spans.label.copy())

    def timeline(self) -> Timeline:
        given, dialect, spans = self._given, self._dialect, self._spans
        is_plain = _is_uncategorised(given)[spans.label]
        is_task = is_plain & _among(spans, self._streams, given)
        restates = is_plain & ~is_task & _among(spans, _matching(given, *dialect.restating), given)
        if dialect.only_tasks_have_ids:
            ids = spans.extra(Extra.CORRELATION)
            unknown = ids.rows[~np.isin(ids.values, ids.values[is_task[ids.rows]])]
            restates &= ~np.isin(spans.track, spans.track[unknown])
        is_step = restates & _among(spans, _matching(given, dialect.steps), given)
        if dialect.calls is not None:
            devices = {track.process for track in self._streams.values()}
            on_host = np.array([track.process not in devices for track in given.tracks])
            calls = self._calls(is_plain & ~restates & on_host[spans.track], is_task, dialect.calls)
            self._relabel(calls, lambda name: Label(name, Kind.RUNTIME))
        self._relabel(np.flatnonzero(is_task), _task_label)
        self._relabel(np.flatnonzero(restates & ~is_step), _restated_label)
        self._relabel(np.flatnonzero(is_step), self._step_label)

        tracks = [self._streams.get(index, track) for index, track in enumerate(given.tracks)]
        # Some producers spread one stream over several lanes.
        first: dict[object, int] = {}
        joined = np.arange(len(tracks), dtype=np.int32)
        for index, track in self._streams.items():
            joined[index] = first.setdefault((track.device, track.stream), index)
        spans = replace(self._without_stray_columns(restates), track=joined[spans.track])
        communicates = _among(spans, _matching(given, dialect.collectives), given)
        note = make_note("collectives_unrecognised", int((restates & communicates).any()))
        return given.replace(
            notes=[*given.notes, note],
            labels=self._labels,
            tracks=tracks,
            spans=spans.where(~restates),
            overlays=Events.concatenate([given.overlays, spans.where(restates)]),
        )

    def _calls(self, on_host: Mask, is_task: Mask, names: str) -> Int64s:
        ids = self._spans.extra(Extra.CORRELATION)
        ids = ids.where(ids.values != _NO_ID)
        offered = ids.where(on_host[ids.rows])
        pattern = re.compile(names)
        is_call = np.array([bool(pattern.match(name)) for name in self._labels.names], bool)
        has_task = np.isin(offered.values, ids.values[is_task[ids.rows]])
        calls = offered.where(has_task | is_call[self._spans.label[offered.rows]])
        return calls.rows[~self._is_in_several_processes(calls)]

    def _is_in_several_processes(self, ids: Sparse) -> Mask:
        """Each process counts its own calls, so such an id does not say which launched a task."""
        numbers: dict[Process, int] = {}
        of_track = [numbers.setdefault(x.process, len(numbers)) for x in self._given.tracks]
        process = np.array(of_track)[self._spans.track[ids.rows]]
        _, first, which = np.unique(ids.values, return_index=True, return_inverse=True)
        return np.isin(which, which[process != process[first][which]])

    def _without_stray_columns(self, restates: Mask) -> Events:
        """Only a task's own size counts: XLA on ROCm states 0 on the call that launches a copy."""
        spans = self._spans
        ids, sizes = spans.extra(Extra.CORRELATION), spans.extra(Extra.BYTES)
        is_device = self._labels.of_kinds(DEVICE_KINDS)
        was_plain = _is_uncategorised(self._given)[self._given.spans.label[sizes.rows]]
        sizes = sizes.where(~was_plain | is_device[spans.label[sizes.rows]])
        ids = ids.where(~restates[ids.rows])
        return spans.with_extra(Extra.CORRELATION, ids).with_extra(Extra.BYTES, sizes)

    def _relabel(self, rows: Int64s, label_for: Callable[[str], Label]) -> None:
        old, position = np.unique(self._spans.label[rows], return_inverse=True)
        self._spans.label[rows] = len(self._labels) + position
        names = [self._labels.names[index] for index in old.tolist()]
        self._labels = self._labels.followed_by(map(label_for, names))

    def _step_label(self, name: str) -> Label:
        if re.match(self._dialect.step_names, name):
            return Label(name, Kind.OVERLAY, DEVICE_STEP_CATEGORY)
        return _restated_label(name)


def _task_label(name: str) -> Label:
    """Names in lower case, such as memcpy32_post, are those of kernels."""
    if name.startswith(("Memcpy", "MEMCPY")):
        return Label(name, Kind.DEVICE_COPY)
    return Label(name, Kind.MEMSET if name.startswith(("Memset", "MEMSET")) else Kind.KERNEL)


def _restated_label(name: str) -> Label:
    return Label(name, Kind.OVERLAY, _RESTATED_CATEGORY)
