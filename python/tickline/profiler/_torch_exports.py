"""The files of torch.profiler's `export_stacks` and `export_memory_timeline`."""

from __future__ import annotations

import os

import numpy as np

from tickline._io.folded import span_stacks, write_folded
from tickline._io.output import write_whole
from tickline._io.strict_json import dumps
from tickline._model.errors import ArgumentError
from tickline._model.kinds import Extra, Kind
from tickline._model.paths import StrPath
from tickline._model.trace import Trace, timeline_of

STACK_METRICS = {
    "self_cpu_time_total": "self_ns",
    **{
        f"self_{name}_time_total": "self_device_ns"
        for name in ("device", "cuda", "xpu", "privateuse1")
    },
}
_CATEGORIES_BEFORE_UNKNOWN = 8  # in each of torch's rows, with a leading 0


def export_stacks(trace: Trace, path: StrPath, metric: str) -> None:
    """A line for each distinct path through the tree of spans, outermost first."""
    if metric not in STACK_METRICS:
        raise ArgumentError(f"metric must be one of {', '.join(STACK_METRICS)}, not {metric!r}")
    stacks = span_stacks(timeline_of(trace), STACK_METRICS[metric])
    write_folded((((x.replace(" ", "_") for x in names), time) for names, time in stacks), path)


def export_memory_timeline(trace: Trace, path: StrPath, device: str | None) -> None:
    """Bytes allocated since the profile began, at each change, in microseconds of Unix time."""
    name = os.fspath(path)
    if not name.endswith((".json", ".json.gz")) or name.endswith("raw.json.gz"):
        raise ArgumentError(f"tickline writes a memory timeline as .json or .json.gz, not {name!r}")
    timeline = timeline_of(trace)
    marks = timeline.marks
    rows = timeline.rows_of(marks, Kind.ALLOCATION)
    rows = rows[np.array([x.name == "[memory]" for x in timeline.labels], bool)[marks.label[rows]]]
    devices = marks.extra(Extra.DEVICE).at(rows)
    if device is None:
        wanted = int(devices[devices >= 0].min()) if (devices >= 0).any() else -1
    else:
        wanted = -1 if device == "cpu" else int(device.partition(":")[2] or 0)
    rows = rows[devices == wanted]
    rows = rows[np.argsort(marks.start[rows], kind="stable")]
    times = (marks.start[rows] + (timeline.origin_ns or 0)) // 1000
    levels = np.cumsum(marks.extra(Extra.BYTES).at(rows, 0))
    sizes = [[0] * _CATEGORIES_BEFORE_UNKNOWN + [level] for level in levels.tolist()]
    with write_whole(path) as file:
        file.write(dumps([times.tolist(), sizes]).encode())
