"""`profile.events()`: the one place where each span becomes a Python object."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from tickline._analysis.costs import SpanCosts
from tickline._analysis.slices import Slice
from tickline._analysis.stacks import Stacks, sequence_numbers
from tickline._analysis.summary.rows import Row
from tickline._analysis.summary.torch_table import TableContext
from tickline._analysis.summary.totals import Summary, allocation_row, identity_of
from tickline._io.export import export_chrome_trace
from tickline._model.autograd import autograd_links
from tickline._model.kinds import CPU_DEVICE, DEVICE_KINDS, LAUNCH_KINDS, Extra, Kind
from tickline._model.launches import device_links
from tickline._model.operator_ids import with_operator_ids
from tickline._model.operator_inputs import (
    COLLECTIVE_KEYS,
    concrete_inputs,
    input_shapes,
    keyword_inputs,
)
from tickline._model.paths import StrPath
from tickline._model.trace import Trace, timeline_of
from tickline._model.tracks import Track
from tickline.profiler._torch_exports import STACK_METRICS, export_stacks

_AUTOGRAD_FLOW, _LAUNCH_FLOW = 1, 2
# The keys whose attribute is not simply their own name, in lower case with underscores.
_ATTRIBUTES = {
    "memory bandwidth (GB/s)": "bandwidth_gb_s",
    "est. achieved occupancy %": "est_occupancy_pct",
    "Process Group Description": "process_group_desc",
    "Process Group Ranks": "group_ranks",
    "Is asynchronized op": "is_async",
}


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


class EventMetadata:
    """An event's `metadata` as attributes, such as `in_msg_nelems`. One that it lacks is None."""

    def __init__(self, details: dict[str, Any]) -> None:
        vars(self).update(
            {_ATTRIBUTES.get(key, key.lower().replace(" ", "_")): x for key, x in details.items()}
        )

    def __getattr__(self, name: str) -> None:
        if name.startswith("_"):
            raise AttributeError(name)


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
    activity_type: str = ""
    external_id: int = 0
    linked_correlation_id: int = 0  # of a launch or a device task: its operator's external_id
    # The arrow that starts or ends here: type 1 is autograd's, and 2 a launch's.
    flow_id: int = 0
    flow_type: int = 0
    flow_start: bool = False
    python_id: int = -1
    python_parent_id: int = -1
    _arguments: dict[str, Any] = field(default_factory=dict)
    _details: dict[str, Any] | None = None

    python_module_id = -1
    # torch fills these in only as it prints a table.
    self_cpu_percent = total_cpu_percent = total_device_percent = -1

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
    def structured_input_shapes(self) -> list[Any]:
        return list(self._arguments.get("Input Dims", ()))

    @property
    def structured_input_strides(self) -> list[Any]:
        return list(self._arguments.get("Input Strides", ()))

    @property
    def kwinputs(self) -> dict[str, Any]:
        return {} if self.is_user_annotation else keyword_inputs(self._arguments)

    @property
    def metadata(self) -> dict[str, Any] | None:
        """What is known of a device task or a collective, under the keys of an export."""
        return self._details

    @property
    def metadata_json(self) -> str:
        return json.dumps(self._details)[1:-1] if self._details else ""

    @property
    def event_metadata(self) -> EventMetadata | None:
        return EventMetadata(self._details) if self._details else None

    @property
    def fwd_thread(self) -> int:
        return int(self._arguments.get("Fwd thread id", 0))

    def append_kernel(self, name: str, device: int, duration: float) -> None:
        self.kernels.append(Kernel(name, device, duration))

    def append_cpu_child(self, child: Event) -> None:
        self.cpu_children.append(child)

    def set_cpu_parent(self, parent: Event) -> None:
        self.cpu_parent = parent

    def __getattr__(self, name: str) -> Any:
        """torch keeps older names, such as `self_cuda_time_total`, for its device figures."""
        if "cuda_" in name:
            return getattr(self, name.replace("cuda_", "device_"))
        return Row.__getattr__(self, name)


class EventList(Summary):
    """Events in order of start."""

    def __init__(
        self,
        events: Iterable[Row],
        context: TableContext,
        trace: Trace,
        shows_python_functions: bool,
    ) -> None:
        super().__init__(events, context)
        self._trace = trace
        self._shows_python_functions = shows_python_functions

    def export_chrome_trace(self, path: StrPath) -> None:
        export_chrome_trace(self._trace, path)

    def export_stacks(self, path: StrPath, metric: str = "self_cpu_time_total") -> None:
        export_stacks(self._trace, path, metric)

    def supported_export_stacks_metrics(self) -> list[str]:
        return list(STACK_METRICS)


def list_events(trace: Trace, shows_python_functions: bool) -> EventList:
    timeline = with_operator_ids(timeline_of(trace))
    spans = timeline.spans
    costs = SpanCosts(Slice(timeline), raw=False)
    stacks = Stacks(costs)
    rows = np.flatnonzero(costs.counted)
    rows = rows[np.argsort(spans.start[rows], kind="stable")]
    args_ids = spans.extra(Extra.ARGS).at(rows).tolist()
    arguments = {index: timeline.arguments(index) for index in set(args_ids)}
    detached = set(spans.extra(Extra.ASYNC).rows.tolist())
    columns = {name: column[rows].tolist() for name, column in costs.columns.items()}
    external_ids = spans.extra(Extra.EXTERNAL_ID).dense(len(spans)).tolist()
    sizes = spans.extra(Extra.BYTES).dense(len(spans), -1).tolist()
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
            activity_type=timeline.labels[label].category,
            external_id=external_ids[row],
            python_id=at + 1 if kind == Kind.CALL else -1,
            _arguments=own,
        )
        if kind in DEVICE_KINDS:
            events[row]._details = arguments[args_id] | _task_details(place, sizes[row], duration)
        elif "Collective name" in own:
            events[row]._details = {key: own[key] for key in own if key in COLLECTIVE_KEYS}
        if kind in DEVICE_KINDS or kind in LAUNCH_KINDS:
            events[row].linked_correlation_id = external_ids[row]
    _link(events, costs)
    merged = sorted([*events.values(), *_allocations(costs)], key=attrgetter("time_range.start"))
    return EventList(
        merged, TableContext.of(timeline, costs.columns), trace, shows_python_functions
    )


def _task_details(place: Track, size: int, duration: int) -> dict[str, Any]:
    details: dict[str, Any] = {"device": place.device, "stream": place.stream}
    if size >= 0:
        details |= {"bytes": size, "memory bandwidth (GB/s)": size / max(duration, 1)}
    return details


def _join(source: Event | None, target: Event | None, flow_type: int) -> None:
    if source and target:
        source.flow_id = target.flow_id = source.id
        source.flow_type = target.flow_type = flow_type
        source.flow_start = True


def _link(events: dict[int, Event], costs: SpanCosts) -> None:
    kept = dict(zip(costs.folded.tolist(), costs.folded_into.tolist(), strict=True))
    parents = [kept.get(parent, parent) for parent in costs.parent.tolist()]
    for row, event in events.items():
        if parent := events.get(parents[row]):
            event.cpu_parent = parent
            parent.cpu_children.append(event)
        if event.is_python_function:
            while parent and not parent.is_python_function:
                parent = parent.cpu_parent
            event.python_parent_id = parent.python_id if parent else -1

    for forward, backward in zip(
        *(x.tolist() for x in autograd_links(costs.timeline)), strict=True
    ):
        _join(events.get(kept.get(forward, forward)), events.get(backward), _AUTOGRAD_FLOW)

    links = device_links(costs.timeline)
    for task, launch in zip(links.tasks.tolist(), links.launches.tolist(), strict=True):
        # As in torch, a kernel is listed by the event that has it in its self device time.
        owner = events.get(launch)
        _join(owner, events.get(task), _LAUNCH_FLOW)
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
