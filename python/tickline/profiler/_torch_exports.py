"""The files of torch.profiler's `export_stacks` and `export_memory_timeline`."""

from __future__ import annotations

import os
from collections import Counter

import numpy as np

from tickline import _kernels
from tickline._analysis.costs import SpanCosts
from tickline._analysis.stacks import Paths
from tickline._io.output import write_whole
from tickline._io.strict_json import dumps
from tickline._model.errors import ArgumentError
from tickline._model.kinds import Extra, Kind
from tickline._model.paths import StrPath
from tickline._model.trace import Trace, timeline_of
from tickline._text.cells import printable

STACK_METRICS = {
    "self_cpu_time_total": "self_ns",
    **{
        f"self_{name}_time_total": "self_device_ns"
        for name in ("device", "cuda", "xpu", "privateuse1")
    },
}
_SEPARATORS = str.maketrans(" ;", "__")
_CATEGORIES_BEFORE_UNKNOWN = 8  # in each of torch's rows, with a leading 0


def export_stacks(trace: Trace, path: StrPath, metric: str) -> None:
    """A line for each distinct path through the tree of spans, outermost first."""
    if metric not in STACK_METRICS:
        raise ArgumentError(f"metric must be one of {', '.join(STACK_METRICS)}, not {metric!r}")
    costs = SpanCosts(timeline_of(trace), raw=False)
    paths = Paths(costs, members=costs.counted & ~costs.tree.outside)
    values = costs.columns.get(STACK_METRICS[metric], np.zeros(len(trace), np.int64))
    sums = _kernels.sum_by(np.where(costs.tree.outside, -1, paths.ending_at), values, len(paths))
    lines: Counter[str] = Counter()
    for node in np.flatnonzero(sums).tolist():
        frames = (printable(name).translate(_SEPARATORS) for name in reversed(paths.names(node)))
        lines[";".join(frames)] += int(sums[node])
    with write_whole(path) as file:
        for stack, nanoseconds in lines.items():
            if microseconds := round(nanoseconds / 1000):
                file.write(f"{stack} {microseconds}\n".encode())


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
