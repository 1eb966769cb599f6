"""The marks and samples that say when a thread waited."""

import numpy as np

from tickline._model import waits
from tickline._model.columns import Int32s, Int64s
from tickline._model.kinds import Kind
from tickline._model.samples import ThreadState
from tickline._model.trace import Timeline, rows_labelled

_RUNNING_A_LOOP = ("run_until_complete", "run_forever")


def marks_named(timeline: Timeline, name: str) -> Int64s:
    labels = timeline.labels_of(Kind.WAIT)
    for index in np.flatnonzero(labels).tolist():
        labels[index] = timeline.labels[index].name == name
    return rows_labelled(timeline.marks, labels)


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


def native_loop_waits(timeline: Timeline) -> tuple[Int32s, Int64s, Int64s]:
    """The same for an event loop that waits in native code, as uvloop does, and leaves no mark."""
    samples = timeline.samples
    is_loop = np.array([x.called.endswith(_RUNNING_A_LOOP) for x in samples.frames], bool)
    in_loop = np.append(is_loop[samples.frame], False)[samples.stack]
    idle = samples.take(in_loop & (samples.state != ThreadState.RUNNING))
    return idle.track, idle.start, idle.end()
