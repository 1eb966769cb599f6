"""Tells which captured graph each graph launch of a trace replays, or why none fits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tickline._analysis.names import replay_labels
from tickline._analysis.run import Run
from tickline._analysis.tasks import group_rows
from tickline._analysis.tensors import without_event_numbers
from tickline._model.columns import Int64s
from tickline._model.kinds import Kind
from tickline._model.launches import device_links
from tickline._model.metadata import rank_in
from tickline._model.trace import Timeline
from tickline._text.phrases import counted, listed, shown
from tickline._transform.captured_graphs import Graph, GraphSet

_PADDING = 8  # the servers capture every multiple of this, and replay the next larger size
_NAME_WIDTH = 60


class Launch(NamedTuple):
    call: int
    tasks: Int64s  # by start
    nodes: list[str | None]  # as in Graph
    streams: int


class _MismatchError(Exception):
    """Says why some launches are not the graphs of a set."""


class Matches(NamedTuple):
    pairs: list[tuple[Launch, Graph]]
    unmatched: int  # launches
    cause: str | None  # why the first of those fits no graph


def match_graphs(replay: Timeline, sets: Sequence[GraphSet]) -> Matches:
    own = [each for each in sets if each.rank == rank_in(replay.metadata)]
    pairs: list[tuple[Launch, Graph]] = []
    unmatched, causes = 0, []
    for tokens, launches in _by_step(replay):
        try:
            pairs += zip(launches, _graphs_of(tokens, launches, own or sets), strict=True)
        except _MismatchError as mismatch:
            unmatched += len(launches)
            causes.append(str(mismatch))
    return Matches(pairs, unmatched, causes[0] if causes else None)


def _by_step(replay: Timeline) -> Iterator[tuple[int | None, list[Launch]]]:
    """The tokens and the graph launches of each step of a server. Any other launch is alone."""
    spans, links, names = replay.spans, device_links(replay), replay.labels.names
    in_graph = links.matched & replay_labels(replay)[spans.label[links.launches]]
    is_kernel, launches = replay.labels_of(Kind.KERNEL), []
    replayed = links.tasks[in_graph]
    for call, own in group_rows(links.launches[in_graph]):
        tasks = replayed[own[np.argsort(spans.start[replayed[own]], kind="stable")]]
        nodes = [names[x] if is_kernel[x] else None for x in spans.label[tasks].tolist()]
        launches.append(Launch(call, tasks, nodes, len(np.unique(spans.track[tasks]))))
    launches.sort(key=lambda launch: spans.start[launch.call])
    calls = np.array([launch.call for launch in launches], np.int64)
    is_alone = np.ones(len(launches), bool)
    for loop in (x for x in Run.of(replay).loops if x.batches):
        own = np.flatnonzero(replay.tracks_of(loop.source)[spans.track[calls]])
        bounds = spans.start[calls[own]].searchsorted([loop.start, loop.end]).T.tolist()
        for batch, (first, last) in zip(loop.batches, bounds, strict=True):
            is_alone[own[first:last]] = False
            if last > first:
                yield batch.tokens, [launches[at] for at in own[first:last]]
    yield from ((None, [launches[at]]) for at in np.flatnonzero(is_alone))


def _graphs_of(
    tokens: int | None, launches: Sequence[Launch], sets: Sequence[GraphSet]
) -> list[Graph]:
    sizes = sorted({each.size for each in sets if each.size is not None})
    if tokens is not None and sizes:
        size = _size_for(tokens, sizes)
        return _only_match(launches, [each.graphs for each in sets if each.size == size])
    # With no size to go by, each launch has to fit just one of all the graphs.
    every = [[graph] for each in sets for graph in each.graphs]
    return [_only_match([launch], every)[0] for launch in launches]


def _size_for(tokens: int, sizes: list[int]) -> int:
    """A larger size serves only if the capture shows that the server had none in between."""
    size = next((size for size in sizes if size >= tokens), 0)
    is_next = sizes[0] < tokens or (tokens > _PADDING and size - tokens < _PADDING)
    if size == tokens or (is_next and tokens < size < 2 * tokens):
        return size
    raise _MismatchError(
        f"a step has {counted(tokens, 'token')}, and the capture has graphs for {listed(sizes)}"
    )


def _only_match(launches: Sequence[Launch], choices: Sequence[list[Graph]]) -> list[Graph]:
    causes = [_difference(launches, graphs) for graphs in choices]
    fitting = [graphs for graphs, cause in zip(choices, causes, strict=True) if cause is None]
    if not fitting:
        raise _MismatchError(causes[0])
    if any(_outline(graphs) != _outline(fitting[0]) for graphs in fitting[1:]):
        raise _MismatchError(
            f"a launch fits {len(fitting)} captured graphs, whose operators or shapes differ"
        )
    return fitting[0]


def _outline(graphs: Sequence[Graph]) -> list[object]:
    return [
        (x.label, without_event_numbers(x.arguments or ""), x.first, x.end)
        for graph in graphs
        for x in graph.callers
    ]


def _difference(launches: Sequence[Launch], graphs: Sequence[Graph]) -> str | None:
    if len(launches) != len(graphs):
        return (
            f"a step replays {counted(len(launches), 'graph')}, and {len(graphs):,} were captured"
        )
    for launch, graph in zip(launches, graphs, strict=True):
        if len(launch.nodes) != len(graph.nodes):
            return (
                f"a graph ran {counted(len(launch.nodes), 'task')}, and was captured with "
                f"{len(graph.nodes):,}"
            )
        for ran, captured in zip(launch.nodes, graph.nodes, strict=True):
            if ran != captured and not (ran and captured == ""):
                return f"a graph ran {_node_name(ran)} where {_node_name(captured)} was captured"
        if launch.streams > 1 and "" in graph.nodes:
            return "a graph ran on several streams, so its tasks' order is not that of its nodes"
    return None


def _node_name(node: str | None) -> str:
    return "a copy" if node is None else shown(node or "a kernel", _NAME_WIDTH)
