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
from tickline._analysis.tree import Tree
from tickline._analysis.user_code import user_labels
from tickline._model.columns import Int64s
from tickline._model.kinds import Kind
from tickline._model.trace import Timeline


class Estimates(NamedTuple):
    time_ns: Int64s  # for each row of the samples
    unsampled_ns: int  # the time of the functions and spans in which no sample was taken


def estimate_times(timeline: Timeline) -> Estimates:
    samples, spans = timeline.samples, timeline.spans
    # What a line calls is part of that line's time, and a muted function's spans are too few.
    is_divided = (
        user_labels(timeline) & ~partial_labels(timeline) & ~timeline.labels_of(Kind.IMPORT)
    )
    tree = Tree(timeline, hidden=~is_divided)
    self_ns = tree.charge(samples.track, samples.start, samples.end())
    charged = np.flatnonzero(self_ns)

    # A group is a thread and a label. The label after the last stands for no span.
    no_span = np.int32(len(timeline.labels))
    span = tree.innermost_at(samples.track, samples.start)
    label = np.append(spans.label, no_span)[span]
    parts = (
        (samples.track, label, np.zeros_like(samples.duration)),
        (spans.track[charged], spans.label[charged], self_ns[charged]),
        (samples.track, no_span, samples.duration),
        (spans.track[charged], no_span, -self_ns[charged]),
    )
    keys = np.concatenate([track.astype(np.int64) << 32 | labels for track, labels, _ in parts])
    distinct, inverse = np.unique(keys, return_inverse=True)
    group = inverse.astype(np.int32)
    exact_ns = _kernels.sum_by(group, np.concatenate([x[2] for x in parts]), len(distinct))
    group = group[: len(samples)]
    weight = _kernels.sum_by(group, samples.duration, len(distinct))
    scale = np.maximum(exact_ns, 0) / np.maximum(weight, 1)
    time_ns = (samples.duration * scale[group]).astype(np.int64)
    return Estimates(time_ns, int(exact_ns[weight == 0].sum()))
