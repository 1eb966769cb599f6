"""NVTX ranges and marks, and the names that a program gives its threads."""

from __future__ import annotations

import re

import numpy as np

from tickline._io.nsight.assembly import Assembly
from tickline._io.nsight.database import NO_TIME, NULL, Columns, decoded
from tickline._model.columns import NO_ROWS, Events, Int32s, Int64s, Mask
from tickline._model.kinds import Extra, Kind
from tickline._model.trace import Label

NVTX = "NVTX_EVENTS"

# Values of eventType, for the API and for NVTXT files. The others name domains and categories.
_RANGES, _MARKS, _THREAD_NAME = (35, 37, 59, 60, 70, 71), (34, 65), 39
# torch's emit_nvtx appends these to every name, which would give each call a row of its own.
_OPERATOR_ID, _SEQUENCE = b", op_id = ", re.compile(rb", seq = \d+$")
_OPERATORS = ("aten::", "c10d::", "autograd::", "torch::")


def ranges_and_marks(assembly: Assembly, latest_ns: int) -> tuple[Events, Events]:
    """A range that never ends is clipped at the last event. `latest_ns` is that of other tables."""
    table = assembly.database.integers(
        NVTX, "start", "end", "eventType", "globalTid", optional=("textId", "endGlobalTid")
    )
    start, types, threads = table["start"], table["eventType"], table["globalTid"]
    is_range, is_mark = np.isin(types, _RANGES), np.isin(types, _MARKS)
    is_event = is_range | is_mark
    name, names, details = _names(assembly, table)
    for row in np.flatnonzero(types == _THREAD_NAME).tolist():
        assembly.thread_names[int(threads[row])] = names[name[row]]
    track = np.zeros(len(start), np.int32)
    track[is_event] = assembly.threads(threads[is_event])

    is_open = is_range & (table["end"] == NO_TIME)
    last = np.maximum(start, table["end"])[is_event].max(initial=latest_ns)
    assembly.counts["clipped_spans"] = int(is_open.sum())
    ended_on = table["endGlobalTid"]
    extras = {
        Extra.ARGS: details,
        Extra.CLIPPED: np.where(is_open, 1, NULL),
        Extra.ASYNC: np.where((ended_on > 0) & (ended_on != threads), 1, NULL),
    }

    def labels(wanted: Mask, kind: Kind) -> Int32s:
        used = np.flatnonzero(np.bincount(name[wanted])).tolist()
        label = np.zeros(len(names), np.int32)
        label[used] = assembly.label_ids(_label(names[index], kind) for index in used)
        return label[name]

    ranges = {"start": start, "end": np.where(is_open, last, table["end"])}
    marks = {"start": start, "end": start}
    return (
        assembly.events(ranges, labels(is_range, Kind.SPAN), track, extras, is_range),
        assembly.events(marks, labels(is_mark, Kind.INSTANT), track, {}, is_mark),
    )


def _label(name: str, kind: Kind) -> Label:
    is_operator = kind == Kind.SPAN and name.startswith(_OPERATORS)
    return Label(name, Kind.OPERATOR if is_operator else kind)


def _names(assembly: Assembly, table: Columns) -> tuple[Int64s, list[str], Int64s]:
    """Each row's index into the names, the names, and each row's arguments."""
    ids: dict[bytes, int] = {}
    parts, details = [NO_ROWS], [NO_ROWS]
    for texts in assembly.database.texts(NVTX, "text"):
        names = [text.partition(_OPERATOR_ID)[0] for text in texts]
        if names != texts:
            # What is left repeats, except for the sequence numbers of a backward pass.
            cut = {x: _SEQUENCE.sub(b"", x) for x in set(names).difference(texts)}
            names = list(map(cut.get, names, names))
        for text in dict.fromkeys(names):
            ids.setdefault(text, len(ids))
        parts.append(np.fromiter(map(ids.__getitem__, names), np.int64, len(names)))
        if assembly.keep_args:
            details.append(_details(assembly, texts, names))

    name, string_ids = np.concatenate(parts), table["textId"]
    # A string that the program registered beforehand is in StringIds.
    is_registered = (string_ids != NULL) & (name == ids.get(b"", NULL))
    registered, position = np.unique(string_ids[is_registered], return_inverse=True)
    name[is_registered] = len(ids) + position
    strings = [*map(decoded, ids), *assembly.database.strings(registered.tolist())]
    return name, strings, np.concatenate(details)


def _details(assembly: Assembly, texts: list[bytes], names: list[bytes]) -> Int64s:
    """What was cut from each name is kept as an argument."""
    rests = [text[len(name) + len(", ") :] for text, name in zip(texts, names, strict=True)]
    ids = np.full(len(rests), NULL)
    has_rest = np.fromiter(map(bool, rests), bool, len(rests))
    ids[has_rest] = assembly.argument_ids({"details": decoded(rest)} for rest in rests if rest)
    return ids
