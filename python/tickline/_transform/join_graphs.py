"""Gives the kernels of replayed graphs the operators that they had when they were captured.

The operators are put inside each graph's launch call, with a nanosecond for each node, and each
task names its own by an External id. Every analysis and export then finds them as it finds others.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tickline._model.columns import Events, Int64s, Sparse, Texts
from tickline._model.errors import ArgumentError
from tickline._model.kinds import Extra, Kind
from tickline._model.lacks import lacks_of
from tickline._model.notes import make_note
from tickline._model.trace import Label, Timeline
from tickline._transform.captured_graphs import Graph, GraphSet
from tickline._transform.match_graphs import Launch, match_graphs


def join_graphs(replay: Timeline, sets: Sequence[GraphSet], source: str) -> Timeline:
    """`sets` are those of the capture, which was read from `source`."""
    if lacks_of(replay.notes).host_time:
        raise ArgumentError(
            f"{source!r} is not needed: this trace has its graphs' operators already"
        )
    pairs, unmatched, cause = match_graphs(replay, sets)
    if not pairs:
        cause = cause or "the trace replays no graph"
        raise ArgumentError(f"the graphs in {source!r} are not those of this trace: {cause}")
    notes = [make_note("graphs_joined", sum(len(launch.tasks) for launch, _ in pairs))]
    if cause:
        notes.append(make_note("graphs_unmatched", unmatched, cause=cause))
    return _with_callers(replay, pairs).replace(notes=[*replay.notes, *notes])


def _with_callers(replay: Timeline, pairs: Sequence[tuple[Launch, Graph]]) -> Timeline:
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
