"""Several traces as one, on one clock."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tickline._kernels import LATEST_TIME
from tickline._model.columns import Events, Sparse, Texts
from tickline._model.detail import pids_lacking_operators
from tickline._model.errors import ArgumentError
from tickline._model.kinds import Extra, Kind
from tickline._model.launches import unstamped_rows
from tickline._model.metadata import (
    coroutines_in,
    has_estimated_calls,
    job_of_all,
    kept_stretches_in,
    lost_stretches_in,
    marks_resumptions,
    muted_calls_in,
    own_files_in,
)
from tickline._model.notes import Note, make_note
from tickline._model.samples import Samples
from tickline._model.trace import Label, Timeline
from tickline._model.tracks import Process, Track

_TABLES = ("spans", "marks", "overlays")
_LINKING_IDS = (Extra.CORRELATION, Extra.EXTERNAL_ID)
_CALL_ID = re.compile(r'("(?:correlation|wait_on_cuda_event_record_corr_id)":\s*)(\d{1,19})\b')


def merge(
    parts: Sequence[Timeline], files: Sequence[str], ranks: Sequence[int], notes: Iterable[Note]
) -> Timeline:
    """Join traces into one. Each keeps its own processes, queues and arrows."""
    parts = [_without_unstamped(part) for part in parts]
    origin_ns, offsets = _offsets(parts)
    labels: list[Label] = []
    tracks: list[Track] = []
    tables: list[list[Events]] = []
    next_id = dict.fromkeys(_LINKING_IDS, 0)
    first_args = 0
    args: list[Texts] = []
    samples: list[Samples] = []
    for part, rank, offset in zip(parts, ranks, offsets, strict=True):
        shifts = {Extra.ARGS: first_args, Extra.QUEUE: len(labels)}
        moved = [
            _moved(getattr(part, t), offset, len(labels), len(tracks), shifts) for t in _TABLES
        ]
        for key in _LINKING_IDS:
            moved, next_id[key] = _renumbered(moved, key, next_id[key])
        tables.append(moved)
        own = part.samples
        samples.append(replace(own, start=own.start + offset, track=own.track + len(tracks)))
        args.append(_with_calls_renumbered(part, moved[0]))
        labels += _labels(part, rank)
        tracks += _tracks(part, rank, 1 + max((t.process.source for t in tracks), default=-1))
        first_args += len(part.args)

    spans, marks, overlays = map(Events.concatenate, zip(*tables, strict=True))
    sources = [
        {"file": file, "rank": rank, "offset_ns": offset}
        for file, rank, offset in zip(files, ranks, offsets, strict=True)
    ]
    return Timeline(
        labels=labels,
        tracks=tracks,
        spans=spans,
        marks=marks,
        overlays=overlays,
        samples=Samples.concatenate(samples),
        args=Texts.concatenate(args),
        origin_ns=origin_ns,
        metadata={"merged_from": sources, **_shared_metadata(parts)},
        notes=[*(n for part in parts for n in part.notes), *notes, *_clock_notes(parts, files)],
    )


def _shared_metadata(parts: Sequence[Timeline]) -> dict[str, Any]:
    """What the analyses need to know of the job, and of its GPUs if all ranks list the same."""
    shared = job_of_all(part.metadata for part in parts)
    if muted := {name for part in parts for name in muted_calls_in(part.metadata)}:
        shared["muted_calls"] = sorted(muted)
    if pids := {pid for part in parts for pid in pids_lacking_operators(part.metadata)}:
        shared["partial_operators"] = sorted(pids)
    if lost := [list(x) for part in parts for x in lost_stretches_in(part.metadata)]:
        shared["lost_stretches"] = lost
    if None not in (kept := [kept_stretches_in(part.metadata) for part in parts]):
        shared["kept_stretches"] = [list(x) for own in kept for x in own or ()]
    if coroutines := {name for part in parts for name in coroutines_in(part.metadata)}:
        shared["coroutines"] = sorted(coroutines)
    if None not in (files := [own_files_in(part.metadata) for part in parts]):
        shared["own_files"] = sorted({file for own in files for file in own or ()})
    elif all(part.metadata.get("traced_calls") == "own" for part in parts):
        shared["traced_calls"] = "own"
    if any(has_estimated_calls(part.metadata) for part in parts):
        shared["estimated_calls"] = True
    if all(marks_resumptions(part.metadata) for part in parts):
        shared["marks_resumptions"] = True
    for key in ("deviceProperties", "cores"):
        first, *others = (part.metadata.get(key) for part in parts)
        if first and all(other == first for other in others):
            shared[key] = first
    return shared


def _without_unstamped(part: Timeline) -> Timeline:
    """Drop the tasks whose time was lost, since a shifted timestamp of 0 would look real."""
    rows = unstamped_rows(part)
    if not len(rows):
        return part
    note = make_note("unstamped_tasks", len(rows))
    kept = part.spans.take(np.delete(np.arange(len(part.spans)), rows))
    return part.replace(spans=kept, notes=[*part.notes, note])


def _offsets(parts: Sequence[Timeline]) -> tuple[int | None, list[int]]:
    """The common origin, and what to add to each part's times."""
    extents = [part.extent() for part in parts]
    placed = list(zip((part.origin_ns for part in parts), extents, strict=True))
    starts = [origin + first for origin, (first, _) in placed if origin is not None]
    if not starts:
        # Files from one machine's monotonic clock agree as they are.
        return None, [0] * len(parts)
    common = min(starts)
    offsets = [-first if origin is None else origin - common for origin, (first, _) in placed]
    if any(last + at > LATEST_TIME for (_, last), at in zip(extents, offsets, strict=True)):
        raise ArgumentError("cannot merge traces whose clocks are over a century apart")
    return common, offsets


def _clock_notes(parts: Sequence[Timeline], files: Sequence[str]) -> list[Note]:
    unanchored = [file for part, file in zip(parts, files, strict=True) if part.origin_ns is None]
    if len(unanchored) == len(parts):
        assumption = "their times were taken to agree"
        return [make_note("no_clock_anchor", len(parts), files="the files", assumption=assumption)]
    assumption = "that file was made to start with the earliest of the others"
    return [make_note("no_clock_anchor", files=file, assumption=assumption) for file in unanchored]


def _moved(
    events: Events, offset: int, first_label: int, first_track: int, shifts: dict[Extra, int]
) -> Events:
    extras = {
        key: Sparse(column.rows, column.values + shifts[key]) if key in shifts else column
        for key, column in events.extras.items()
    }
    label, track = events.label + first_label, events.track + first_track
    return Events(events.start + offset, events.duration, label, track, extras)


def _renumbered(tables: list[Events], key: Extra, first_free: int) -> tuple[list[Events], int]:
    """Give the tables ids that no earlier trace has, changing them only if they collide."""
    columns = [table.extra(key) for table in tables]
    used = np.unique(np.concatenate([column.values for column in columns]))
    if not len(used):
        return tables, first_free
    if used[0] >= first_free and used[-1] <= LATEST_TIME:
        return tables, int(used[-1]) + 1
    fresh = [Sparse(c.rows, np.searchsorted(used, c.values) + first_free) for c in columns]
    renumbered = [table.with_extra(key, ids) for table, ids in zip(tables, fresh, strict=True)]
    return renumbered, first_free + len(used)


def _with_calls_renumbered(part: Timeline, spans: Events) -> Texts:
    """A record of a device's wait names calls in its arguments. `spans` have their new ids."""
    old, new = (table.extra(Extra.CORRELATION).values for table in (part.spans, spans))
    is_record = np.array([label.category == "cuda_sync" for label in part.labels], bool)
    records = part.overlays.extra(Extra.ARGS)
    records = records.where(is_record[part.overlays.label[records.rows]])
    if not len(records.rows) or np.array_equal(old, new):
        return part.args
    renumbered = dict(zip(old.tolist(), new.tolist(), strict=True))
    texts = part.args.tolist()
    for at in np.unique(records.values).tolist():
        texts[at] = _CALL_ID.sub(lambda x: f"{x[1]}{renumbered.get(int(x[2]), -1)}", texts[at])
    return Texts.of(texts)


def _labels(part: Timeline, rank: int) -> list[Label]:
    """Put the rank into each host queue's name, which is all that identifies the queue."""
    return [
        label._replace(name=f"rank {rank} {label.name}") if label.kind == Kind.ENQUEUE else label
        for label in part.labels
    ]


def _tracks(part: Timeline, rank: int, first_source: int) -> list[Track]:
    def moved(track: Track) -> Track:
        old = track.process
        # A part that was merged before has many ranks, and has named its processes after them.
        own_rank = rank if old.rank is None else old.rank
        name = (old.name or f"process {old.pid}").removeprefix(f"rank {own_rank}: ")
        process = Process(old.pid, f"rank {own_rank}: {name}", first_source + old.source, own_rank)
        return track._replace(process=process)

    return list(map(moved, part.tracks))
