"""What every export says about an event, beyond its name and time."""

from typing import NamedTuple

import numpy as np

from tickline._io.chrome.rules import AUTOGRAD_ARROWS
from tickline._io.strict_json import dumps
from tickline._kernels import Field
from tickline._model.autograd import autograd_links
from tickline._model.columns import NO_ROWS, Events, Int64s, Mask, Sparse, Texts
from tickline._model.kinds import COPY_KINDS, DEVICE_KINDS, Extra, Kind
from tickline._model.launches import Links
from tickline._model.operator_inputs import RECORD_ID
from tickline._model.trace import Timeline
from tickline._model.tracks import Process


class Series(NamedTuple):
    """A value over time, such as a queue's depth, which is drawn beside a trace's own events."""

    name: str
    process: Process
    times: Int64s
    values: Int64s


class Detail(NamedTuple):
    """For MEMBERS, the values pick among `texts`, each the inside of a JSON object."""

    field: Field
    key: str
    column: Sparse
    texts: Texts = Texts.of([])


def event_arguments(timeline: Timeline, events: Events) -> list[Detail]:
    extra = events.extra
    sizes = extra(Extra.BYTES)
    allocated = timeline.labels_of(Kind.ALLOCATION)[events.label[sizes.rows]]
    return [
        Detail(Field.MEMBERS, "", extra(Extra.ARGS), timeline.args),
        Detail(Field.MEMBERS, "", *_streams(timeline, events)),
        Detail(Field.MEMBERS, "", *_queues(timeline, events)),
        Detail(Field.INTEGER, "External id", extra(Extra.EXTERNAL_ID)),
        Detail(Field.INTEGER, RECORD_ID, extra(Extra.RECORD_ID)),
        Detail(Field.INTEGER, "Sequence number", extra(Extra.SEQUENCE)),
        Detail(Field.INTEGER, "correlation", extra(Extra.CORRELATION)),
        Detail(Field.INTEGER, "bytes", sizes.where(~allocated)),
        Detail(Field.INTEGER, "Bytes", sizes.where(allocated)),
        Detail(Field.INTEGER, "Device Id", extra(Extra.DEVICE)),
        Detail(Field.INTEGER, "Addr", extra(Extra.ADDRESS)),
        Detail(Field.INTEGER, "Total Allocated", extra(Extra.TOTAL_ALLOCATED)),
        Detail(Field.INTEGER, "Ev Idx", extra(Extra.EVENT_INDEX)),
        Detail(Field.REAL, "memory bandwidth (GB/s)", _bandwidths(timeline, events)),
        Detail(Field.REAL, "value", extra(Extra.VALUE)),
        Detail(Field.FLAG, "tickline.clipped", extra(Extra.CLIPPED)),
        Detail(Field.FLAG, "tickline.async", extra(Extra.ASYNC)),
        Detail(Field.FLAG, "tickline.resumed", extra(Extra.RESUMED)),
    ]


def plotted_marks(timeline: Timeline) -> Mask:
    """A counter that is not finite hangs Perfetto, so it is written as an instant."""
    marks = timeline.marks
    values = marks.extra(Extra.VALUE)
    is_counter = timeline.labels_of(Kind.COUNTER)[marks.label[values.rows]]
    plotted = np.zeros(len(marks), bool)
    plotted[values.rows] = is_counter & np.isfinite(values.values)
    return plotted


def arrows_of(timeline: Timeline, links: Links) -> tuple[Int64s, Int64s]:
    """The rows of the launches and of their tasks."""
    tasks, launches = links.tasks[links.matched], links.launches[links.matched]
    # Perfetto counts an arrow that points back in time as lost.
    forward = links.launchers.start[launches] < timeline.spans.start[tasks]
    return launches[forward], tasks[forward]


def autograd_arrows(timeline: Timeline) -> tuple[Int64s, Int64s]:
    """The rows of forward operators and of their nodes, unless the trace came with such arrows."""
    kept = np.array(
        [x.kind == Kind.FOREIGN and x.category == AUTOGRAD_ARROWS for x in timeline.labels], bool
    )
    return (NO_ROWS, NO_ROWS) if kept[timeline.marks.label].any() else autograd_links(timeline)


def _streams(timeline: Timeline, events: Events) -> tuple[Sparse, Texts]:
    rows = timeline.rows_of(events, *DEVICE_KINDS)
    texts = Texts.of(
        f'"device":{dumps(track.device)}'
        + ("" if track.stream is None else f',"stream":{dumps(track.stream)}')
        for track in (timeline.tracks if len(rows) else ())
    )
    return Sparse(rows, events.track[rows]), texts


def _queues(timeline: Timeline, events: Events) -> tuple[Sparse, Texts]:
    queues = events.extra(Extra.QUEUE)
    labels, ids = np.unique(queues.values, return_inverse=True)
    texts = Texts.of(f'"queue":{dumps(timeline.labels[label].name)}' for label in labels)
    return Sparse(queues.rows, ids), texts


def _bandwidths(timeline: Timeline, events: Events) -> Sparse:
    sizes = events.extra(Extra.BYTES)
    sizes = sizes.where(timeline.labels_of(*COPY_KINDS)[events.label[sizes.rows]])
    with np.errstate(divide="ignore", invalid="ignore"):
        return Sparse(sizes.rows, np.round(sizes.values / events.duration[sizes.rows], 6))
