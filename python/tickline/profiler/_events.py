"""`profile.events()`: the one place where each span becomes a Python object."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from tickline._analysis.costs import SpanCosts
from tickline._analysis.operator_inputs import concrete_inputs, input_shapes
from tickline._analysis.rows import Row
from tickline._analysis.stacks import Stacks, sequence_numbers
from tickline._analysis.summary import Summary, allocation_row, identity_of
from tickline._analysis.torch_table import TableContext
from tickline._export_whole import export_chrome_trace
from tickline._model.kinds import CPU_DEVICE, Extra, Kind
from tickline._model.launches import device_links
from tickline._model.paths import StrPath
from tickline._model.trace import Trace, timeline_of
from tickline.profiler._torch_exports import export_stacks


class Interval(NamedTuple):
    """In microseconds from the start of the trace."""

    start: float
    end: float

    def elapsed_us(self) -> float:
        return self.end - self.start


class Kernel(NamedTuple):
    name: str
    device: int | str
    duration: float


@dataclass(slots=True, eq=False, repr=False)
class Event(Row):
    """One span, with the attributes of torch's FunctionEvent."""

    id: int = 0
    trace_name: str = ""
    thread: int = 0
    time_range: Interval = Interval(0, 0)  # noqa: RUF009 (immutable)
    kernels: list[Kernel] = field(default_factory=list)
    device_index: int | str = CPU_DEVICE
    device_resource_id: int | str | None = None
    sequence_nr: int = -1
    is_python_function: bool = False
    _arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.key

    @property
    def concrete_inputs(self) -> list[Any]:
        return concrete_inputs(self._arguments)

    @property
    def input_dtypes(self) -> list[str]:
        return list(self._arguments.get("Input type", ()))

    @property
    def fwd_thread(self) -> int:
        return int(self._arguments.get("Fwd thread id", 0))

    def __getattr__(self, name: str) -> Any:
        """torch keeps older names, such as `self_cuda_time_total`, for its device figures."""
        if "cuda_" in name:
            return getattr(self, name.replace("cuda_", "device_"))
        return Row.__getattr__(self, name)


class EventList(Summary):
    """Events in order of start."""

    def __init__(self, events: Iterable[Row], context: TableContext, trace: Trace) -> None:
        super().__init__(events, context)
        self._trace = trace

    def export_chrome_trace(self, path: StrPath) -> None:
        export_chrome_trace(self._trace, path)

    def export_stacks(self, path: StrPath, metric: str = "self_cpu_time_total") -> None:
        export_stacks(self._trace, path, metric)


def list_events(trace: Trace) -> EventList:
    timeline = timeline_of(trace)
    spans = timeline.spans
    costs = SpanCosts(timeline, raw=False)
    stacks = Stacks(costs)
    rows = np.flatnonzero(costs.counted)
    rows = rows[np.argsort(spans.start[rows], kind="stable")]
    args_ids = spans.extra(Extra.ARGS).at(rows).tolist()
    arguments = {index: timeline.arguments(index) for index in set(args_ids)}
    detached = set(spans.extra(Extra.ASYNC).rows.tolist())
    columns = {name: column[rows].tolist() for name, column in costs.columns.items()}
    table = spans.start, spans.duration, spans.label, spans.track, stacks.of_span
    described = zip(
        rows.tolist(),
        args_ids,
        sequence_numbers(timeline)[rows].tolist(),
        *(column[rows].tolist() for column in table),
        strict=True,
    )

    events: dict[int, Event] = {}
    for at, (row, args_id, sequence, start, duration, label, track, stack) in enumerate(described):
        name, kind, *_ = timeline.labels[label]
        place = timeline.tracks[track]
        own = arguments[args_id] if kind in (Kind.OPERATOR, Kind.SCOPE) else {}
        events[row] = Event(
            **{key: column[at] for key, column in columns.items()},
            **identity_of(costs, label, own),
            is_async=row in detached,
            input_shapes=input_shapes(own),
            overload_name=own.get("Overload Name", ""),
            stack=stacks.names(stack),
            cpu_children=[],
            id=at + 1,
            trace_name=name,
            thread=track + 1,
            time_range=Interval(start / 1000, (start + duration) / 1000),
            device_index=place.process.pid if place.device == CPU_DEVICE else place.device,
            device_resource_id=place.tid,
            sequence_nr=sequence,
            is_python_function=kind == Kind.CALL,
            _arguments=own,
        )
    _link(events, costs)
    merged = sorted([*events.values(), *_allocations(costs)], key=attrgetter("time_range.start"))
    return EventList(merged, TableContext.of(costs), trace)


def _link(events: dict[int, Event], costs: SpanCosts) -> None:
    kept = dict(zip(costs.folded.tolist(), costs.folded_into.tolist(), strict=True))
    parents = [kept.get(parent, parent) for parent in costs.parent.tolist()]
    for row, event in events.items():
        if parent := events.get(parents[row]):
            event.cpu_parent = parent
            parent.cpu_children.append(event)

    links = device_links(costs.timeline)
    for task, launch in zip(links.tasks.tolist(), links.launches.tolist(), strict=True):
        # As in torch, a kernel is listed by the event that has it in its self device time.
        owner = events.get(launch)
        while owner and not owner.self_device_ns:
            owner = owner.cpu_parent
        if owner and (kernel := events.get(task)):
            owner.kernels.append(Kernel(kernel.key, kernel.device_index, kernel.device_time_total))


def _allocations(costs: SpanCosts) -> Sequence[Event]:
    marks = costs.timeline.marks
    events = []
    for row in costs.unclaimed:
        costed = allocation_row(costs, np.array([row]))
        time = int(marks.start[row]) / 1000
        event = Event(key=costed.key, trace_name=costed.key, thread=int(marks.track[row]) + 1)
        event._add(costed)
        events.append(replace(event, time_range=Interval(time, time), input_shapes=[], stack=[]))
    return events
