"""Which call launched which task."""

from typing import NamedTuple

import numpy as np

from tickline._model.columns import Events, Int64s, Mask
from tickline._model.kinds import DEVICE_KINDS, LAUNCH_KINDS, Extra, Kind
from tickline._model.trace import Timeline

_NO_ID = np.iinfo(np.int64).min
_MOST_SKEW_NS = 10**9  # far more than a host's and a device's clocks ever disagree


class Links(NamedTuple):
    """Tasks and their launches.

    `tasks` are rows of the spans. `launches` has the matching row of `launchers` for each, or -1.
    """

    tasks: Int64s
    launches: Int64s
    launchers: Events
    unanswered: Int64s  # the rows of launches whose task is not in the trace

    @property
    def matched(self) -> Mask:
        return self.launches >= 0


def device_links(timeline: Timeline) -> Links:
    """Kernels, copies and memsets, tied to runtime and driver calls."""
    spans = timeline.spans
    tasks = timeline.rows_of(spans, *DEVICE_KINDS)
    return _link(spans, tasks, spans, timeline.rows_of(spans, *LAUNCH_KINDS))


def host_links(timeline: Timeline) -> Links:
    """The tasks of executors and named queues, tied to their enqueue marks."""
    spans, marks = timeline.spans, timeline.marks
    tasks = timeline.rows_of(spans, Kind.TASK)
    return _link(spans, tasks, marks, timeline.rows_of(marks, Kind.ENQUEUE))


def operators_by_external_id(timeline: Timeline, links: Links) -> Int64s:
    """For each device task, the operator that Kineto says launched it, or -1."""
    spans, tasks = timeline.spans, links.tasks
    if links.matched.all():
        return np.full(len(tasks), -1)
    operators = timeline.rows_of(spans, Kind.OPERATOR, Kind.SCOPE)
    found = _link(spans, tasks, spans, operators, Extra.EXTERNAL_ID).launches
    # Kineto writes 0 for no operator, and some versions repeat the correlation id instead.
    given = spans.extra(Extra.EXTERNAL_ID).at(tasks)
    real = (given != 0) & (given != spans.extra(Extra.CORRELATION).at(tasks))
    return np.where(real & (spans.start[found] <= spans.start[tasks]), found, -1)


def operators_inside_launches(timeline: Timeline, links: Links, is_graph: Mask) -> Int64s:
    """For each task of a graph, the operator inside its launch call that it names, or -1.

    Those operators were joined to the trace from the graph's capture.
    """
    spans, found = timeline.spans, np.full(len(links.tasks), -1)
    chosen = np.flatnonzero(links.matched & is_graph[spans.label[links.launches]])
    if len(chosen):
        calls, callers = links.launches[chosen], timeline.rows_of(spans, Kind.OPERATOR)
        named = _link(spans, links.tasks[chosen], spans, callers, Extra.EXTERNAL_ID).launches
        is_inside = (spans.start[named] > spans.start[calls]) & (
            spans.end(named) < spans.end(calls)
        )
        found[chosen] = np.where(is_inside, named, -1)
    return found


def _link(
    spans: Events,
    tasks: Int64s,
    launchers: Events,
    candidates: Int64s,
    key: Extra = Extra.CORRELATION,
) -> Links:
    wanted = spans.extra(key).at(tasks, _NO_ID)
    offered = launchers.extra(key).at(candidates, _NO_ID)
    candidates, offered = candidates[offered != _NO_ID], offered[offered != _NO_ID]
    if not len(candidates):
        return Links(tasks, np.full(len(tasks), -1), launchers, candidates)

    # Of several calls with one id, the earliest is the launch.
    order = np.lexsort((launchers.start[candidates], offered))
    ids, first = np.unique(offered[order], return_index=True)
    earliest = candidates[order[first]]
    position = np.minimum(np.searchsorted(ids, wanted), len(ids) - 1)
    found = ids[position] == wanted
    answered = np.zeros(len(ids), bool)
    answered[position[found]] = True
    return Links(tasks, np.where(found, earliest[position], -1), launchers, earliest[~answered])


def is_unstamped(start: Int64s, end: Int64s, launched: Int64s) -> Mask:
    """Which tasks have a timestamp of 0 because CUPTI lost their time.

    A task may really start at time 0, so its end must also lie implausibly before its launch.
    """
    unstamped: Mask = (
        (start == 0) & (end < launched) & ((end == 0) | (end < launched - _MOST_SKEW_NS))
    )
    return unstamped


def unstamped_rows(timeline: Timeline) -> Int64s:
    links, spans = device_links(timeline), timeline.spans
    tasks, launches = links.tasks[links.matched], links.launches[links.matched]
    return tasks[is_unstamped(spans.start[tasks], spans.end(tasks), spans.start[launches])]
