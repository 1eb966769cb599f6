"""What a program pays only once for a device: a context, modules, tuning and first allocations."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tickline._analysis.devices.graphs import find_captures, is_only_capture
from tickline._analysis.intervals import Union, union_of_all, union_of_rows, unsorted_union
from tickline._analysis.names import aten_labels, labels_matching
from tickline._analysis.tasks import group_rows
from tickline._model.columns import Int64s, Mask
from tickline._model.kinds import LAUNCH_KINDS, Kind
from tickline._model.launches import Links, device_links
from tickline._model.trace import rows_labelled
from tickline._model.windows import LATEST

if TYPE_CHECKING:
    from tickline._analysis.run import Run

# A call to the runtime that waits for no task usually takes some microseconds.
_SLOW_NS = 1_000_000
# An allocator that runs short also makes slow calls, of a few milliseconds. Without later steps to
# show that a call does not recur, it has to take this long.
_SLOW_IF_UNREPEATED_NS = 50_000_000
# Without steps, fewer slow calls than this show no pattern. A cost that recurs evenly has half of
# its time in the later half of the run, and one that is paid once has none.
_FEWEST_REPEATS, _LATE_SHARE = 8, 0.25
_WAITS = re.compile(r"Synchronize|[Mm]emcpy|Query|GraphLaunch|^ur(QueueFinish|EventWait)")
_LOADING = re.compile(r"Module Loading|Function Loading")
# cuDNN and MIOpen time each algorithm with events when they search for the fastest.
_TIMES_EVENTS = re.compile(r"Event(Synchronize|ElapsedTime)")
_CONVOLUTION = re.compile(r"^aten::.*convolution")
_AUTOTUNING = re.compile(r"benchmark_all_configs|^.*triton/runtime/autotuner\.py.*: _bench$")


class FirstUse(NamedTuple):
    paying: Union  # the calls in which it was paid
    periods: Union  # those, with the rest of the operators that they took most of
    by_cause: Counter[str]


def find_first_use(run: Run) -> FirstUse:
    causes: dict[str, Union] = {}
    if run.head.labels_of(*LAUNCH_KINDS).any():
        causes = dict(_causes(run))
    paying, by_cause = union_of_all([]), Counter[str]()
    for name, periods in causes.items():
        by_cause[name] = (periods - paying).length
        paying |= periods
    return FirstUse(paying, _with_operators(run, paying), +by_cause)


def _causes(run: Run) -> Iterator[tuple[str, Union]]:
    """An earlier cause may hold the calls of a later one."""
    yield "capturing graphs", unsorted_union(*find_captures(run.outline)[1:])
    if not _recurs(run, tuning := _tuning(run)):
        yield "tuning kernels", tuning
    overlays = run.outline.overlays
    loading = rows_labelled(overlays, labels_matching(run.head, _LOADING, Kind.OVERLAY))
    yield "loading modules", union_of_rows(overlays, loading)
    calls = _slow_calls(run)
    for label, own in group_rows(run.spans.label[calls]):
        if not _recurs(run, periods := union_of_rows(run.spans, calls[own])):
            yield run.names[label], periods


def _slow_calls(run: Run) -> Int64s:
    """The calls that took long although the device had nothing to do."""
    spans, head = run.spans, run.head
    rows = rows_labelled(
        spans, head.labels_of(*LAUNCH_KINDS) & ~labels_matching(head, _WAITS, *LAUNCH_KINDS)
    )
    if not len(rows := rows[spans.duration[rows] > _SLOW_NS]):
        return rows
    links = device_links(run.outline)
    queued = np.where(links.matched, spans.end(links.launches), spans.start[links.tasks])
    at_work = unsorted_union(np.minimum(queued, spans.start[links.tasks]), spans.end(links.tasks))
    is_idle = 2 * at_work.overlap(spans.start[rows], spans.end(rows)) < spans.duration[rows]
    is_launch = np.isin(rows, links.launches)
    has_later_steps = run.main_loop is not None and len(run.main_loop.start) > 1
    least = _SLOW_NS if has_later_steps else _SLOW_IF_UNREPEATED_NS
    is_first = np.where(
        is_launch, _launch_new_kernels(run, links, rows), spans.duration[rows] > least
    )
    return rows[is_idle & is_first]


def _launch_new_kernels(run: Run, links: Links, calls: Int64s) -> Mask:
    """CUDA and ROCm load a kernel's module when it is first launched."""
    tasks, launches = links.tasks[links.matched], links.launches[links.matched]
    order = np.argsort(run.spans.start[launches], kind="stable")
    first = np.unique(run.spans.label[tasks[order]], return_index=True)[1]
    return np.isin(calls, launches[order[first]])


def _tuning(run: Run) -> Union:
    found, head = [], run.head
    if (autotuning := labels_matching(head, _AUTOTUNING, Kind.SCOPE, Kind.CALL)).any():
        spans = run.spans_labelled(autotuning)
        found.append(unsorted_union(spans.start, spans.end()))
    convolutions = labels_matching(head, _CONVOLUTION, Kind.OPERATOR)
    timing = labels_matching(head, _TIMES_EVENTS, *LAUNCH_KINDS)
    if convolutions.any() and timing.any():
        for part in run.slices(union_of_rows(run.spans, rows_labelled(run.spans, timing))):
            around = part.tree.nearest(part.rows(timing), convolutions)
            found.append(union_of_rows(part.spans, np.unique(around[around >= 0])))
    return union_of_all(found)


def _recurs(run: Run, periods: Union) -> bool:
    """What goes on in the later half of a run is a lasting cost, as emptying a cache is."""
    if (loop := run.main_loop) is not None and len(loop.start) > 1:
        marks = loop.start
    elif len(periods.start) >= _FEWEST_REPEATS:
        marks = np.sort(run.spans.start[device_links(run.outline).tasks])
    else:
        return False
    is_late = periods.start >= (marks[len(marks) // 2] if len(marks) else LATEST)
    return bool((periods.end - periods.start)[is_late].sum() > _LATE_SHARE * periods.length)


def _with_operators(run: Run, paying: Union) -> Union:
    """A library that sets itself up also spends time between its calls to the runtime."""
    found = [paying]
    for part in run.slices(paying) if paying.length else ():
        rows = rows_labelled(part.spans, aten_labels(run.head))
        paid = paying.overlap(part.spans.start[rows], part.spans.end(rows))
        found.append(union_of_rows(part.spans, rows[2 * paid > part.spans.duration[rows]]))
    return union_of_all(found)


def is_all_start_up(run: Run) -> bool:
    """Whether the run is mostly setting a device up, and so says little about a longer one."""
    is_mostly = run.main_loop is None and 2 * run.first_use.periods.length > run.recorded.length
    return is_mostly or is_only_capture(run)
