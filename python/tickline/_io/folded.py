"""Folded stacks, which flame-graph tools read: a line for each stack, with its microseconds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tickline import _kernels
from tickline._analysis.costs import SpanCosts
from tickline._analysis.lines.estimates import estimate_times
from tickline._analysis.slices import Slice
from tickline._analysis.stacks import Paths
from tickline._io.output import write_whole
from tickline._model.paths import StrPath
from tickline._model.samples import STATE_NAMES, Frame, ThreadState
from tickline._model.trace import Timeline
from tickline._text.cells import printable

# Frames, outermost first, and their nanoseconds.
Stack = tuple[Iterable[str], int]


def export_folded(timeline: Timeline, depths: object, path: StrPath) -> Timeline:
    """The stacks are those of the samples or, if there are none, those of the spans."""
    stacks = (
        _sampled_stacks(timeline) if len(timeline.samples) else span_stacks(timeline, "self_ns")
    )
    write_folded(stacks, path)
    return timeline


def write_folded(stacks: Iterable[Stack], path: StrPath) -> None:
    lines: Counter[str] = Counter()
    for frames, nanoseconds in stacks:
        lines[";".join(printable(frame).replace(";", "_") for frame in frames)] += nanoseconds
    with write_whole(path) as file:
        for stack, nanoseconds in lines.items():
            if microseconds := round(nanoseconds / 1000):
                file.write(f"{stack} {microseconds}\n".encode())


def span_stacks(timeline: Timeline, cost: str) -> Iterator[Stack]:
    """Each distinct path through the tree of spans, with the sum of one of SpanCosts' columns."""
    costs = SpanCosts(Slice(timeline), raw=False)
    paths = Paths(costs, members=costs.counted & ~costs.tree.outside)
    values = costs.columns.get(cost, np.zeros(len(timeline.spans), np.int64))
    sums = _kernels.sum_by(np.where(costs.tree.outside, -1, paths.ending_at), values, len(paths))
    for node in np.flatnonzero(sums).tolist():
        yield reversed(paths.names(node)), int(sums[node])


def _sampled_stacks(timeline: Timeline) -> Iterator[Stack]:
    from tickline._analysis.run import Run

    samples = timeline.samples
    keys = samples.stack.astype(np.int64) * len(STATE_NAMES) + samples.state
    distinct, group = np.unique(keys, return_inverse=True)
    sums = _kernels.sum_by(
        group.astype(np.int32), estimate_times(Run.of(timeline)).time_ns, len(distinct)
    )
    for key, nanoseconds in zip(distinct.tolist(), sums.tolist(), strict=True):
        stack, state = divmod(key, len(STATE_NAMES))
        waiting = [] if state == ThreadState.RUNNING else [f"[waiting: {STATE_NAMES[state]}]"]
        yield [*_names(samples.frames_of(stack)), *waiting], nanoseconds


def _names(frames: Sequence[Frame]) -> list[str]:
    if not frames:
        return ["[unknown]"]
    names = [x.called if x.is_import else f"{x.function} ({x.file}:{x.line})" for x in frames]
    return [*names, frames[-1].called] if frames[-1].called and not frames[-1].is_import else names
