"""The queries and the calls to other services that requests made."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tickline._model.columns import Int32s, Int64s
from tickline._model.kinds import Extra, Kind
from tickline._model.metadata import integer_in

if TYPE_CHECKING:
    from tickline._analysis.requests.units import Requests


class Caller(NamedTuple):
    file: str
    line: int
    function: str


class Calls(NamedTuple):
    """Those of steady requests. `caller` indexes `callers`."""

    turn: Int64s  # in which each began
    request: Int64s
    start: Int64s
    end: Int64s
    label: Int32s
    caller: Int64s
    callers: list[Caller | None]


def find_calls(requests: Requests) -> Calls:
    timeline, spans, turns = requests.run.outline, requests.run.spans, requests.turns
    rows = timeline.rows_of(spans, Kind.CLIENT_CALL)
    # An ORM and the driver below it may both report one query.
    is_inner = (spans.track[rows[1:]] == spans.track[rows[:-1]]) & (
        spans.end(rows[1:]) <= spans.end(rows[:-1])
    )
    rows = np.delete(rows, np.flatnonzero(is_inner) + 1)
    turn = turns.at(spans.track[rows], spans.start[rows])
    request = np.append(turns.request, -1)[turn]
    kept = np.append(requests.is_steady, False)[request]
    rows, turn, request = rows[kept], turn[kept], request[kept]

    ids, caller = np.unique(spans.extra(Extra.ARGS).at(rows), return_inverse=True)
    callers = [
        Caller(str(x.get("file")), line, str(x.get("function")))
        if (line := integer_in(x.get("line")))
        else None
        for x in map(timeline.arguments, ids.tolist())
    ]
    return Calls(
        turn, request, spans.start[rows], spans.end(rows), spans.label[rows], caller, callers
    )
