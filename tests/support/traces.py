"""Traces built by hand, with exact times."""

import json
from dataclasses import dataclass, field

import numpy as np

from tickline import copies, export, queue_depth, summarize
from tickline._model.columns import Events, Sparse, Texts
from tickline._model.kinds import Extra, Kind
from tickline._model.trace import Label, Timeline, Trace, timeline_of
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


def complete(name, ts, dur, cat=None, pid=1, tid=1, **args):
    """An X event of a Chrome trace."""
    event = {"ph": "X", "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur}
    return event | ({"cat": cat} if cat else {}) | ({"args": args} if args else {})


def launch_event(ts, correlation, name="cudaLaunchKernel", dur=1, cat="cuda_runtime", **args):
    return complete(name, ts, dur, cat, correlation=correlation, **args)


def kernel_event(ts, dur, correlation, name="kernel", cat="kernel", stream=7, **args):
    return complete(
        name, ts, dur, cat, 0, stream, device=0, stream=stream, correlation=correlation, **args
    )


def write_trace(path, events, **members):
    path.write_text(json.dumps({**members, "traceEvents": events}))
    return path


def write_rank(folder, rank, compute_us, steps=(1, 2), name=None):
    """Steps of 100 us: a kernel from 10 us on, and an all-reduce for the rest of the step."""
    events = []
    for step in steps:
        start = 100 * step
        events += [
            complete(f"ProfilerStep#{step}", start, 100, "user_annotation"),
            launch_event(start + 5, 3 * step),
            kernel_event(start + 10, compute_us, 3 * step, "gemm"),
            launch_event(start + 7, 3 * step + 1),
            kernel_event(start + 10 + compute_us, 90 - compute_us, 3 * step + 1, "ncclKernel_Sum"),
            launch_event(start + 8, 3 * step + 2, "cudaMemcpyAsync"),
            kernel_event(start + 10, 2, 3 * step + 2, "Memcpy HtoD", "gpu_memcpy", 8, bytes=64),
        ]
    path = folder / (name or f"worker{rank}.json")
    return write_trace(path, events, distributedInfo={"rank": rank}, baseTimeNanoseconds=10**18)


def spans_of(trace):
    """Each span's name, start and duration, by start."""
    timeline = timeline_of(trace)
    spans = timeline.spans
    names = [timeline.labels[label].name for label in spans.label]
    rows = zip(names, spans.start.tolist(), spans.duration.tolist(), strict=True)
    return sorted(rows, key=lambda row: row[1])


def exported(trace, path, **cuts):
    """The document that exporting gives."""
    export(trace, path, **cuts)
    return strict_json(path.read_bytes())


def events_of(document, phase):
    return [event for event in document["traceEvents"] if event["ph"] == phase]


def answers_of(trace):
    """Every table that an export must leave unchanged. It may shift all the times alike."""
    results = summarize(trace), summarize(trace, raw=True), queue_depth(trace), copies(trace)
    return [
        {
            key: sorted((row | {"start_ns": 0} for row in rows), key=repr)
            for key, rows in result._tables().items()
        }
        for result in results
    ]


def naming(name, pid, tid=None):
    """The M event that names a process or, with a `tid`, a thread."""
    event = {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
    return event if tid is None else event | {"name": "thread_name", "tid": tid}


def queue_figures(trace, *keys):
    """These figures of each queue, sorted."""
    queues = queue_depth(trace).to_dict()["queues"]
    return sorted(tuple(queue[key] for key in keys) for queue in queues)


def copy_figures(trace):
    """The count, bytes and time of each direction."""
    rows = copies(trace).to_dict()["copies"]
    return {row["kind"]: (row["count"], row["bytes"], row["total_ns"]) for row in rows}
