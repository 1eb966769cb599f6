"""Records of synchronisation, in the form of Kineto's cuda_sync events."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from tickline._io.nsight.assembly import ID_BITS, Assembly, distinct
from tickline._io.nsight.cuda import ON_STREAM
from tickline._io.nsight.database import NULL, Columns, Database
from tickline._model.columns import Events, Int32s
from tickline._model.kinds import Extra, Kind
from tickline._model.trace import Label

WAITS = "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION"
EVENT_RECORDS = "CUPTI_ACTIVITY_KIND_CUDA_EVENT"

_KINDS = {1: "Event Sync", 2: "Stream Wait Event", 3: "Stream Sync", 4: "Context Sync"}
_FOR_AN_EVENT = (1, 2)
_NO_STREAM = 2**32 - 1


def waits(assembly: Assembly) -> Events:
    table = assembly.database.integers(
        WAITS, *ON_STREAM, "syncType", optional=("contextId", "eventId", "eventSyncId")
    )
    table["streamId"] = np.where(table["streamId"] == _NO_STREAM, NULL, table["streamId"])
    which, kinds = distinct(table["syncType"])
    label = assembly.label_ids(Label(_name(kind), Kind.OVERLAY) for (kind,) in kinds)[which]
    track = assembly.streams(table)
    extras = {}
    if assembly.keep_args:
        extras[Extra.ARGS] = assembly.argument_ids(_arguments(assembly, table, track))
    return assembly.events(table, label, track, extras)


def _name(kind: int) -> str:
    return _KINDS.get(kind, "Unknown Sync")


def _arguments(assembly: Assembly, table: Columns, track: Int32s) -> Iterator[dict[str, Any]]:
    records = _EventRecords(assembly.database)
    columns = (
        *(table[name] for name in ("syncType", "deviceId", "contextId", "streamId")),
        assembly.correlations(table["correlationId"], track),
        table["globalPid"] >> ID_BITS,
        *(table[name] for name in ("correlationId", "eventId", "eventSyncId")),
    )
    for row in zip(*(column.tolist() for column in columns), strict=True):
        kind, device, context, stream, correlation, process, call, event, sync_id = row
        arguments = {
            "cuda_sync_kind": _name(kind),
            "device": device,
            "context": context,
            "stream": stream,
            "correlation": correlation,
        }
        if kind in _FOR_AN_EVENT:
            recorded_by, event_stream = records.awaited(process, event, call, sync_id)
            # Both calls are of one process, so their ids are moved by the same amount.
            moved = NULL if recorded_by == NULL else recorded_by + correlation - call
            arguments["wait_on_stream"] = event_stream
            arguments["wait_on_cuda_event_id"] = event
            arguments["wait_on_cuda_event_record_corr_id"] = moved
        yield arguments


class _EventRecords:
    """The calls of cudaEventRecord. An export may have none, and a replay then infers the waits."""

    def __init__(self, database: Database) -> None:
        names = "correlationId", "streamId", "eventSyncId"
        table = database.integers(EVENT_RECORDS, "eventId", optional=("globalPid", *names))
        columns = table["globalPid"] >> ID_BITS, table["eventId"], *(table[x] for x in names)
        self._by_event: dict[tuple[int, int], list[tuple[int, ...]]] = defaultdict(list)
        for row in sorted(zip(*(column.tolist() for column in columns), strict=True)):
            self._by_event[row[0], row[1]].append(row[2:])

    def awaited(self, process: int, event: int, call: int, sync_id: int) -> tuple[int, int]:
        """The call that last recorded this event before `call`, and its stream."""
        records = self._by_event.get((process, event), [])
        if at := bisect_left(records, (call,)):
            recorded_by, stream, own_sync_id = records[at - 1]
            # Where both state an id and they differ, the awaited record is not in the file.
            if own_sync_id == sync_id or min(own_sync_id, sync_id) <= 0:
                return recorded_by, stream
        return NULL, NULL
