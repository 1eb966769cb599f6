"""From the captures of one machine's processes to a timeline."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tickline._capture.losses import loss_notes
from tickline._capture.stored_facts import Facts
from tickline._model.columns import Events, Int32s, Int64s, Sparse, Texts
from tickline._model.kinds import Extra, Kind
from tickline._model.notes import Note
from tickline._model.trace import Label, Timeline
from tickline._model.tracks import Process, Track
from tickline._recorder import Capture, Decoder

_EVERYTHING = 2**64 - 1
_FRAMES_SHOWN = 6
_STAND_IN = "[no room for name]"  # as in csrc/capture/decoder.cpp


def decode(captures: Sequence[Capture], keep_args: bool = True) -> Timeline:
    """`captures` are of one or more runs of a profile, each led by the profiling process's own."""
    return _with_first_step(_with_small_tickets(Decoding(captures, keep_args).next(_EVERYTHING)))


class Decoding:
    """Yields the captures' events a slice at a time. Only the last slice has the notes."""

    def __init__(self, captures: Sequence[Capture], keep_args: bool) -> None:
        self._captures = captures
        self._first = min(captures, key=lambda capture: capture.start)
        self._decoder = Decoder(captures, self._first.start, _rate(captures), keep_args)
        self._facts = [Facts(capture.facts()) for capture in captures]
        self._processes = self._name_processes()
        self._labels: list[Label] = []
        self._tracks: list[Track] = []
        self._track_ids: list[int] = []  # by the decoder's numbers
        self._lasting_tracks: dict[tuple[Track, int], int] = {}
        self._tracks_seen: Counter[tuple[int, Track]] = Counter()
        self._clipped = self._unnamed = self._abandoned = 0
        self._left_open: list[str] = []

    @property
    def done(self) -> bool:
        return self._decoder.done

    def next(self, max_bytes: int) -> Timeline:
        *tables, args, abandoned = self._decoder.next(max_bytes)
        self._labels += [
            Label(name, Kind(kind)) for name, kind in self._decoder.labels_from(len(self._labels))
        ]
        track_ids = self._update_tracks()
        spans, marks, overlays = (Events.from_kernel(table) for table in tables)
        if len(self._tracks) < len(track_ids):
            spans, marks, overlays = (
                replace(table, track=track_ids[table.track]) for table in (spans, marks, overlays)
            )
        if abandoned:
            spans = spans.take(np.flatnonzero(spans.duration >= 0))
        self._count(spans, marks, abandoned)

        return Timeline(
            labels=list(self._labels),
            tracks=list(self._tracks),
            spans=spans,
            marks=marks,
            overlays=overlays,
            args=Texts(*args),
            origin_ns=self._first.start_unix_ns,
            metadata=self._metadata(),
            notes=self._notes() if self.done else (),
        )

    def _name_processes(self) -> list[Process]:
        rank = next((facts.rank for facts in self._facts if facts.rank is not None), None)
        by_pid: dict[int, Process] = {}
        for capture, facts in zip(self._captures, self._facts, strict=True):
            name = facts.text("process") or "python"
            by_pid.setdefault(capture.pid, Process(capture.pid, name, len(by_pid), rank))
        return [by_pid[capture.pid] for capture in self._captures]

    def _update_tracks(self) -> Int32s:
        for capture, sort, number, device, name in self._decoder.tracks_from(len(self._track_ids)):
            process = self._processes[capture]
            if sort == "stream":
                gpu = process._replace(pid=device, name=f"GPU {device}")
                track = Track(gpu, number, f"stream {number}", device, number)
            elif sort == "task":
                track = Track(process, None, name or "asyncio task")
            else:
                track = Track(process, number, name)
            # Several runs of a profile see the same threads again. Within one, a track that looks
            # like another is a new thread with a reused id, or a new task with a reused name.
            self._tracks_seen[capture, track] += 1
            key = track, self._tracks_seen[capture, track]
            self._track_ids.append(self._lasting_tracks.setdefault(key, len(self._tracks)))
            if self._track_ids[-1] == len(self._tracks):
                self._tracks.append(track)
        return np.array(self._track_ids, np.int32)

    def _count(self, spans: Events, marks: Events, abandoned: int) -> None:
        self._abandoned += abandoned
        cut = spans.extra(Extra.CLIPPED)
        clipped = cut.rows[cut.values == 1]  # the others go on in the next slice
        self._clipped += len(clipped)
        if any(capture.is_cut_short and not capture.is_child for capture in self._captures):
            self._left_open += self._describe_open(spans, clipped)
        if stand_ins := [at for at, label in enumerate(self._labels) if label.name == _STAND_IN]:
            labels = np.concatenate([spans.label, marks.label])
            repeats = spans.label[spans.extra(Extra.CONTINUED).rows]
            self._unnamed += int(
                np.isin(labels, stand_ins).sum() - np.isin(repeats, stand_ins).sum()
            )

    def _describe_open(self, spans: Events, clipped: Int64s) -> list[str]:
        stacks: dict[int, list[str]] = {}
        for track, label in zip(spans.track[clipped], spans.label[clipped], strict=True):
            stacks.setdefault(int(track), []).append(self._labels[label].name)
        places = []
        for track, names in stacks.items():
            shown = names if len(names) <= _FRAMES_SHOWN else ["...", *names[-_FRAMES_SHOWN:]]
            where = self._tracks[track]
            child = f" of process {where.process.pid}" if where.process.source else ""
            places.append(f"{where.name}{child} was in {' > '.join(shown)}")
        return places

    def _metadata(self) -> dict[str, Any]:
        metadata: dict[str, Any] = {}
        steps: list[Any] = []
        for capture, facts in zip(self._captures, self._facts, strict=True):
            if not capture.is_child:
                metadata |= facts.metadata
                if isinstance(covered := facts.metadata.get("profiled_steps"), list):
                    steps = metadata["profiled_steps"] = steps + covered
        return metadata

    def _notes(self) -> list[Note]:
        return [
            *loss_notes(self._captures, self._left_open),
            Note(
                "endless_spans",
                self._abandoned,
                "spans are left out because the blocks that held their ends are gone",
            ),
            Note(
                "overwritten_blocks",
                self._decoder.vanished,
                "blocks of older events were overwritten as they were being read, uncounted",
            ),
            Note(
                "damaged_records",
                self._decoder.damaged,
                "damaged records were skipped, so figures may be wrong",
            ),
            Note(
                "unnamed_events",
                self._unnamed,
                f"events are called {_STAND_IN}: names filled half of max_bytes; "
                "put what varies in a span's arguments, not in its name",
            ),
            Note(
                "clipped_spans",
                self._clipped,
                "spans that were still open when the recording ended are clipped there",
            ),
            Note(
                "unmatched_ends",
                self._decoder.unmatched_ends,
                "spans that began before the recording, or on another thread, are left out",
            ),
            Note(
                "compiled_spans",
                int(any(facts.holds("compiled_spans") for facts in self._facts)),
                "spans inside code that torch.compile has compiled are not recorded",
            ),
            *(note for facts in self._facts for note in facts.notes),
        ]


def _rate(captures: Sequence[Capture]) -> float:
    """Nanoseconds per tick, from the longest stretch over which anyone measured it."""
    first = min(captures, key=lambda capture: capture.start)
    last = max(captures, key=lambda capture: capture.start)
    best = max(captures, key=lambda capture: capture.calibrated - capture.start)
    between = last.start - first.start
    if first.clock and between > max(best.calibrated - best.start, 0):
        return (last.start_ns - first.start_ns) / between
    return best.ns_per_tick


def _with_first_step(timeline: Timeline) -> Timeline:
    """`step()` marks where the next step starts. The first one started with the profile."""
    marks = timeline.marks
    steps = timeline.rows_of(marks, Kind.STEP)
    if not len(steps) or any(note.code == "overwritten_marks" for note in timeline.notes):
        return timeline
    second = steps[np.argmin(marks.start[steps])]
    prefix, _, number = timeline.labels[marks.label[second]].name.rpartition("#")
    if not number.isdecimal():
        return timeline
    zero, label = np.zeros(1, np.int64), np.array([len(timeline.labels)], np.int32)
    return timeline.replace(
        labels=[*timeline.labels, Label(f"{prefix}#{int(number) - 1}", Kind.STEP)],
        marks=Events.concatenate([Events(zero, zero, label, marks.track[[second]]), marks]),
    )


def _with_small_tickets(timeline: Timeline) -> Timeline:
    """Renumber tickets, since viewers hold numbers in doubles, which would merge them."""
    tables = {"spans": timeline.spans, "marks": timeline.marks}
    queued = timeline.labels_of(Kind.TASK, Kind.ENQUEUE)
    if not queued.any():
        return timeline
    columns = [table.extra(Extra.CORRELATION) for table in tables.values()]
    values = np.concatenate([column.values for column in columns])
    is_ticket = np.concatenate(
        [queued[t.label[c.rows]] for t, c in zip(tables.values(), columns, strict=True)]
    )
    _, numbers = np.unique(values[is_ticket], return_inverse=True)
    values[is_ticket] = numbers + values[~is_ticket].max(initial=0) + 1
    parts = np.split(values, [len(columns[0].values)])
    return timeline.replace(
        **{
            key: replace(table, extras={**table.extras, Extra.CORRELATION: Sparse(old.rows, new)})
            for (key, table), old, new in zip(tables.items(), columns, parts, strict=True)
        }
    )
