"""What is kept of a large run while its slices come and go.

An outline has every span of the kinds that divide a run or tie its threads together, such as steps,
tasks and collectives. It lacks the calls and operators around them, so it gives no self times.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tickline import _kernels
from tickline._analysis.backward import backward_passes
from tickline._analysis.collectives import collective_launches, collectives
from tickline._analysis.communication.naming import operator_labels_of_c10d, record_labels
from tickline._analysis.names import compile_labels, operator_labels
from tickline._analysis.slices import Slice
from tickline._analysis.steps.bounds import device_step_labels, step_labels
from tickline._analysis.waits import wait_edge_labels
from tickline._model.columns import ABSENT, Events, Int64s, Mask, Sparse, Texts
from tickline._model.detail import stretch_labels
from tickline._model.kinds import DEVICE_KINDS, LAUNCH_KINDS, Extra, Kind
from tickline._model.trace import Timeline, rows_labelled

_KINDS = (*DEVICE_KINDS, *LAUNCH_KINDS, Kind.TASK, Kind.HOST_COPY, Kind.GC, Kind.IMPORT)
_OF_REQUESTS = (Kind.REQUEST, Kind.CLIENT_CALL, Kind.TURN)


class Census(NamedTuple):
    """Sums over all of a run's spans."""

    calls: Int64s  # for each label
    total_ns: Int64s  # likewise
    spans: Int64s  # for each track

    @classmethod
    def of(cls, part: Slice) -> Census:
        spans, timeline = part.spans, part.timeline
        is_own = part.starts_inside.view(np.int8)
        return cls(
            _kernels.sum_by(spans.label, is_own, len(timeline.labels)),
            _kernels.sum_by(spans.label, spans.duration * is_own, len(timeline.labels)),
            _kernels.sum_by(spans.track, is_own, len(timeline.tracks)),
        )


def outline_of(head: Timeline, parts: Iterable[Slice]) -> tuple[Timeline, Census]:
    """In `parts`, a device task lies where it ran."""
    described = collectives(head) | collective_launches(head)
    described |= record_labels(head) | operator_labels_of_c10d(head)
    described |= head.labels_of(*_OF_REQUESTS)
    wanted = head.labels_of(*_KINDS) | step_labels(head) | compile_labels(head) | described
    wanted_marks = head.labels_of(Kind.STEP, Kind.ENQUEUE, Kind.INSTANT) | wait_edge_labels(head)
    wanted_overlays = stretch_labels(head) | device_step_labels(head) | head.labels_of(Kind.TURN)
    spans, marks, overlays = [], [], []
    census = Census.of(Slice(head.replace(spans=Events.empty())))
    arguments: dict[str, int] = {}

    def with_own_arguments(kept: Events, texts: Texts) -> Events:
        """Only those of collectives and requests are ever read from an outline."""
        given = kept.extra(Extra.ARGS)
        given = given.where(described[kept.label[given.rows]])
        distinct, position = np.unique(given.values, return_inverse=True)
        ids = [arguments.setdefault(texts[at], len(arguments)) for at in distinct.tolist()]
        return kept.with_extra(Extra.ARGS, Sparse(given.rows, np.array(ids, np.int64)[position]))

    for part in parts:
        kept = part.spans.where(_is_kept(part, wanted))
        spans.append(with_own_arguments(kept, part.timeline.args))
        is_kept = wanted_marks[part.timeline.marks.label]
        if len(is_kept):
            is_kept[
                [np.argmin(part.timeline.marks.start), np.argmax(part.timeline.marks.start)]
            ] = True
        on_device = part.timeline.marks.extra(Extra.DEVICE)
        is_kept[on_device.rows[on_device.values >= 0][:1]] = True  # shows that a device was used
        kept = part.timeline.marks.where(is_kept)
        marks.append(kept.with_extra(Extra.ARGS, ABSENT))
        drawn = part.timeline.overlays
        is_kept = wanted_overlays[drawn.label] & part.holds(drawn.start)
        overlays.append(with_own_arguments(drawn.where(is_kept), part.timeline.args))
        census = Census(*map(np.add, census, Census.of(part)))
        del part, kept, drawn  # before the next one is read
    tables = {"spans": spans, "marks": marks, "overlays": overlays}
    joined = {name: Events.concatenate(table) for name, table in tables.items()}
    return head.replace(**joined, args=Texts.of(arguments)), census


def _is_kept(part: Slice, labels: Mask) -> Mask:
    spans, timeline = part.spans, part.timeline
    end = spans.end()
    is_kept: Mask = labels.take(spans.label) | (end > part.end)
    is_kept[spans.extra(Extra.CLIPPED).rows] = True

    # Each track's first span, its last one, and all the spans that end after that one.
    bounds = np.unique(
        spans.track.searchsorted(np.arange(len(timeline.tracks) + 1, dtype=np.int32))
    )
    is_kept[bounds[:-1]] = True
    is_kept |= end >= np.repeat(end[bounds[1:] - 1], np.diff(bounds))

    # A run of only one step is taken to begin with its first operator.
    operators = rows_labelled(spans, operator_labels(timeline))
    is_kept[operators[np.diff(spans.track[operators], prepend=-1) != 0]] = True

    # With the node before each backward pass, and the last, the same passes are found again.
    nodes, begins_pass = backward_passes(timeline)
    is_kept[nodes[begins_pass | np.roll(begins_pass, -1)]] = True
    return is_kept & part.starts_inside
