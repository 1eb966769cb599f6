"""Gathers what the tables of one export share: labels, tracks, arguments and losses."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from tickline._io.nsight.database import NULL, Columns, Database, decoded
from tickline._kernels import LATEST_TIME
from tickline._model.columns import Events, Int32s, Int64s, Mask, Sparse
from tickline._model.kinds import Extra
from tickline._model.trace import Label
from tickline._model.tracks import Process, Track

# A global id holds the thread in its low 24 bits, the process in the next 24, and then the machine.
ID_BITS = 24
_ID_MASK = (1 << ID_BITS) - 1
_CORRELATION_BITS = 32


def distinct(*columns: Int64s) -> tuple[Int32s, list[tuple[int, ...]]]:
    """The distinct combinations of these columns, and which one each row has.

    They are few, so sorting the values and searching them is much faster than sorting the rows.
    """
    number = np.zeros(len(columns[0]), np.int64)
    count = min(len(number), 1)
    for column in columns:
        if count and column.min() != column.max():
            position, values = _positions(column)
            number, count = (
                _positions(number * values + position) if count > 1 else (position, values)
            )
    example = np.zeros(count, np.int64)
    example[number] = np.arange(len(number))
    found = zip(*(column[example].tolist() for column in columns), strict=True)
    return number.astype(np.int32), list(found)


def _positions(column: Int64s) -> tuple[Int64s, int]:
    ordered = np.sort(column)
    values = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    return np.searchsorted(values, column), len(values)


def where_present(values: Int64s) -> Sparse:
    rows = np.flatnonzero(values >= 0)
    return Sparse(rows, values[rows])


class Assembly:
    def __init__(self, database: Database, keep_args: bool) -> None:
        self.database, self.keep_args = database, keep_args
        self.labels: dict[Label, int] = {}
        self.args: list[str] = []
        self.counts: Counter[str] = Counter()  # by the code of their note
        self.thread_names: dict[int, str] = {}  # those that the program gave, by global id
        # A thread's key is its global id. A stream's is its process, device and number.
        self._places: dict[tuple[int, ...], int] = {}
        self._sources: dict[int, int] = {}  # by process
        self._source_of_track: list[int] = []

    def label_ids(self, labels: Iterable[Label]) -> Int32s:
        return np.array([self.labels.setdefault(x, len(self.labels)) for x in labels], np.int32)

    def named(self, string_ids: Int64s, label_for: Callable[[str], Label]) -> Int32s:
        which, ids = distinct(string_ids)
        return self.label_ids(map(label_for, self.database.strings([x for (x,) in ids])))[which]

    def threads(self, global_tids: Int64s) -> Int32s:
        which, keys = distinct(global_tids)
        return np.array([self._track(key, key[0] >> ID_BITS) for key in keys], np.int32)[which]

    def streams(self, table: Columns) -> Int32s:
        which, keys = distinct(table["globalPid"] >> ID_BITS, table["deviceId"], table["streamId"])
        return np.array([self._track(key, key[0]) for key in keys], np.int32)[which]

    def correlations(self, ids: Int64s, track: Int32s) -> Int64s:
        """Each process counts from 1, so its number goes into the high bits. Nulls stay null."""
        source = np.array(self._source_of_track, np.int64)[track]
        return np.where(ids > 0, ids + (source << _CORRELATION_BITS), NULL)

    def argument_ids(self, sets: Iterable[Mapping[str, Any]]) -> Int64s:
        first = len(self.args)
        self.args += [json.dumps(arguments)[1:-1] for arguments in sets]
        return np.arange(first, len(self.args))

    def events(
        self,
        table: Columns,
        label: Int32s,
        track: Int32s,
        extras: Mapping[Extra, Int64s],
        wanted: Mask | None = None,
    ) -> Events:
        """The wanted rows that have possible times. A negative value in `extras` is absent."""
        start, end = table["start"], table["end"]
        wanted = np.ones(len(start), bool) if wanted is None else wanted
        has_time = wanted & (start >= -LATEST_TIME) & (start <= LATEST_TIME)
        is_sound = has_time & (end >= start) & (end <= LATEST_TIME)
        self.counts["bad_time"] += int(wanted.sum() - has_time.sum())
        self.counts["bad_duration"] += int(has_time.sum() - is_sound.sum())
        sparse = {key: where_present(values) for key, values in extras.items()}
        filled = {key: column for key, column in sparse.items() if len(column.rows)}
        return Events(start, end - start, label, track, filled).where(is_sound)

    def tracks(self) -> list[Track]:
        database = self.database
        process_names = {
            global_pid >> ID_BITS: decoded(name)
            for global_pid, name in database.rows("PROCESSES", "globalPid", "name")
            if isinstance(global_pid, int)
        }
        threads = database.integers("ThreadNames", "globalTid", "nameId")
        pairs = zip(threads["globalTid"].tolist(), threads["nameId"].tolist(), strict=True)
        name_ids = {thread: name for thread, name in pairs if (thread,) in self._places}
        names = dict(zip(name_ids, database.strings(list(name_ids.values())), strict=True))
        names |= self.thread_names

        def thread_track(global_tid: int) -> Track:
            key = global_tid >> ID_BITS
            process = Process(key & _ID_MASK, process_names.get(key, ""), self._sources[key])
            return Track(process, global_tid & _ID_MASK, names.get(global_tid, ""))

        def stream_track(key: int, device: int, stream: int) -> Track:
            process = Process(device, f"GPU {device} of pid {key & _ID_MASK}", self._sources[key])
            name = "all streams" if stream == NULL else f"stream {stream}"
            return Track(process, stream, name, device, stream)

        return [thread_track(*key) if len(key) == 1 else stream_track(*key) for key in self._places]

    def _track(self, key: tuple[int, ...], process: int) -> int:
        if key not in self._places:
            self._places[key] = len(self._places)
            self._source_of_track.append(self._sources.setdefault(process, len(self._sources)))
        return self._places[key]
