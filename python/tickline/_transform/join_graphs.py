"""Gives the kernels of replayed graphs the operators that they had when they were captured.

The operators are put inside each graph's launch call, with a nanosecond for each node, and each
task names its own by an External id. Every analysis and export then finds them as it finds others.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tickline._analysis.names import replay_labels
from tickline._analysis.run import Run
from tickline._analysis.tasks import group_rows
from tickline._analysis.tensors import without_event_numbers
from tickline._model.columns import Events, Int64s, Sparse, Texts
from tickline._model.errors import ArgumentError
from tickline._model.kinds import Extra, Kind
from tickline._model.lacks import lacks_of
from tickline._model.launches import device_links
from tickline._model.metadata import rank_in
from tickline._model.notes import make_note
from tickline._model.trace import Label, Timeline
from tickline._text.phrases import counted, listed, shown
from tickline._transform.captured_graphs import Graph, GraphSet

_PADDING = 8  # the servers capture every multiple of this, and replay the next larger size
_NAME_WIDTH = 60


class _Launch(NamedTuple):
    call: int
    tasks: Int64s  # by start
    nodes: list[str | None]  # as in Graph
    streams: int


class _MismatchError(Exception):
    """Says why some launches are not the graphs of a set."""


def join_graphs(replay: Timeline, sets: Sequence[GraphSet], source: str) -> Timeline:
    """`sets` are those of the capture, which was read from `source`."""
    if lacks_of(replay.notes).host_time:
        raise ArgumentError(
            f"{source!r} is not needed: this trace has its graphs' operators already"
        )
    own = [each for each in sets if each.rank == rank_in(replay.metadata)]
    pairs: list[tuple[_Launch, Graph]] = []
    unmatched, causes = 0, []
    for tokens, launches in _by_step(replay):
        try:
            pairs += zip(launches, _graphs_of(tokens, launches, own or sets), strict=True)
        except _MismatchError as mismatch:
            unmatched += len(launches)
            causes.append(str(mismatch))
    if not pairs:
        cause = causes[0] if causes else "the trace replays no graph"
        raise ArgumentError(f"the graphs in {source!r} are not those of this trace: {cause}")
    notes = [make_note("graphs_joined", sum(len(launch.tasks) for launch, _ in pairs))]
    notes += [make_note("graphs_unmatched", unmatched, cause=cause) for cause in causes[:1]]
    return _with_callers(replay, pairs).replace(notes=[*replay.notes, *notes])


def _by_step(replay: Timeline) -> Iterator[tuple[int | None, list[_Launch]]]:
    """The tokens and the graph launches of each step of a server. Any other launch is alone."""
    spans, links, names = replay.spans, device_links(replay), replay.labels.names
    in_graph = links.matched & replay_labels(replay)[spans.label[links.launches]]
    is_kernel, launches = replay.labels_of(Kind.KERNEL), []
    replayed = links.tasks[in_graph]
    for call, own in group_rows(links.launches[in_graph]):
        tasks = replayed[own[np.argsort(spans.start[replayed[own]], kind="stable")]]
        nodes = [names[x] if is_kernel[x] else None for x in spans.label[tasks].tolist()]
        launches.append(_Launch(call, tasks, nodes, len(np.unique(spans.track[tasks]))))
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
    tokens: int | None, launches: Sequence[_Launch], sets: Sequence[GraphSet]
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


def _only_match(launches: Sequence[_Launch], choices: Sequence[list[Graph]]) -> list[Graph]:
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


def _difference(launches: Sequence[_Launch], graphs: Sequence[Graph]) -> str | None:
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


def _with_callers(replay: Timeline, pairs: Sequence[tuple[_Launch, Graph]]) -> Timeline:
    spans = replay.spans
    labels: dict[Label, int] = {label: at for at, label in enumerate(replay.labels)}
    added: list[Label] = []
    texts: dict[str, int] = {}

    def label_id(label: Label) -> int:
        if label not in labels:
            labels[label] = len(replay.labels) + len(added)
            added.append(label)
        return labels[label]

    def text_id(text: str | None) -> int:
        return -1 if text is None else len(replay.args) + texts.setdefault(text, len(texts))

    columns: dict[int, tuple[Int64s, Int64s]] = {}  # for each graph, however often it is replayed
    external, duration = spans.extra(Extra.EXTERNAL_ID).dense(len(spans), -1), spans.duration.copy()
    next_id, tables = int(external.max(initial=0)) + 1, []
    for launch, graph in pairs:
        if id(graph) not in columns:
            rows = [
                (label_id(x.label), text_id(x.arguments), x.first, x.end) for x in graph.callers
            ]
            innermost = np.full(len(graph.nodes), -1)
            for at, caller in enumerate(graph.callers):
                if caller.label.kind == Kind.OPERATOR:
                    innermost[caller.first : caller.end] = at
            columns[id(graph)] = np.array(rows, np.int64).reshape(-1, 4).T, innermost
        (label, args, first, end), innermost = columns[id(graph)]
        ids, every = next_id + np.arange(len(label)), np.arange(len(label))
        external[launch.tasks[innermost >= 0]] = ids[innermost[innermost >= 0]]
        duration[launch.call] = max(duration[launch.call], len(graph.nodes) + 2)
        extras = {
            Extra.ARGS: Sparse(every, args).where(args >= 0),
            Extra.EXTERNAL_ID: Sparse(every, ids),
        }
        track = np.full(len(label), spans.track[launch.call], np.int32)
        start = spans.start[launch.call] + 1 + first
        tables.append(Events(start, end - first, label.astype(np.int32), track, extras))
        next_id += len(label)
    known = np.flatnonzero(external >= 0)
    spans = replace(spans, duration=duration).with_extra(
        Extra.EXTERNAL_ID, Sparse(known, external[known])
    )
    return replay.replace(
        labels=replay.labels.followed_by(added),
        spans=Events.concatenate([spans, *tables]),
        args=Texts.concatenate([replay.args, Texts.of(texts)]),
    )
