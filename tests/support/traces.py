"""Traces built by hand, with exact times."""

import json
from dataclasses import dataclass, field

import numpy as np

from tickline._model.columns import Events, Sparse, Texts
from tickline._model.kinds import Extra, Kind
from tickline._model.trace import Label, Timeline, Trace
from tickline._model.tracks import Process, Track

HOST = Process(100, "python")


@dataclass
class TraceBuilder:
    labels: dict = field(default_factory=dict)
    tracks: dict = field(default_factory=dict)
    spans: list = field(default_factory=list)
    marks: list = field(default_factory=list)
    args: list = field(default_factory=list)

    def label(self, name, kind):
        return self.labels.setdefault(Label(name, kind), len(self.labels))

    def span(self, name, start, end, kind=Kind.SPAN, thread=1, track=None, **extras):
        track = track or Track(HOST, thread, f"thread {thread}")
        self.spans.append(self._event(name, kind, start, end, track, extras))
        return self

    def mark(self, name, time, kind=Kind.INSTANT, thread=1, **extras):
        track = Track(HOST, thread, f"thread {thread}")
        self.marks.append(self._event(name, kind, time, time, track, extras))
        return self

    def launch(self, start, end, correlation, name="cudaLaunchKernel", thread=1):
        return self.span(name, start, end, Kind.RUNTIME, thread, correlation=correlation)

    def kernel(self, start, end, name="kernel", kind=Kind.KERNEL, device=0, stream=7, **extras):
        track = Track(Process(device, f"GPU {device}"), stream, f"stream {stream}", device, stream)
        return self.span(name, start, end, kind, track=track, **extras)

    def enqueue(self, queue, time, ticket, thread=1):
        return self.mark(queue, time, Kind.ENQUEUE, thread, correlation=ticket)

    def task(self, queue, start, end, ticket, name="task", thread=2):
        label = self.label(queue, Kind.ENQUEUE)
        return self.span(name, start, end, Kind.TASK, thread, correlation=ticket, queue=label)

    def build(self, **fields):
        timeline = Timeline(
            labels=list(self.labels),
            tracks=list(self.tracks),
            spans=_events(self.spans),
            marks=_events(self.marks),
            args=Texts.of(self.args),
            **fields,
        )
        return Trace(timeline)

    def _event(self, name, kind, start, end, track, extras):
        if "args" in extras:
            self.args.append(json.dumps(extras["args"])[1:-1])
            extras["args"] = len(self.args) - 1
        track_id = self.tracks.setdefault(track, len(self.tracks))
        extras = {Extra[key.upper().rstrip("_")]: value for key, value in extras.items()}
        return start, end - start, self.label(name, kind), track_id, extras


def _events(rows):
    types = np.int64, np.int64, np.int32, np.int32
    columns = [np.array([row[at] for row in rows], dtype) for at, dtype in enumerate(types)]
    extras = {}
    for key in Extra:
        if present := [at for at, row in enumerate(rows) if key in row[4]]:
            extras[key] = Sparse(np.array(present), np.array([rows[at][4][key] for at in present]))
    return Events(*columns, extras)


def worked_example():
    """Five launches and their kernels, under four host spans."""
    builder = TraceBuilder()
    for name, start, end in [("A", 0, 48), ("B", 60, 100), ("C", 100, 190), ("D", 195, 240)]:
        builder.span(name, start, end)
    pairs = zip([10, 20, 30, 40, 200], [50, 70, 90, 110, 210], strict=True)
    for correlation, (launched, started) in enumerate(pairs, 1):
        builder.launch(launched, launched + 5, correlation)
        builder.kernel(started, started + 20, correlation=correlation)
    return builder


def rows_by_name(summary):
    return {row["name"]: row for row in summary.to_dict()["rows"]}


def note_counts(result):
    return {note.code: note.count for note in result.notes}


def strict_json(data):
    def reject(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(data.decode("utf-8"), parse_constant=reject)
