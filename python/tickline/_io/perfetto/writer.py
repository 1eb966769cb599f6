"""Perfetto's own format.

Encoded here because the `perfetto` package builds an object for each packet, which is slower than
torch.profiler's whole export (benchmarks/viewing.py).
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import IO

import numpy as np

from tickline import _kernels
from tickline._io.event_details import (
    Detail,
    Series,
    arrows_of,
    autograd_arrows,
    event_arguments,
    plotted_marks,
)
from tickline._io.lanes import Lanes
from tickline._io.output import write_whole
from tickline._io.perfetto.tracks import DECLARING_SEQUENCE, TrackDeclarations, note_packets
from tickline._io.state_tracks import with_state_tracks
from tickline._kernels import EventType, Field
from tickline._model.columns import Events, Int32s, Int64s, Sparse, Texts
from tickline._model.kinds import Extra, Kind
from tickline._model.launches import device_links, host_links
from tickline._model.notes import make_note
from tickline._model.paths import StrPath
from tickline._model.trace import Timeline


def write_perfetto_trace(timeline: Timeline, depths: Sequence[Series], path: StrPath) -> Timeline:
    timeline = _without_foreign(timeline)
    with write_whole(path) as file:
        _write(with_state_tracks(timeline), depths, file)
    return timeline


def _without_foreign(timeline: Timeline) -> Timeline:
    """Drop other tools' events that we hold only as JSON, which this format cannot store."""
    foreign = timeline.labels_of(Kind.FOREIGN)[timeline.marks.label]
    if not foreign.any():
        return timeline
    notes = [note for note in timeline.notes if note.code != "other_phase"]
    notes.append(make_note("not_in_pftrace", int(foreign.sum())))
    return timeline.replace(marks=timeline.marks.where(~foreign), notes=notes)


def _write(timeline: Timeline, depths: Sequence[Series], file: IO[bytes]) -> None:
    lanes = Lanes(timeline)
    tracks = TrackDeclarations(lanes)
    plotted = plotted_marks(timeline)
    counters = [_counters(timeline, timeline.marks.where(plotted), tracks)]
    counters += [_depth_counter(series, tracks) for series in depths]
    file.write(b"".join([*tracks.packets, *note_packets(timeline.notes)]))

    encoder = _Encoder(timeline, file)
    launches, kernels = arrows_of(timeline, device_links(timeline))
    enqueues, tasks = arrows_of(timeline, host_links(timeline))
    # An arrow's id is its task's row plus 1. If the tasks of one launch shared an id, Perfetto
    # would draw a chain through them instead of an arrow to each.
    forward, backward = autograd_arrows(timeline)
    starts, ends = np.append(launches, forward), np.concatenate([kernels, backward, tasks])
    arrows = [
        _arrows(Field.ARROW_START, starts, ends[: len(starts)]),
        _arrows(Field.ARROW_END, ends, ends),
    ]
    encoder.slices(timeline.spans, lanes.of_spans, arrows)
    encoder.slices(timeline.overlays, lanes.of_overlays, [])
    instants = timeline.marks.where(~plotted)
    enqueues = np.searchsorted(np.flatnonzero(~plotted), enqueues)
    arrows = [_arrows(Field.ARROW_START, enqueues, tasks)]
    encoder.write(EventType.INSTANT, instants, [*event_arguments(timeline, instants), *arrows])
    for table in counters:
        values = Detail(Field.COUNTER_VALUE, "", table.extra(Extra.VALUE))
        encoder.write(EventType.COUNTER, table, [values])


def _arrows(field: Field, rows: Int64s, tasks: Int64s) -> Detail:
    return Detail(field, "", _by_row(rows, tasks + 1))


def _by_row(rows: Int64s, values: Int64s) -> Sparse:
    order = np.argsort(rows, kind="stable")
    return Sparse(rows[order], values[order])


def _counters(timeline: Timeline, marks: Events, tracks: TrackDeclarations) -> Events:
    """Move counters to one track for each process and name, whichever threads set them."""
    packed = marks.track.astype(np.int64) << 32 | marks.label
    pairs, position = np.unique(packed, return_inverse=True)
    keys = [
        (timeline.tracks[track].process, timeline.labels[label].name)
        for track, label in (divmod(pair, 1 << 32) for pair in pairs.tolist())
    ]
    declared = {key: tracks.add_counter(*key) for key in dict.fromkeys(keys)}
    track = np.array([declared[key] for key in keys], np.int32)[position]
    return replace(marks, track=track).in_timeline_order()


def _depth_counter(series: Series, tracks: TrackDeclarations) -> Events:
    rows = np.arange(len(series.times))
    track = np.full(len(rows), tracks.add_counter(series.process, f"{series.name} depth"), np.int32)
    values = {Extra.VALUE: Sparse(rows, series.values)}
    return Events(series.times, np.zeros_like(rows), np.zeros_like(track), track, values)


def _encoded(strings: Iterable[str]) -> Texts:
    return Texts.of(text.encode(errors="backslashreplace").decode() for text in strings)


class _Encoder:
    def __init__(self, timeline: Timeline, file: IO[bytes]) -> None:
        self._timeline = timeline
        self._file = file
        self._sequence = DECLARING_SEQUENCE + 1
        self._names = _encoded(label.name for label in timeline.labels)
        self._categories = _encoded(label.category for label in timeline.labels)
        tables = timeline.spans, timeline.marks, timeline.overlays
        # Perfetto drops whatever lies before time 0.
        self._shift = min(int(table.start.min(initial=0)) for table in tables)

    def slices(self, events: Events, lane: Int32s, arrows: list[Detail]) -> None:
        on_cpu = Detail(Field.INTEGER, "thread time (ns)", events.extra(Extra.THREAD_TIME))
        details = [*event_arguments(self._timeline, events), on_cpu, *arrows]
        if lane is not events.track:
            order = np.argsort(lane, kind="stable")
            new_row = np.empty_like(order)
            new_row[order] = np.arange(len(order))
            events = replace(events, track=lane, extras={}).take(order)
            details = [
                detail._replace(column=_by_row(new_row[detail.column.rows], detail.column.values))
                for detail in details
            ]
        self.write(EventType.SLICE, events, details)

    def write(self, kind: EventType, events: Events, details: Iterable[Detail]) -> None:
        encoder = _kernels.TrackEvents(
            kind,
            events.start - self._shift if self._shift else events.start,
            events.duration,
            events.label,
            events.track,
            (self._names.blob, self._names.offsets),
            (self._categories.blob, self._categories.offsets),
            self._sequence,
        )
        for field, key, column, texts in details:
            values = column.values
            if field in (Field.REAL, Field.COUNTER_VALUE):
                values = np.ascontiguousarray(values, np.float64).view(np.int64)
            if len(values):
                encoder.add(field, key, column.rows, values, (texts.blob, texts.offsets))
        while chunk := encoder.next_chunk():
            self._file.write(chunk)
        self._sequence = encoder.next_sequence()
