"""PyTorch's execution trace: a tree of nodes, each with its inputs and outputs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import IO, Any

import numpy as np

from tickline import _kernels
from tickline._io.strict_json import dumps
from tickline._model.kinds import USER_SCOPE, Extra, Kind
from tickline._model.notes import merge_notes
from tickline._model.operator_inputs import RECORD_ID
from tickline._model.trace import Timeline

SCHEMA = "1.1.1-chakra.0.0.4"

_ROOT_ID = 1
_NODE_KINDS = (Kind.SPAN, Kind.SCOPE, Kind.OPERATOR, Kind.TASK, Kind.HOST_COPY)
_KERNEL_KEYS = ("kernel_backend", "kernel_file")  # keyword inputs of a compiled kernel
_NOTHING: dict[str, list[Any]] = {"values": [], "shapes": [], "types": [], "strides": []}


def write_execution_trace(
    file: IO[bytes],
    head: Mapping[str, Any],
    timelines: Sequence[Timeline],
    details: Mapping[int, Any],
    last_tensor_id: int,
) -> None:
    """`details` has what the bridge recorded of each operator, by its "Record function id"."""
    notes = merge_notes(note for timeline in timelines for note in timeline.notes)
    top = {"schema": SCHEMA, **head, "notes": list(map(asdict, notes))}
    file.write(f'{dumps(top)[:-1]}, "nodes": [\n'.encode())
    graph = _Graph(details, last_tensor_id)
    for timeline in timelines:
        for node in graph.nodes(timeline):
            file.write(f"{dumps(node)},\n".encode())
    root = _node(_ROOT_ID, "[pytorch|profiler|execution_trace|process]", _ROOT_ID, tid=0)
    file.write(f"{dumps(root)}\n]}}\n".encode())


class _Graph:
    def __init__(self, details: Mapping[int, Any], last_tensor_id: int) -> None:
        self._details = details
        self._ids = itertools.count(last_tensor_id + 1)  # shared with tensors and storages
        self._threads: dict[object, tuple[int, int]] = {}  # the tid and the node of each
        self._tids: dict[int, int] = {}  # ours, by torch's
        self._forward: dict[tuple[int, int], int] = {}  # a node, by tid and sequence number

    def nodes(self, timeline: Timeline) -> Iterator[dict[str, Any]]:
        """In order of start, so that ids rise as time does."""
        spans = timeline.spans.take(timeline.rows_of(timeline.spans, *_NODE_KINDS))
        detached = spans.extra(Extra.ASYNC).dense(len(spans)).astype(bool)
        intervals = spans.start, spans.duration, spans.track, detached
        parent, self_ns = _kernels.nest(*intervals)
        parent[detached] = _kernels.innermost_at(
            *intervals, spans.track[detached], spans.start[detached]
        )
        args = spans.extra(Extra.ARGS).dense(len(spans), -1)
        sequence = spans.extra(Extra.SEQUENCE).dense(len(spans), -1)
        ids: dict[int, int] = {}
        for row in np.argsort(spans.start, kind="stable").tolist():
            track = timeline.tracks[spans.track[row]]
            if (key := (track.tid, track.name)) not in self._threads:
                tid, thread_node = self._threads[key] = len(self._threads) + 1, next(self._ids)
                yield _node(thread_node, "[pytorch|profiler|execution_trace|thread]", _ROOT_ID, tid)
            tid, thread_node = self._threads[key]
            ids[row] = next(self._ids)
            label = timeline.labels[spans.label[row]]
            facts = self._facts(timeline.arguments(args[row]), label.name, label.kind, tid)
            facts |= self._autograd(ids[row], tid, facts.pop("fw_tid", 0), int(sequence[row]))
            node = _node(ids[row], label.name, ids.get(parent[row], thread_node), tid, **facts)
            yield {**node, "exclusive_dur": round(self_ns[row] / 1000)}

    def _facts(self, arguments: dict[str, Any], name: str, kind: Kind, tid: int) -> dict[str, Any]:
        record_id = arguments.pop(RECORD_ID, 0)
        if record_id in self._details:
            facts = dict(self._details[record_id])
            self._tids[facts.pop("tid")] = tid
            return facts | {key: arguments[key] for key in _KERNEL_KEYS if key in arguments}
        if kind == Kind.SCOPE and "args" in arguments:
            arguments = {"args": arguments["args"]}  # the rest only describe it as an input
        if kind == Kind.OPERATOR or "Input Dims" in arguments:
            return {"rf_id": record_id, "scope": 0 if kind == Kind.OPERATOR else USER_SCOPE}
        values = list(arguments.values())
        shapes = list(map(_shape, values))
        inputs = {"values": list(map(_value, values)), "shapes": shapes}
        inputs |= {"types": list(map(_type, values)), "strides": shapes}
        schema = f"{name}({', '.join(arguments)})" if arguments else ""
        return {"rf_id": record_id, "scope": USER_SCOPE, "inputs": inputs, "op_schema": schema}

    def _autograd(self, node: int, tid: int, torch_tid: int, sequence: int) -> dict[str, int]:
        if not torch_tid:
            if sequence >= 0:
                self._forward[tid, sequence] = node
            return {"seq_id": sequence}
        forward_tid = self._tids.get(torch_tid, 0)
        forward = self._forward.get((forward_tid, sequence), 0)
        return {"seq_id": sequence, "fw_tid": forward_tid, "fw_parent": forward}


def _node(id: int, name: str, parent: int, tid: int, **facts: Any) -> dict[str, Any]:
    attributes = [
        *((key, "uint64", facts.get(key, 0)) for key in ("rf_id", "fw_parent")),
        ("seq_id", "int64", facts.get("seq_id", -1)),
        ("scope", "uint64", facts.get("scope", USER_SCOPE)),
        ("tid", "uint64", tid),
        ("fw_tid", "uint64", facts.get("fw_tid", 0)),
        ("op_schema", "string", facts.get("op_schema", "")),
        *((key, "string", facts.get(key, "")) for key in (*_KERNEL_KEYS, "tensor_range")),
    ]
    return {
        "id": id,
        "name": name,
        "ctrl_deps": parent,
        "inputs": facts.get("inputs", _NOTHING),
        "outputs": facts.get("outputs", _NOTHING),
        "attrs": [{"name": key, "type": kind, "value": value} for key, kind, value in attributes],
    }


def _value(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_value, value))
    return "<None>" if value is None else dumps(value) if isinstance(value, dict) else value


def _shape(value: Any) -> list[Any]:
    return list(map(_shape, value)) if isinstance(value, list) else []


def _type(value: Any) -> str:
    if isinstance(value, list):
        return f"GenericList[{','.join(map(_type, value))}]"
    if value in ("inf", "-inf", "nan"):  # the recorder stores these floats as strings
        return "Double"
    return {bool: "Bool", int: "Int", float: "Double", type(None): "None"}.get(
        type(value), "String"
    )
