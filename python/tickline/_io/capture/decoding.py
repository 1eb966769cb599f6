"""From the captures of one machine's processes to a timeline."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from tickline._io.capture.facts import Facts, facts_of, ranks_of
from tickline._io.capture.losses import loss_notes
from tickline._model.columns import Events, Int32s, Int64s, Sparse, Texts
from tickline._model.detail import with_stretches_marked
from tickline._model.kinds import Extra, Kind
from tickline._model.labels import Label, Labels
from tickline._model.metadata import job_of_all
from tickline._model.notes import Note, make_note
from tickline._model.requests import UNFINISHED_REQUEST
from tickline._model.samples import NO_SAMPLES, Frame, Samples
from tickline._model.trace import Timeline
from tickline._model.tracks import Process, Track
from tickline._recorder import Capture, Decoder

if TYPE_CHECKING:
    from tickline._recorder import _Decoded as Decoded

_MARKS_RESUMPTIONS_SINCE = _NAMES_OWN_FILES_SINCE = 3  # versions of the capture format
_FRAMES_SHOWN = 6
_MUTED_SHOWN = 12
_OPEN_TRACKS_SHOWN = 8
_UNFINISHED = frozenset({UNFINISHED_REQUEST})
_STAND_IN = "[no room for name]"  # as in csrc/capture/catalog.h


def decode(captures: Sequence[Capture], keep_args: bool = True) -> Timeline:
    """Decode one or more cycles of a profile.

    In each, the profiling process's capture comes first.
    """
    decoding = Decoding(captures, keep_args)
    return _with_small_tickets(decoding.described(decoding.decoder.decode_all()))


class Decoding:
    """Gives the decoder's numbers their labels, tracks and notes."""

    def __init__(self, captures: Sequence[Capture], keep_args: bool) -> None:
        self._captures = captures
        self._first = min(captures, key=lambda capture: capture.start)
        self._ns_per_tick = _rate(captures)
        self.decoder = Decoder(captures, self._first.start, self._ns_per_tick, keep_args)
        self._facts = facts_of(captures)
        self._is_kept = bool(captures[0].is_excerpt)
        self.processes = self._name_processes()  # for each capture
        self._labels = Labels.of([])
        self._tracks: list[Track] = []
        self._track_ids: Int32s | None = None  # by the decoder's numbers, where those differ

    def described(self, decoded: Decoded) -> Timeline:
        """Call this once, with what the decoder's first pass has returned."""
        self._read_labels()
        self._read_tracks()
        spans, marks, overlays = self.events(decoded)
        if self.decoder.abandoned:
            spans = spans.where(spans.duration >= 0)
        samples = self._samples()
        timeline = Timeline(
            labels=self._labels,
            tracks=self._tracks,
            spans=spans,
            marks=marks,
            overlays=overlays,
            samples=samples,
            args=Texts(*decoded[3]),
            origin_ns=self._first.start_unix_ns,
            metadata=self._metadata(),
        )
        return self._with_first_step(timeline.replace(notes=self._notes(timeline.spans)))

    def events(self, decoded: Decoded) -> list[Events]:
        """The spans, marks and overlays."""
        tables = list(map(Events.from_kernel, decoded[:3]))
        # A request that finished has a span of its route's name in place of this one.
        if (is_replaced := self._labels.named(_UNFINISHED, Kind.REQUEST)).any():
            is_open = tables[0].extra(Extra.CLIPPED).dense(len(tables[0])) > 0
            tables[0] = tables[0].where(is_open | ~is_replaced[tables[0].label])
        if (ids := self._track_ids) is None:
            return tables
        return [replace(table, track=ids[table.track]) for table in tables]

    def _with_first_step(self, timeline: Timeline) -> Timeline:
        """`step()` marks where the next step starts, so the first, at time 0, has no mark yet."""
        marks = timeline.marks
        steps = timeline.rows_of(marks, Kind.STEP)
        if not len(steps) or self._is_kept or any(x.overwritten_marks for x in self._captures):
            return timeline
        earliest = steps[np.argmin(marks.start[steps])]
        prefix, _, number = self._labels[marks.label[earliest]].name.rpartition("#")
        if not number.isdecimal():
            return timeline
        zero, ids = np.zeros(1, np.int64), [[len(timeline.labels)], [marks.track[earliest]]]
        first = Events(zero, zero, *np.array(ids, np.int32))
        label = Label(f"{prefix}#{int(number) - 1}", Kind.STEP)
        return timeline.replace(
            labels=timeline.labels.followed_by([label]),
            marks=Events.concatenate([first, marks]),
        )

    def _name_processes(self) -> list[Process]:
        ranks = ranks_of(self._captures, self._facts)
        by_pid: dict[int, Process] = {}
        for capture, facts, rank in zip(self._captures, self._facts, ranks, strict=True):
            name = facts.text("process") or "python"
            by_pid.setdefault(capture.pid, Process(capture.pid, name, len(by_pid), rank))
        return [by_pid[capture.pid] for capture in self._captures]

    def _read_labels(self) -> None:
        if labels := self.decoder.labels():
            kinds = np.fromiter(map(itemgetter(1), labels), np.uint8, len(labels))
            names = list(map(itemgetter(0), labels))
            self._labels = with_stretches_marked(Labels.plain(names, kinds))

    def _read_tracks(self) -> None:
        seen: Counter[tuple[int, Track]] = Counter()
        numbers: dict[tuple[Track, int], int] = {}
        ids = []
        for capture, sort, number, device, name in self.decoder.tracks():
            process = self.processes[capture]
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
            seen[capture, track] += 1
            ids.append(numbers.setdefault((track, seen[capture, track]), len(numbers)))
        self._tracks = [track for track, _ in numbers]
        if len(numbers) < len(ids):
            self._track_ids = np.array(ids, np.int32)

    def _samples(self) -> Samples:
        """Adds a track for each thread that has only samples."""
        if not any(capture.samples for capture in self._captures):
            return NO_SAMPLES
        table = self.decoder.samples()
        threads = {(x.process, x.tid): at for at, x in enumerate(self._tracks) if x.stream is None}

        def track_of(capture: int, tid: int) -> int:
            process = self.processes[capture]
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

    def _describe_open(self, spans: Events, clipped: Int64s) -> list[Note]:
        """Where each thread was, if its program died."""
        if not any(capture.is_cut_short and self._leads(capture) for capture in self._captures):
            return []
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
        return places[:_OPEN_TRACKS_SHOWN]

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
        if self.decoder.estimated_labels:
            metadata["estimated_calls"] = True
        if pids := self._pids_lacking_operators():
            metadata["partial_operators"] = pids
        version = min(capture.version for capture in self._captures)
        if version >= _MARKS_RESUMPTIONS_SINCE:
            metadata["marks_resumptions"] = True
        if coroutines := self.decoder.coroutines():
            metadata["coroutines"] = coroutines
        if self._is_kept:
            metadata["kept_stretches"] = list(self._kept_stretches())
        elif lost := list(self._lost_stretches()):
            metadata["lost_stretches"] = lost
        if metadata.get("traced_calls") == "all" and version >= _NAMES_OWN_FILES_SINCE:
            metadata["own_files"] = self.decoder.own_files()
        if "distributedInfo" not in metadata:
            metadata |= job_of_all(facts.metadata for facts in self._facts)
        return metadata

    def _lost_stretches(self) -> Iterator[list[int]]:
        for capture in self._captures:
            for tid, *ticks in capture.lost_stretches():
                yield [capture.pid, tid, *map(self._unix_ns, ticks)]

    def _kept_stretches(self) -> Iterator[list[int]]:
        for capture, facts in zip(self._captures, self._facts, strict=True):
            if (start := facts.number("kept_from")) and start < capture.stop:
                yield [capture.pid, *map(self._unix_ns, (start, capture.stop))]

    def _unix_ns(self, ticks: int) -> int:
        return self._first.start_unix_ns + int((ticks - self._first.start) * self._ns_per_tick)

    def _stored_notes(self) -> Iterator[Note]:
        """Each stretch that a process saved repeats the notes of its earlier ones."""
        latest = {(capture.run, capture.pid): at for at, capture in enumerate(self._captures)}
        for at, (capture, facts) in enumerate(zip(self._captures, self._facts, strict=True)):
            is_repeated = self._is_kept and at != latest[capture.run, capture.pid]
            yield from (x for x in facts.notes if not is_repeated or x.code == "kept_in_part")

    def _muted(self) -> list[str]:
        return list(dict.fromkeys(name for facts in self._facts for name in facts.muted))

    def _pids_lacking_operators(self) -> list[int]:
        pairs = zip(self._captures, self._facts, strict=True)
        return sorted({capture.pid for capture, facts in pairs if facts.holds("partial_operators")})

    def _is_over_budget(self) -> bool:
        """Muting shows that calls cost too much, and on Python 3.11 it saves little."""
        return bool(self._muted()) and any(facts.holds("hook_stays_on") for facts in self._facts)

    def _estimated(self) -> list[str]:
        return [self._labels.names[label] for label in sorted(self.decoder.estimated_labels)]

    def _leads(self, capture: Capture) -> bool:
        """Whether it is the profiling process's or, for a rank that is a child, that rank's own."""
        return not capture.is_child or capture is self._captures[0]

    def _notes(self, spans: Events) -> list[Note]:
        clipped = spans.extra(Extra.CLIPPED).rows
        return [
            *loss_notes(self._captures),
            *self._describe_open(spans, clipped),
            make_note("endless_spans", self.decoder.abandoned),
            make_note("overwritten_blocks", self.decoder.vanished),
            make_note("damaged_records", self.decoder.damaged),
            make_note("unnamed_events", self.decoder.unnamed, name=_STAND_IN),
            make_note("clipped_spans", len(clipped) * (not self._is_kept)),
            make_note("unmatched_ends", self.decoder.unmatched_ends),
            _muted_note(self._muted()),
            make_note("overhead_out_of_reach", int(self._is_over_budget())),
            make_note("calls_estimated", len(self._estimated())),
            make_note("operators_partial", int(bool(self._pids_lacking_operators()))),
            make_note("compiled_spans", int(any(f.holds("compiled_spans") for f in self._facts))),
            *self._stored_notes(),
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
