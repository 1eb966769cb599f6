"""The marks that say when a thread waited."""

import numpy as np

from tickline._model import waits
from tickline._model.columns import Int32s, Int64s, Mask
from tickline._model.kinds import Kind
from tickline._model.trace import Timeline, rows_labelled


def marks_named(timeline: Timeline, name: str) -> Int64s:
    return rows_labelled(timeline.marks, timeline.labels.named(frozenset({name}), Kind.WAIT))


def wait_marks(timeline: Timeline) -> tuple[Int64s, Int64s]:
    """The rows of the marks that begin and end each wait."""
    begins, ends = marks_named(timeline, waits.BEGINS), marks_named(timeline, waits.ENDS)
    begin, track = np.append(begins, -1)[np.searchsorted(begins, ends) - 1], timeline.marks.track
    kept = (begin >= 0) & (track[begin] == track[ends])
    kept &= np.diff(begin, prepend=-1) != 0  # one wait may be made of another
    return begin[kept], ends[kept]


def recorded_waits(timeline: Timeline) -> tuple[Int32s, Int64s, Int64s]:
    """Each wait's track, start and end."""
    marks, (begin, end) = timeline.marks, wait_marks(timeline)
    return marks.track[end], marks.start[begin], marks.start[end]


def wait_edge_labels(timeline: Timeline) -> Mask:
    return timeline.labels.named(frozenset({waits.BEGINS, waits.ENDS}), Kind.WAIT)
