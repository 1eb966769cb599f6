"""From the captures of one machine's processes to a timeline."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from tickline._io.capture.facts import Facts, facts_of, ranks_of
from tickline._io.capture.losses import loss_notes
from tickline._model.columns import Events, Int32s, Int64s, Sparse, Texts
from tickline._model.kinds import Extra, Kind
from tickline._model.labels import Labels
from tickline._model.metadata import job_of_all
from tickline._model.notes import Note, make_note
from tickline._model.samples import NO_SAMPLES, Frame, Samples
from tickline._model.trace import Timeline
from tickline._model.tracks import Process, Track
from tickline._recorder import Capture, Decoder

_EVERYTHING = 2**64 - 1
_MARKS_RESUMPTIONS_SINCE = 3  # a version of the capture format
_FRAMES_SHOWN = 6
_MUTED_SHOWN = 12
_OPEN_TRACKS_SHOWN = 8
_STAND_IN = "[no room for name]"  # as in csrc/capture/catalog.h


def decode(captures: Sequence[Capture], keep_args: bool = True) -> Timeline:
    """Decode one or more cycles of a profile.

    In each, the profiling process's capture comes first.
    """
    return _with_small_tickets(Decoding(captures, keep_args).next(_EVERYTHING))


class Decoding:
    """Yields the captures' events a slice at a time. Only the last has notes and samples."""

    def __init__(self, captures: Sequence[Capture], keep_args: bool) -> None:
        self._captures = captures
        self._first = min(captures, key=lambda capture: capture.start)
        self._decoder = Decoder(captures, self._first.start, _rate(captures), keep_args)
        self._facts = facts_of(captures)
        self._processes = self._name_processes()
        self._labels = Labels.of([])
        self._stand_ins: list[int] = []  # the labels of events whose names were not stored
        self._tracks: list[Track] = []
        self._track_ids: list[int] = []  # by the decoder's numbers
        self._lasting_tracks: dict[tuple[Track, int], int] = {}
        self._tracks_seen: Counter[tuple[int, Track]] = Counter()
        self._earliest_step: tuple[int, int, int] | None = None  # its time, label and track
        self._clipped = self._unnamed = self._abandoned = 0
        self._left_open: list[Note] = []  # where each thread was, if its program died

    @property
    def done(self) -> bool:
        return self._decoder.done

    def next(self, max_bytes: int) -> Timeline:
        *tables, args, abandoned = self._decoder.next(max_bytes)
        self._update_labels()
        track_ids = self._update_tracks()
        spans, marks, overlays = (Events.from_kernel(table) for table in tables)
        if len(self._tracks) < len(track_ids):
            spans, marks, overlays = (
                replace(table, track=track_ids[table.track]) for table in (spans, marks, overlays)
            )
        if abandoned:
            spans = spans.take(np.flatnonzero(spans.duration >= 0))
        self._count(spans, marks, abandoned)
        samples = self._samples() if self.done else NO_SAMPLES

        timeline = Timeline(
            labels=self._labels,
            tracks=list(self._tracks),
            spans=spans,
            marks=marks,
            overlays=overlays,
            samples=samples,
            args=Texts(*args),
            origin_ns=self._first.start_unix_ns,
            metadata=self._metadata(),
            notes=self._notes() if self.done else (),
        )
        self._remember_earliest_step(timeline)
        return self._with_first_step(timeline) if self.done else timeline

    def _remember_earliest_step(self, timeline: Timeline) -> None:
        marks = timeline.marks
        if len(steps := timeline.rows_of(marks, Kind.STEP)):
            row = steps[np.argmin(marks.start[steps])]
            found = int(marks.start[row]), int(marks.label[row]), int(marks.track[row])
            self._earliest_step = min(self._earliest_step or found, found)

    def _with_first_step(self, timeline: Timeline) -> Timeline:
        """`step()` marks where the next step starts, so the first, at time 0, has no mark yet."""
        marks_were_lost = any(note.code == "overwritten_marks" for note in timeline.notes)
        if self._earliest_step is None or marks_were_lost:
            return timeline
        _time, label, track = self._earliest_step
        prefix, _, number = self._labels[label].name.rpartition("#")
        if not number.isdecimal():
            return timeline
        zero = np.zeros(1, np.int64)
        first = Events(zero, zero, *np.array([[len(timeline.labels)], [track]], np.int32))
        names = [*timeline.labels.names, f"{prefix}#{int(number) - 1}"]
        return timeline.replace(
            labels=Labels.plain(names, np.append(timeline.labels.kinds, np.uint8(Kind.STEP))),
            marks=Events.concatenate([first, timeline.marks]),
        )

    def _name_processes(self) -> list[Process]:
        ranks = ranks_of(self._captures, self._facts)
        by_pid: dict[int, Process] = {}
        for capture, facts, rank in zip(self._captures, self._facts, ranks, strict=True):
            name = facts.text("process") or "python"
            by_pid.setdefault(capture.pid, Process(capture.pid, name, len(by_pid), rank))
        return [by_pid[capture.pid] for capture in self._captures]

    def _update_labels(self) -> None:
        known = self._labels
        if not (added := self._decoder.labels_from(len(known))):
            return
        names = list(map(itemgetter(0), added))
        kinds = np.fromiter(map(itemgetter(1), added), np.uint8, len(added))
        self._labels = Labels.plain(known.names + names, np.append(known.kinds, kinds))
        if _STAND_IN in names:
            self._stand_ins += [at for at, x in enumerate(names, len(known)) if x == _STAND_IN]

    def _update_tracks(self) -> Int32s:
        for capture, sort, number, device, name in self._decoder.tracks_from(len(self._track_ids)):
            process = self._processes[capture]
            if sort == "stream":
                gpu = process._replace(pid=device, name=f"GPU {device}")
                track = Track(gpu, number, f"stream {number}", device, number)
            elif sort == "task":
                track = Track(process, None, name or "asyncio task", is_task=True)
            else:
                track = Track(process, number, self._facts[capture].threads.get(number, name))
            # The cycles of a profile share a track for each thread. Within one capture, a second
            # track with equal fields is a new thread that reused an id, or a new task that reused a
            # name.
            self._tracks_seen[capture, track] += 1
            key = track, self._tracks_seen[capture, track]
            self._track_ids.append(self._lasting_tracks.setdefault(key, len(self._tracks)))
            if self._track_ids[-1] == len(self._tracks):
                self._tracks.append(track)
        return np.array(self._track_ids, np.int32)

    def _samples(self) -> Samples:
        """Adds a track for each thread that has only samples."""
        if not any(capture.samples for capture in self._captures):
            return NO_SAMPLES
        table = self._decoder.samples()
        threads = {(x.process, x.tid): at for at, x in enumerate(self._tracks) if x.stream is None}

        def track_of(capture: int, tid: int) -> int:
            process = self._processes[capture]
            if threads.setdefault((process, tid), len(self._tracks)) == len(self._tracks):
                name = "MainThread" if tid == process.pid else f"thread {tid}"
                self._tracks.append(
                    Track(process, tid, self._facts[capture].threads.get(tid, name))
                )
            return threads[process, tid]

        keys = table.pop("capture").astype(np.int64) << 32 | table.pop("tid")
        distinct, position = np.unique(keys, return_inverse=True)
        tracks = [track_of(*divmod(key, 1 << 32)) for key in distinct.tolist()]
        table["track"] = np.array(tracks, np.int32)[position]
        table["state"] = table["state"].astype(np.int32)
        table["frames"] = [Frame(*frame) for frame in table["frames"]]
        return Samples(**table).in_order()

    def _count(self, spans: Events, marks: Events, abandoned: int) -> None:
        self._abandoned += abandoned
        cut = spans.extra(Extra.CLIPPED)
        clipped = cut.rows[cut.values == 1]  # the other clipped spans continue in the next slice
        self._clipped += len(clipped)
        if any(capture.is_cut_short and self._leads(capture) for capture in self._captures):
            self._left_open += self._describe_open(spans, clipped)
        if stand_ins := self._stand_ins:
            labels = np.concatenate([spans.label, marks.label])
            repeats = spans.label[spans.extra(Extra.CONTINUED).rows]
            self._unnamed += int(
                np.isin(labels, stand_ins).sum() - np.isin(repeats, stand_ins).sum()
            )

    def _describe_open(self, spans: Events, clipped: Int64s) -> list[Note]:
        stacks: dict[int, list[str]] = {}
        for track, label in zip(spans.track[clipped], spans.label[clipped], strict=True):
            stacks.setdefault(int(track), []).append(self._labels[label].name)
        places = []
        for track, names in stacks.items():
            shown = names if len(names) <= _FRAMES_SHOWN else ["...", *names[-_FRAMES_SHOWN:]]
            where = self._tracks[track]
            child = f" of process {where.process.pid}" if where.process.source else ""
            stack = " > ".join(shown)
            places.append(make_note("open_at_end", thread=where.name + child, stack=stack))
        return places

    def _metadata(self) -> dict[str, Any]:
        metadata: dict[str, Any] = {}
        steps: list[Any] = []
        for capture, facts in zip(self._captures, self._facts, strict=True):
            if self._leads(capture):
                metadata |= facts.metadata
                if isinstance(covered := facts.metadata.get("profiled_steps"), list):
                    steps = metadata["profiled_steps"] = steps + covered
        if shares := _cpu_shares(self._facts):
            metadata["executor_cpu_shares"] = shares
        if workers := {queue: n for facts in self._facts for queue, n in facts.workers.items()}:
            metadata["executor_workers"] = workers
        if partial := list(dict.fromkeys([*self._muted(), *self._estimated()])):
            metadata["muted_calls"] = partial
        if self._decoder.estimated_labels:
            metadata["estimated_calls"] = True
        if all(capture.version >= _MARKS_RESUMPTIONS_SINCE for capture in self._captures):
            metadata["marks_resumptions"] = True
        if "distributedInfo" not in metadata:
            metadata |= job_of_all(facts.metadata for facts in self._facts)
        return metadata

    def _muted(self) -> list[str]:
        return list(dict.fromkeys(name for facts in self._facts for name in facts.muted))

    def _is_over_budget(self) -> bool:
        """Muting shows that calls cost too much, and on Python 3.11 it saves little."""
        return bool(self._muted()) and any(facts.holds("hook_stays_on") for facts in self._facts)

    def _estimated(self) -> list[str]:
        return [self._labels.names[label] for label in sorted(self._decoder.estimated_labels)]

    def _leads(self, capture: Capture) -> bool:
        """Whether it is the profiling process's or, for a rank that is a child, that rank's own."""
        return not capture.is_child or capture is self._captures[0]

    def _notes(self) -> list[Note]:
        return [
            *loss_notes(self._captures),
            *self._left_open[:_OPEN_TRACKS_SHOWN],
            make_note("endless_spans", self._abandoned),
            make_note("overwritten_blocks", self._decoder.vanished),
            make_note("damaged_records", self._decoder.damaged),
            make_note("unnamed_events", self._unnamed, name=_STAND_IN),
            make_note("clipped_spans", self._clipped),
            make_note("unmatched_ends", self._decoder.unmatched_ends),
            _muted_note(self._muted()),
            make_note("overhead_out_of_reach", int(self._is_over_budget())),
            make_note("calls_estimated", len(self._estimated())),
            make_note("compiled_spans", int(any(f.holds("compiled_spans") for f in self._facts))),
            *(note for facts in self._facts for note in facts.notes),
        ]


def _muted_note(names: Sequence[str]) -> Note:
    listed = ", ".join(names[:_MUTED_SHOWN])
    if len(names) > _MUTED_SHOWN:
        listed += ", and others, which the metadata lists as muted_calls"
    return make_note("calls_muted", len(names), names=listed)


def _cpu_shares(facts: Sequence[Facts]) -> dict[str, float]:
    """For each executor, the share of their time that its tasks spent on the CPU."""
    cpu: Counter[str] = Counter()
    wall: Counter[str] = Counter()
    for process in facts:
        for queue, (cpu_ns, wall_ns) in process.pools.items():
            cpu[queue] += cpu_ns
            wall[queue] += wall_ns
    return {queue: round(cpu[queue] / time, 3) for queue, time in wall.items() if time > 0}


def _rate(captures: Sequence[Capture]) -> float:
    """Nanoseconds per tick, from the longest stretch over which anyone measured it."""
    first = min(captures, key=lambda capture: capture.start)
    last = max(captures, key=lambda capture: capture.start)
    with_samples = [*captures, *(capture.samples for capture in captures if capture.samples)]
    best = max(with_samples, key=lambda capture: capture.calibrated - capture.start)
    between = last.start - first.start
    if first.clock and between > max(best.calibrated - best.start, 0):
        return (last.start_ns - first.start_ns) / between
    return best.ns_per_tick


def _with_small_tickets(timeline: Timeline) -> Timeline:
    """Give tickets small numbers. Viewers hold numbers as doubles, which would merge large ones."""
    tables = {"spans": timeline.spans, "marks": timeline.marks}
    queued = timeline.labels_of(Kind.TASK, Kind.ENQUEUE, Kind.WAIT)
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
