"""The graphs in a trace of their capture: each one's nodes, and the operators that made them."""

from __future__ import annotations

import json
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from tickline._analysis.devices.graphs import find_captures
from tickline._analysis.names import (
    ANNOTATION_KINDS,
    kernel_launch_labels,
    labels_matching,
    module_labels,
    operator_labels,
)
from tickline._analysis.tree import Tree
from tickline._model.columns import Int64s
from tickline._model.kinds import LAUNCH_KINDS, Extra, Kind
from tickline._model.metadata import rank_in
from tickline._model.operator_inputs import input_shapes
from tickline._model.trace import Label, Timeline, rows_labelled

# The span around all the graphs of one batch size, as in capture_32_FULL.
_BATCH = re.compile(r"^capture_(\d{1,12})(_|$)")
_MOVES_MEMORY = re.compile(r"[Mm]emcpy|[Mm]emset")


class Caller(NamedTuple):
    """An operator or a module that made the nodes from `first` up to `end`."""

    label: Label
    arguments: str | None
    first: int
    end: int


class Graph(NamedTuple):
    # For each node, its kernel's name. ROCm alone gives that, so it is "" elsewhere, and None for a
    # copy or a memset.
    nodes: list[str | None]
    callers: list[Caller]  # each before those that it holds


class GraphSet(NamedTuple):
    """The graphs that one step replays, in order. Without a size, it is a single graph."""

    size: int | None
    rank: int | None
    graphs: list[Graph]


def read_graph_sets(capture: Timeline) -> list[GraphSet]:
    spans, tree, rank = capture.spans, Tree(capture), rank_in(capture.metadata)
    adds_node = kernel_launch_labels(capture) | labels_matching(
        capture, _MOVES_MEMORY, *LAUNCH_KINDS
    )
    calls = rows_labelled(spans, adds_node)
    calls = calls[tree.outermost(adds_node)[calls] == calls]  # the runtime calls the driver
    # Autograd launches the backward pass from a thread of its own.
    calls = calls[np.argsort(spans.start[calls], kind="stable")]
    track, start, end = find_captures(capture)
    labelled = labels_matching(capture, _BATCH, *ANNOTATION_KINDS)
    around = tree.nearest(tree.innermost_at(track, start), labelled)
    sets: list[GraphSet] = []
    bounds, last_key = spans.start[calls].searchsorted([start, end]).T, None
    for (first, last), span in zip(bounds.tolist(), around.tolist(), strict=True):
        graph = _graph(capture, tree, calls[first:last])
        name = capture.labels.names[spans.label[span]] if span >= 0 else ""
        size = int(found[1]) if (found := _BATCH.match(name)) else _usual_rows(graph)
        if (key := (span, size)) != last_key or size is None:
            sets.append(GraphSet(size, rank, []))
        sets[-1].graphs.append(graph)
        last_key = key
    return sets


def _usual_rows(graph: Graph) -> int | None:
    """Most of a language model's operators take a matrix with a row for each token."""
    inputs = (input_shapes(json.loads(f"{{{x.arguments or ''}}}")) for x in graph.callers)
    rows = Counter(shapes[0][0] for shapes in inputs if shapes and len(shapes[0]) > 1)
    return rows.most_common(1)[0][0] if rows else None


def _graph(capture: Timeline, tree: Tree, calls: Int64s) -> Graph:
    spans, labels = capture.spans, capture.labels
    args = spans.extra(Extra.ARGS)
    nodes = [
        None
        if _MOVES_MEMORY.search(labels.names[x])
        else str(capture.arguments(at).get("kernel", ""))
        for x, at in zip(spans.label[calls].tolist(), args.at(calls).tolist(), strict=True)
    ]
    is_caller = operator_labels(capture) | (module_labels(capture) & capture.labels_of(Kind.CALL))
    enclosing = np.append(tree.inside(is_caller), np.int32(-1))
    made: dict[int, list[int]] = {}  # for each caller's row: its first node and its last
    for node, call in enumerate(calls.tolist()):
        chain, row = [], enclosing[call]
        while row >= 0:
            chain.append(int(row))
            row = enclosing[tree.parent[row]]
        for row in reversed(chain):
            made.setdefault(row, [node, node])[1] = node
    ids = args.at(np.array(list(made), np.int64)).tolist()
    callers = [
        Caller(labels[spans.label[row]], capture.args[at] if at >= 0 else None, first, last + 1)
        for (row, (first, last)), at in zip(made.items(), ids, strict=True)
    ]
    return Graph(nodes, callers)
