"""The ids that Kineto gives operators, and by which other tools join events.

Recording them would slow every operator, so they are computed when a trace is exported.
"""

from __future__ import annotations

import json

import numpy as np

from tickline import _kernels
from tickline._model.columns import ABSENT, Int64s, Mask, Sparse, Texts
from tickline._model.kinds import DEVICE_KINDS, LAUNCH_KINDS, Extra, Kind
from tickline._model.launches import device_links
from tickline._model.operator_inputs import COLLECTIVE_KEYS, RECORD_ID, classify
from tickline._model.trace import Timeline


def with_operator_ids(timeline: Timeline) -> Timeline:
    """Give an "External id" and a "Record function id" to each operator or scope that has none.

    A launch and its tasks get the External id of the innermost operator or scope around the launch.
    """
    spans = timeline.spans
    given = spans.extra(Extra.EXTERNAL_ID)
    lacking = timeline.labels_of(Kind.OPERATOR, Kind.SCOPE)[spans.label]
    lacking[given.rows] = False
    rows = np.flatnonzero(lacking)
    if not len(rows):
        return timeline

    # While an execution trace is made, spans are recorded with their Record function ids.
    recorded = _recorded_ids(timeline)
    first_id = 1 + max(int(given.values.max(initial=0)), int(recorded.values.max(initial=0)))
    numbered = Sparse(rows, rows + first_id)
    launched = _launched_by(timeline, lacking)
    launched = launched.where(given.at(launched.rows) < 0)
    external = _union(given, numbered, Sparse(launched.rows, launched.values + first_id))
    if len(recorded.rows):
        numbered = numbered.where(recorded.at(rows) < 0)
    spans = spans.with_extra(Extra.EXTERNAL_ID, external).with_extra(Extra.RECORD_ID, numbered)
    return _with_collectives_on_kernels(timeline.replace(spans=spans), launched)


def _recorded_ids(timeline: Timeline) -> Sparse:
    if RECORD_ID.encode() not in timeline.args.blob.tobytes():
        return ABSENT
    which, ids = classify(timeline, RECORD_ID, _as_id, kinds=tuple(Kind))
    rows = np.flatnonzero(which)
    return Sparse(rows, np.array(ids, np.int64)[which[rows]])


def _as_id(value: object) -> int:
    """-1 where the argument is absent, and 0 where it is not a usable id."""
    if value is None:
        return -1
    return value if type(value) is int and 0 < value < 2**53 else 0


def _launched_by(timeline: Timeline, is_operator: Mask) -> Sparse:
    """For each launch and device task, the row of the innermost of these operators around it."""
    spans = timeline.spans
    calls = timeline.rows_of(spans, *LAUNCH_KINDS)
    if not len(calls):
        return ABSENT
    outside = timeline.labels_of(*DEVICE_KINDS)[spans.label]
    outside[spans.extra(Extra.ASYNC).rows] = True
    parent, _ = _kernels.nest(spans.start, spans.duration, spans.track, outside)
    owner = _kernels.nearest_member(parent, is_operator).astype(np.int64)
    links = device_links(timeline)
    owner[links.tasks[links.matched]] = owner[links.launches[links.matched]]
    rows = np.union1d(calls, links.tasks[links.matched])
    return Sparse(rows, owner[rows]).where(owner[rows] >= 0)


def _union(*columns: Sparse) -> Sparse:
    filled = [column for column in columns if len(column.rows)]
    if len(filled) == 1:
        return filled[0]
    rows: Int64s = np.concatenate([column.rows for column in filled])
    order = np.argsort(rows, kind="stable")
    return Sparse(rows[order], np.concatenate([column.values for column in filled])[order])


def _with_collectives_on_kernels(timeline: Timeline, launched: Sparse) -> Timeline:
    """As in Kineto, a collective's kernel repeats the sizes and the group of its operator."""
    spans = timeline.spans
    is_collective = np.array([x.name == "record_param_comms" for x in timeline.labels], bool)
    is_kernel = timeline.labels_of(Kind.KERNEL)[spans.label[launched.rows]]
    kernels = launched.where(is_kernel & is_collective[spans.label[launched.values]])
    if not len(kernels.rows):
        return timeline
    args = spans.extra(Extra.ARGS).dense(len(spans), -1)
    texts = []
    for kernel, operator in zip(args[kernels.rows], args[kernels.values], strict=True):
        shared = {k: v for k, v in timeline.arguments(operator).items() if k in COLLECTIVE_KEYS}
        texts.append(json.dumps(timeline.arguments(kernel) | shared)[1:-1])
    added = np.flatnonzero([bool(text) for text in texts])
    args[kernels.rows[added]] = len(timeline.args) + added
    rows = np.flatnonzero(args >= 0)
    return timeline.replace(
        spans=spans.with_extra(Extra.ARGS, Sparse(rows, args[rows])),
        args=Texts.concatenate([timeline.args, Texts.of(texts)]),
    )
