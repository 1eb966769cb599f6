"""Chrome trace JSON, in Kineto's dialect wherever that has a word for what we mean."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from typing import Any

from tickline._io.chrome.header import FORMAT_VERSION, VERSION_WITHOUT_SAMPLES
from tickline._io.chrome.rules import (
    AUTOGRAD_ARROWS,
    DEPTH_CATEGORY,
    DEVICE_ARROWS,
    QUEUE_ARROWS,
)
from tickline._io.chrome.samples import SAMPLES_PREFIX, sample_members
from tickline._io.chrome.template import Template
from tickline._io.event_details import (
    Series,
    arrows_of,
    autograd_arrows,
    event_arguments,
    plotted_marks,
)
from tickline._io.lanes import Lanes
from tickline._io.output import write_whole
from tickline._io.state_tracks import with_state_tracks
from tickline._io.strict_json import dumps
from tickline._kernels import LATEST_TIME, Field
from tickline._model.columns import Events, Int32s, Int64s, Texts
from tickline._model.kinds import Extra, Kind
from tickline._model.launches import device_links, host_links
from tickline._model.note_catalog import entry_for
from tickline._model.operator_ids import with_operator_ids
from tickline._model.paths import StrPath
from tickline._model.trace import Timeline

# Keys of the top-level object that metadata may not take over.
_RESERVED_KEYS = ("traceEvents", "tickline", "baseTimeNanoseconds", "displayTimeUnit")
# A double holds every nanosecond of a time in microseconds up to about here.
_EXACT_NS = 2**52


def write_chrome_trace(timeline: Timeline, depths: Sequence[Series], path: StrPath) -> Timeline:
    writer = _Writer(with_state_tracks(with_operator_ids(timeline)))
    with write_whole(path) as file:
        file.write(writer.head().encode())
        for template in writer.templates(depths):
            for chunk in template.chunks():
                file.write(chunk)
        file.write(b"\n]}\n")
    return timeline


def _is_reserved(key: str) -> bool:
    return key in _RESERVED_KEYS or key.startswith(SAMPLES_PREFIX)


class _Writer:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._lanes = Lanes(timeline)
        first, last = timeline.extent()
        wanted = first < 0 or last > _EXACT_NS
        self._shift = first if wanted and last - first <= LATEST_TIME else 0
        self._names = Texts.of(
            ("" if label.phase is None else f"{dumps(label.phase)},")
            + f'"cat":{dumps(label.category)},"name":{dumps(label.name)}'
            for label in timeline.labels
        )
        self._places = Texts.of(f'"pid":{lane.pid},"tid":{lane.tid}' for lane in self._lanes.lanes)

    def head(self) -> str:
        """Everything before the events, with the names of processes and threads."""
        timeline = self._timeline
        own: dict[str, Any] = {
            "version": FORMAT_VERSION if len(timeline.samples) else VERSION_WITHOUT_SAMPLES,
            "notes": [asdict(n) for n in timeline.notes if not entry_for(n.code).is_recounted],
        }
        top = {"schemaVersion": 1, "displayTimeUnit": "ms", "tickline": own}
        if timeline.origin_ns is not None:
            top["baseTimeNanoseconds"] = timeline.origin_ns + self._shift
        elif self._shift:
            own["shift_ns"] = self._shift
        for key, value in timeline.metadata.items():
            holder = own.setdefault("metadata", {}) if _is_reserved(key) else top
            holder[key] = value
        threads = [(lane.pid, lane.tid) for lane in self._lanes.lanes]
        pairs = chain(top.items(), sample_members(timeline.samples, threads, self._shift))
        # The default separators matter: HolisticTraceAnalysis looks for `"rank": `, with a space.
        members = "".join(f"{dumps(key)}: {dumps(value)},\n" for key, value in pairs)
        return f'{{{members}"traceEvents": [\n' + ",\n".join(map(dumps, self._naming_events()))

    def _naming_events(self) -> Iterator[dict[str, Any]]:
        def named(kind: str, pid: int, tid: int, args: dict[str, Any]) -> dict[str, Any]:
            args = {key: value for key, value in args.items() if value is not None}
            return {"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": args}

        for process, pid in self._lanes.pids.items():
            name = process.name or f"process {process.pid}"
            args = {"name": name, "source": process.source or None, "rank": process.rank}
            yield named("process_name", pid, 0, args)
        for lane in self._lanes.lanes:
            main = None if lane.main_tid == lane.tid else lane.main_tid
            args = {"name": lane.name, "lane_of": main, "task": int(lane.track.is_task) or None}
            yield named("thread_name", lane.pid, lane.tid, args)

    def templates(self, depths: Sequence[Series]) -> Iterator[Template]:
        timeline, marks = self._timeline, self._timeline.marks
        yield self._slices(timeline.spans, self._lanes.of_spans)
        yield self._slices(timeline.overlays, self._lanes.of_overlays)

        plotted = plotted_marks(timeline)
        foreign = timeline.labels_of(Kind.FOREIGN)[marks.label]
        for phase, chosen in (('"C",', plotted), ('"i","s":"t",', ~plotted & ~foreign)):
            part = marks.where(chosen)
            yield self._with_args(self._located(phase, part, part.track), part)
        yield self._foreign(marks.where(foreign))

        spans, lanes = timeline.spans, self._lanes.of_spans
        launches, enqueues = device_links(timeline), host_links(timeline)
        yield from self._arrows(DEVICE_ARROWS, spans, lanes, *arrows_of(timeline, launches))
        yield from self._arrows(QUEUE_ARROWS, marks, marks.track, *arrows_of(timeline, enqueues))
        yield from self._arrows(AUTOGRAD_ARROWS, spans, lanes, *autograd_arrows(timeline))
        for series in depths:
            opening = (
                f',\n{{"ph":"C","cat":"{DEPTH_CATEGORY}","name":{dumps(series.name)},'
                f'"pid":{self._lanes.pids[series.process]},"tid":0,"ts":'
            )
            template = Template(len(series.times)).microseconds(opening, series.times - self._shift)
            yield template.integer(',"args":{"depth":', series.values).literal("}}")

    def _located(self, phase: str, events: Events, lane: Int32s) -> Template:
        return (
            Template(len(events))
            .lookup(f',\n{{"ph":{phase}', events.label, self._names)
            .lookup(",", lane, self._places)
            .microseconds(',"ts":', events.start - self._shift if self._shift else events.start)
        )

    def _slices(self, events: Events, lane: Int32s) -> Template:
        template = self._located('"X",', events, lane).microseconds(',"dur":', events.duration)
        return self._with_args(
            template.microseconds(',"tdur":', events.extra(Extra.THREAD_TIME)), events
        )

    def _foreign(self, marks: Events) -> Template:
        """Other tools' events.

        The label has the phase, and the arguments have the other members.
        """
        return (
            self._located("", marks, marks.track)
            .integer(',"id":', marks.extra(Extra.CORRELATION))
            .lookup(",", marks.extra(Extra.ARGS), self._timeline.args)
            .literal("}")
        )

    def _with_args(self, template: Template, events: Events) -> Template:
        template.open_object(',"args":')
        for field, key, column, texts in event_arguments(self._timeline, events):
            if field == Field.MEMBERS:
                template.lookup(",", column, texts)
            elif field == Field.FLAG:
                template.flag(f',"{key}":true', column)
            elif field == Field.REAL:
                template.real(f',"{key}":', column)
            else:
                template.integer(f',"{key}":', column)
        return template.close_object().literal("}")

    def _arrows(
        self, category: str, sources: Events, lanes: Int32s, launches: Int64s, tasks: Int64s
    ) -> Iterator[Template]:
        """Arrows from the `launches`, which are rows of `sources` on `lanes`, to the `tasks`."""
        ends = (
            ('"s"', lanes[launches], sources.start[launches]),
            ('"f","bp":"e"', self._lanes.of_spans[tasks], self._timeline.spans.start[tasks]),
        )
        for phase, lane, time in ends:
            yield (
                Template(len(tasks))
                .integer(
                    f',\n{{"ph":{phase},"cat":"{category}","name":"{category}","id":', tasks + 1
                )
                .lookup(",", lane, self._places)
                .microseconds(',"ts":', time - self._shift)
                .literal("}")
            )
