"""How much time each sample stands for.

Spans are exact and samples are not. So on each thread, the time of each of the user's functions and
spans is divided among the samples that were taken in it, and samples add nothing to it. The time
outside all of them is divided in the same way.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tickline import _kernels
from tickline._analysis.names import partial_labels
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.tree import Tree
from tickline._analysis.user_code import user_labels
from tickline._model.columns import Int64s
from tickline._model.kinds import Kind


class Estimates(NamedTuple):
    time_ns: Int64s  # for each row of the samples
    unsampled_ns: int  # the time of the functions and spans in which no sample was taken


def estimate_times(run: Run) -> Estimates:
    head, samples = run.head, run.samples
    # What a line calls is part of that line's time, and a muted function's spans are too few.
    is_divided = user_labels(head) & ~partial_labels(head) & ~head.labels_of(Kind.IMPORT)
    # A group is a thread and a label. The label after the last stands for no span.
    no_span = np.int32(len(head.labels))
    label, ends = np.full(len(samples), no_span), samples.end()

    def self_times(part: Slice) -> Int64s:
        """As rows of tracks, labels and times. This also finds the label of each sample."""
        spans, tree = part.spans, Tree(part.timeline, hidden=~is_divided)
        own = part.holds(samples.start)
        span = tree.innermost_at(samples.track[own], samples.start[own])
        label[own] = np.append(spans.label, no_span)[span]
        during = np.maximum(samples.start, part.start), np.minimum(ends, part.end)
        self_ns = tree.charge(samples.track, *during)
        charged = np.flatnonzero(self_ns)
        keys = spans.track[charged].astype(np.int64) << 32 | spans.label[charged]
        distinct, group = np.unique(keys, return_inverse=True)
        sums = _kernels.sum_by(group.astype(np.int32), self_ns[charged], len(distinct))
        return np.column_stack([*np.divmod(distinct, 1 << 32), sums])

    tracks, labels, self_ns = np.concatenate(list(map(self_times, run.windows()))).T
    parts = (
        (samples.track, label, np.zeros_like(samples.duration)),
        (tracks, labels, self_ns),
        (samples.track, no_span, samples.duration),
        (tracks, no_span, -self_ns),
    )
    keys = np.concatenate([track.astype(np.int64) << 32 | own for track, own, _ in parts])
    distinct, inverse = np.unique(keys, return_inverse=True)
    group = inverse.astype(np.int32)
    exact_ns = _kernels.sum_by(group, np.concatenate([x[2] for x in parts]), len(distinct))
    group = group[: len(samples)]
    weight = _kernels.sum_by(group, samples.duration, len(distinct))
    scale = np.maximum(exact_ns, 0) / np.maximum(weight, 1)
    time_ns = (samples.duration * scale[group]).astype(np.int64)
    return Estimates(time_ns, int(exact_ns[weight == 0].sum()))
