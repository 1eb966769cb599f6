"""Launches, streams that wait for each other, and threads that wait for a device."""

from __future__ import annotations

import re
from collections import defaultdict

import numpy as np

from tickline._analysis.copies import copy_engines
from tickline._analysis.names import labels_matching, replay_labels
from tickline._analysis.queues.syncs import blocking_calls
from tickline._analysis.replay.chains import last_at_most, latest_of
from tickline._analysis.replay.graph import GraphBuilder, NoSpan
from tickline._analysis.tasks import group_rows
from tickline._model.columns import NO_ROWS, Int64s
from tickline._model.kinds import LAUNCH_KINDS, Extra
from tickline._model.launches import device_links
from tickline._model.metadata import integer_in

_SLOW_LAUNCH_NS = 100_000
_QUEUE_SLOTS = 1024  # a launch blocks when about this many of its stream's tasks are waiting
# Events take slots too, so a queue may be full with fewer tasks than that.
_NEARLY_FULL, _USUAL_LAUNCH_NS = _QUEUE_SLOTS * 3 // 4, 15_000
# How soon after the end of a task something must happen, to be taken as having waited for it.
_STREAM_WAKES_NS, _THREAD_WAKES_NS = 20_000, 200_000
_WAITS_FOR_ALL = re.compile(r"(Device|Ctx|Thread)Synchronize|^(cuda|hip|cuMem)Free(?!Async)")
_WAITS_FOR_STREAM = re.compile(r"StreamSynchronize")
_JOINS_STREAMS = re.compile(r"StreamWaitEvent|GraphLaunch")
_NO_TIME = np.iinfo(np.int64).min


class DeviceDependencies:
    """Tasks are numbered here in the order of their rows, which is by stream and then by start."""

    def __init__(self, builder: GraphBuilder) -> None:
        self._builder, self._chains = builder, builder.chains
        self._timeline = timeline = builder.chains.timeline
        self._spans = spans = timeline.spans
        links = device_links(timeline)
        kept = ~self._chains.is_left_out[links.tasks]
        self._rows, self._launches = links.tasks[kept], links.launches[kept]
        self._stream = spans.track[self._rows].astype(np.int64)
        self._start, self._end = spans.start[self._rows], spans.end(self._rows)
        self._first = self._chains.start_of(self._rows)
        # A task whose launch is not in the trace was launched no earlier than the one before it.
        self._launched = np.where(self._launches >= 0, spans.start[self._launches], _NO_TIME)
        self._by_stream = dict(group_rows(self._stream))
        for tasks in self._by_stream.values():
            self._launched[tasks] = np.maximum.accumulate(self._launched[tasks])

    def add(self) -> None:
        if not len(self._rows):
            return
        self._add_launches()
        self._add_full_queues()
        self._add_copy_engines()
        recorded_calls, recorded_tasks = self._add_recorded_waits()
        waiting = np.union1d(blocking_calls(self._timeline), self._held_by_full_queue())
        self._add_host_waits(np.setdiff1d(waiting, recorded_calls))
        self._infer_stream_waits(recorded_tasks)

    def _add_launches(self) -> None:
        spans, chains = self._spans, self._chains
        tasks = np.flatnonzero(self._launches >= 0)
        calls, start = self._launches[tasks], self._start[tasks]
        is_slow = spans.duration[calls] > _SLOW_LAUNCH_NS
        from_end = is_slow & (spans.end(calls) <= start)
        source = np.where(from_end, chains.end_of(calls), chains.start_of(calls))
        # Where the two clocks disagree, a task seems to start before its launch.
        early = np.flatnonzero(start < spans.start[calls])
        thread = chains.chain_of[spans.track[calls[early]]]
        source[early] = chains.at_or_before(thread, start[early])
        target = self._first[tasks]
        owner = np.where(is_slow & ~from_end, calls, NoSpan.LAUNCH)
        self._builder.link(
            "launch", source, target, may_block=chains.owner[target] < 0, owner=owner
        )

    def _add_full_queues(self) -> None:
        for tasks in self._by_stream.values():
            earlier, calls = tasks[:-_QUEUE_SLOTS], self._launches[tasks[_QUEUE_SLOTS:]]
            # One call of a graph launches many tasks, and takes only one slot.
            kept = (calls >= 0) & (self._end[earlier] <= self._spans.start[calls])
            ends = self._chains.end_of(self._rows[earlier[kept]])
            self._builder.link("full queue", ends, self._chains.end_of(calls[kept]))

    def _held_by_full_queue(self) -> Int64s:
        """The launches that had to wait for a free slot, which may take no longer than one task."""
        held = [NO_ROWS]
        for tasks in self._by_stream.values():
            calls = self._launches[tasks]
            queued = np.arange(len(tasks)) - np.sort(self._end[tasks]).searchsorted(
                self._launched[tasks]
            )
            is_held = (calls >= 0) & (queued >= _NEARLY_FULL)
            held.append(calls[is_held & (self._spans.duration[calls] > _USUAL_LAUNCH_NS)])
        calls = np.concatenate(held)
        return calls[~replay_labels(self._timeline)[self._spans.label[calls]]]

    def _add_copy_engines(self) -> None:
        """A device's copies from the host take turns, whatever their streams, as do those to it."""
        rows, chains = self._rows, self._chains
        for copies in copy_engines(self._timeline, rows):
            copies = copies[np.argsort(self._start[copies], kind="stable")]
            earlier, later = copies[:-1], copies[1:]
            kept = self._stream[earlier] != self._stream[later]
            kept &= self._end[earlier] <= self._start[later]
            source, target = chains.end_of(rows[earlier[kept]]), self._first[later[kept]]
            self._builder.link("copy engine", source, target, owner=NoSpan.BETWEEN_TASKS)

    def _last_launched(self, stream: Int64s, time: Int64s) -> Int64s:
        return last_at_most(self._stream, self._launched, stream, time)

    def _wait_in_calls(self, calls: Int64s, tasks: Int64s, *, inferred: bool = False) -> None:
        """A task that seems to end after the call, as when clocks disagree, counts until then."""
        returned = self._spans.end(calls)
        kept = (tasks >= 0) & (self._start[tasks] <= returned)
        kept &= self._end[tasks] <= returned + _THREAD_WAKES_NS
        calls, tasks, returned = calls[kept], tasks[kept], returned[kept]
        source = self._chains.end_of(self._rows[tasks])
        late = self._end[tasks] > returned
        source[late] = self._builder.moment(self._stream[tasks[late]], returned[late])
        bounds = self._chains.start_of(calls), self._chains.end_of(calls)
        self._builder.wait("of threads for a device", source, *bounds, inferred=inferred)

    def _add_recorded_waits(self) -> tuple[Int64s, Int64s]:
        """Follow CUPTI's records of synchronisation. Returns the calls and tasks that waited."""
        calls: list[tuple[int, int]] = []  # a call, and a task that it waited for
        starts: list[tuple[int, int]] = []  # likewise for a task
        # For each stream: when it was told to wait, its last task then, and the awaited tasks.
        told: dict[int, list[tuple[int, int, list[int]]]] = defaultdict(list)

        def last_task(stream: int, time: int) -> int:
            return int(self._last_launched(np.array([stream]), np.array([time]))[0])

        def awaited(stream: int, time: int) -> list[int]:
            """The stream's last task, and what it has been told to wait for since."""
            tasks = [last_task(stream, time)]
            for when, last, others in reversed(told[stream]):
                if when <= time and last != tasks[0]:
                    break
                tasks += others if when <= time else ()
            latest = {int(self._stream[task]): task for task in sorted(tasks) if task >= 0}
            return list(latest.values())

        for kind, call, stream, event_stream, event_call in self._records():
            now = int(self._spans.start[call])
            recorded = int(self._spans.start[event_call]) if event_call >= 0 else now + 1
            if kind == "Stream Sync":
                calls += [(call, task) for task in awaited(stream, now)]
            elif recorded > now:
                continue  # old versions of Kineto may name a later call, or none
            elif kind == "Event Sync":
                if "Query" not in self._timeline.labels[self._spans.label[call]].name:
                    calls += [(call, task) for task in awaited(event_stream, recorded)]
            elif kind == "Stream Wait Event":
                last, tasks = last_task(stream, now), awaited(event_stream, recorded)
                told[stream].append((now, last, tasks))
                own = self._by_stream.get(stream, NO_ROWS)
                if len(own) and last < own[-1]:
                    starts += [(max(last + 1, int(own[0])), task) for task in tasks]
        waiting, tasks_ = np.array(calls, np.int64).reshape(-1, 2).T
        self._wait_in_calls(waiting, tasks_)
        later, earlier = np.array(starts, np.int64).reshape(-1, 2).T
        self._link_tasks(earlier, later)
        return waiting, later

    def _records(self) -> list[tuple[object, int, int, int, int]]:
        """By time: the kind, the call, its stream, the event's stream, and the event's call.

        A stream that has no task has no track, so it gets a number beyond those of the tracks.
        """
        timeline, spans, overlays = self._timeline, self._spans, self._timeline.overlays
        is_record = np.array([label.category == "cuda_sync" for label in timeline.labels], bool)
        rows = np.flatnonzero(is_record[overlays.label])
        if not len(rows):
            return []
        launchers = timeline.rows_of(spans, *LAUNCH_KINDS)
        launchers = launchers[np.argsort(-spans.start[launchers], kind="stable")]
        ids = spans.extra(Extra.CORRELATION).at(launchers).tolist()
        call_of = dict(zip(ids, launchers.tolist(), strict=True)) | {-1: -1}
        streams: dict[object, int] = {}
        for index in self._by_stream:
            track = timeline.tracks[index]
            streams[track.process.source, track.device, track.stream] = index
        found = []
        columns = (overlays.extra(key).at(rows).tolist() for key in (Extra.ARGS, Extra.CORRELATION))
        for track_id, args_id, column in zip(overlays.track[rows].tolist(), *columns, strict=True):
            arguments = timeline.arguments(args_id)
            own, event, device, *numbers = (
                integer_in(arguments.get(key))
                for key in (
                    *("correlation", "wait_on_cuda_event_record_corr_id"),
                    *("device", "stream", "wait_on_stream"),
                )
            )
            if (call := call_of.get(column if column >= 0 else own, -1)) < 0:
                continue
            source = timeline.tracks[track_id].process.source
            stream, event_stream = (
                streams.setdefault((source, device, number), len(timeline.tracks) + len(streams))
                for number in numbers
            )
            kind = arguments.get("cuda_sync_kind")
            found.append((kind, call, stream, event_stream, call_of.get(event, -1)))
        return sorted(found, key=lambda record: spans.start[record[1]])

    def _link_tasks(self, earlier: Int64s, later: Int64s, *, inferred: bool = False) -> None:
        source, target = self._chains.end_of(self._rows[earlier]), self._first[later]
        self._builder.link(
            "of streams for each other",
            source,
            target,
            may_block=self._chains.owner[target] < 0,
            owner=NoSpan.BETWEEN_TASKS,
            inferred=inferred,
        )

    def _add_host_waits(self, calls: Int64s) -> None:
        """The calls for which no record says what they waited for."""
        spans, source_of = self._spans, self._chains.source_of
        copies = np.flatnonzero(np.isin(self._launches, calls))
        copies = copies[self._end[copies] <= spans.end(self._launches[copies])]
        self._wait_in_calls(self._launches[copies], copies)
        calls = np.setdiff1d(calls, self._launches[copies])

        def is_named(pattern: re.Pattern[str]) -> Int64s:
            return calls[
                labels_matching(self._timeline, pattern, *LAUNCH_KINDS)[spans.label[calls]]
            ]

        for_all, for_stream = is_named(_WAITS_FOR_ALL), is_named(_WAITS_FOR_STREAM)
        for stream in self._by_stream:
            own = for_all[source_of[spans.track[for_all]] == source_of[stream]]
            self._wait_in_calls(
                own, self._last_launched(np.full(len(own), stream), spans.start[own])
            )

        # A thread most likely waits for the stream on which it last launched something.
        launched = np.flatnonzero(self._launches >= 0)
        by = self._launches[launched]
        latest = latest_of(
            launched,
            spans.track[by],
            spans.start[by],
            spans.track[for_stream],
            spans.start[for_stream],
        )
        self._wait_in_calls(for_stream, latest, inferred=True)

        others = np.setdiff1d(calls, for_all)
        everyone, callers = np.arange(len(self._rows)), source_of[spans.track[others]]
        ended = latest_of(everyone, source_of[self._stream], self._end, callers, spans.end(others))
        kept = (ended >= 0) & (self._end[ended] > spans.start[others])
        kept &= spans.end(others) - self._end[ended] <= _THREAD_WAKES_NS
        kept[np.isin(others, for_stream)] &= ended[np.isin(others, for_stream)] != latest
        self._wait_in_calls(others[kept], ended[kept], inferred=True)

    def _infer_stream_waits(self, recorded: Int64s) -> None:
        """A task that was held up until just after another stream's task ended waited for that."""
        timeline = self._timeline
        if not labels_matching(timeline, _JOINS_STREAMS, *LAUNCH_KINDS).any():
            return
        devices: dict[object, int] = {}
        places = ((track.process.source, track.device) for track in timeline.tracks)
        device = np.array([devices.setdefault(x, len(devices)) for x in places])[self._stream]
        everyone = np.arange(len(self._rows))
        ended = latest_of(everyone, device, self._end, device, self._start)
        is_new_stream = np.diff(self._stream, prepend=-1) != 0
        could_start = np.where(is_new_stream, _NO_TIME, np.roll(self._end, 1))
        could_start = np.maximum(could_start, self._launched)
        kept = (ended >= 0) & (self._stream[ended] != self._stream)
        kept &= self._end[ended] > could_start + _STREAM_WAKES_NS
        kept &= self._start - self._end[ended] <= _STREAM_WAKES_NS
        kept[recorded] = False
        self._link_tasks(ended[kept], everyone[kept], inferred=True)
