"""The capture of a device's graphs, and their replay."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tickline._analysis.names import labels_matching, replay_labels
from tickline._analysis.tasks import group_rows
from tickline._model.columns import NO_ROWS, Int32s, Int64s
from tickline._model.kinds import LAUNCH_KINDS
from tickline._model.launches import device_links
from tickline._model.notes import Note, make_note
from tickline._model.trace import Timeline, rows_labelled
from tickline._text.phrases import percent

if TYPE_CHECKING:
    from tickline._analysis.run import Run

_BEGINS, _ENDS = re.compile(r"StreamBeginCapture"), re.compile(r"StreamEndCapture")


class Captures(NamedTuple):
    """For each graph, the thread that captured it and when, in time order."""

    track: Int32s
    start: Int64s
    end: Int64s


def find_captures(timeline: Timeline) -> Captures:
    spans, pairs = timeline.spans, [(NO_ROWS, NO_ROWS)]
    begins, ends = (
        rows_labelled(spans, labels_matching(timeline, x, *LAUNCH_KINDS)) for x in (_BEGINS, _ENDS)
    )
    for track, own in group_rows(spans.track[ends]):
        began = begins[spans.track[begins] == track]
        latest = spans.start[began].searchsorted(spans.start[ends[own]], "right") - 1
        # The runtime's call may hold one of the driver's with a like name.
        is_first = np.diff(latest, prepend=-1) > 0
        pairs.append((began[latest[is_first]], ends[own][is_first]))
    first, last = map(np.concatenate, zip(*pairs, strict=True))
    order = np.argsort(spans.start[first], kind="stable")
    return Captures(spans.track[first[order]], spans.start[first[order]], spans.end(last[order]))


def is_only_capture(run: Run) -> bool:
    """Whether graphs were captured and none was replayed, as while a model server starts."""
    return len(find_captures(run.outline).start) > 0 and not replay_labels(run.head).any()


def graph_notes(run: Run) -> list[Note]:
    """How to learn what is behind the graphs, if they have most of the device time."""
    is_replay = replay_labels(run.head)
    if not is_replay.any() or run.lacks.host_time:
        return []
    links, spans = device_links(run.outline), run.spans
    in_graphs = links.tasks[links.matched & is_replay[spans.label[links.launches]]]
    time, whole = (int(spans.duration[rows].sum()) for rows in (in_graphs, links.tasks))
    if 2 * time <= whole:
        return []
    return [make_note("graphs_unjoined", len(in_graphs), share=percent(time, whole))]
