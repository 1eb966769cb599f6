"""A trace's tasks, sorted into their queues."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickline._analysis.names import kernel_launch_labels
from tickline._model.columns import Int32s, Int64s, Mask
from tickline._model.kinds import CPU_DEVICE, Extra
from tickline._model.launches import Links, device_links, host_links, is_unstamped
from tickline._model.trace import Timeline
from tickline._model.tracks import Process, Track

UNKNOWN_LAUNCH = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Tasks:
    """Columns over some tasks, by start and then by launch."""

    row: Int64s  # in the spans
    start: Int64s
    end: Int64s
    track: Int32s
    launch: Int64s  # when the launch began, or UNKNOWN_LAUNCH
    launch_track: Int32s

    @classmethod
    def linked(cls, timeline: Timeline, links: Links) -> Tasks:
        """The tasks in the order of `links`. Use `pick` to sort them."""
        matched = links.matched
        launch = np.full(len(matched), UNKNOWN_LAUNCH)
        launch_track = np.full(len(matched), -1, np.int32)
        launch[matched] = links.launchers.start[links.launches[matched]]
        launch_track[matched] = links.launchers.track[links.launches[matched]]
        spans, rows = timeline.spans, links.tasks
        start, end = spans.start[rows], spans.end(rows)
        return cls(rows, start, end, spans.track[rows], launch, launch_track)

    @classmethod
    def union(cls, parts: Sequence[Tasks]) -> Tasks:
        whole = cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))
        return whole.pick(np.arange(len(whole)))

    def pick(self, rows: NDArray[Any]) -> Tasks:
        rows = rows[np.lexsort((self.launch[rows], self.start[rows]))]
        return Tasks(*(getattr(self, field.name)[rows] for field in fields(self)))

    def where(self, keep: Mask) -> Tasks:
        return Tasks(*(getattr(self, field.name)[keep] for field in fields(self)))

    def __len__(self) -> int:
        return len(self.start)

    @property
    def matched(self) -> Mask:
        return np.not_equal(self.launch, UNKNOWN_LAUNCH)


class Queue(NamedTuple):
    """A device stream, an executor or a name given to `enqueue`."""

    name: str
    device: int | str
    stream: int | str | None
    process: Process  # where its depth is drawn
    tasks: Tasks
    device_name: str | None  # None for a queue on the host
    never_ran: int = 0
    unstamped: int = 0  # tasks with no real time, which `tasks` leaves out

    @property
    def on_host(self) -> bool:
        return self.device_name is None


def find_queues(timeline: Timeline) -> list[Queue]:
    return [*_streams(timeline), *_host_queues(timeline)]


def kernels_not_recorded(timeline: Timeline) -> Int64s:
    """The launches whose kernel is missing. A copy of no bytes has no task, and so is not one."""
    rows = device_links(timeline).unanswered
    return rows[kernel_launch_labels(timeline)[timeline.spans.label[rows]]]


def group_rows(ids: NDArray[Any]) -> Iterator[tuple[int, Int64s]]:
    """Each distinct id with the positions that hold it."""
    order = np.argsort(ids, kind="stable")
    distinct, first = np.unique(ids[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, first[1:]), strict=False)


def _streams(timeline: Timeline) -> Iterator[Queue]:
    tasks = Tasks.linked(timeline, device_links(timeline))
    streams: dict[tuple[Any, ...], tuple[Track, list[Int64s]]] = {}
    for index, rows in group_rows(tasks.track):
        track = timeline.tracks[index]
        key = track.process.source, _numbers_first(track.device), _numbers_first(track.stream)
        streams.setdefault(key, (track, []))[1].append(rows)
    shared = len({source for source, _, _ in streams}) > 1
    for _, (track, parts) in sorted(streams.items()):
        device = f"{_owner(track.process, shared)}device {track.device}"
        name = device if track.stream is None else f"{device} stream {track.stream}"
        picked = tasks.pick(np.concatenate(parts))
        bad = picked.matched & is_unstamped(picked.start, picked.end, picked.launch)
        place = track.device, track.stream, track.process
        yield Queue(name, *place, picked.where(~bad), device, unstamped=int(bad.sum()))


def _owner(process: Process, shared: bool) -> str:
    """A prefix that tells this device from those with its number in other ranks or processes."""
    if process.rank is not None:
        return f"rank {process.rank} "
    return f"process {process.source} " if shared else ""


def _numbers_first(value: int | str | None) -> tuple[bool, int | str]:
    return (False, value) if isinstance(value, int) else (True, str(value))


def _host_queues(timeline: Timeline) -> Iterator[Queue]:
    links = host_links(timeline)
    tasks = Tasks.linked(timeline, links)
    marks = timeline.marks
    rows_by_label = dict(group_rows(timeline.spans.extra(Extra.QUEUE).at(links.tasks)))
    never_ran = Counter({q: len(rows) for q, rows in group_rows(marks.label[links.unanswered])})
    for label in sorted((rows_by_label.keys() | never_ran.keys()) - {-1}):
        picked = tasks.pick(rows_by_label.get(label, np.empty(0, np.int64)))
        producers = marks.track[marks.label == label]
        home = timeline.tracks[producers[0] if len(producers) else picked.track[0]].process
        name = timeline.labels[label].name
        yield Queue(name, CPU_DEVICE, None, home, picked, None, never_ran[label])
