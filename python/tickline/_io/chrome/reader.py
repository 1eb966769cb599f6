"""Chrome trace JSON from any producer."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import IO

import numpy as np

from tickline import _kernels
from tickline._io.chrome import diagnosis
from tickline._io.chrome.copy_sizes import with_sizes_from_launches
from tickline._io.chrome.device_tracks import with_device_tracks
from tickline._io.chrome.dialects import XPROF_PROCESS
from tickline._io.chrome.header import Header
from tickline._io.chrome.labels import labels_of
from tickline._io.chrome.rules import scanner_rules
from tickline._io.chrome.samples import samples_in
from tickline._io.chrome.tracks import TrackNamer
from tickline._io.chrome.unpacking import TextSource
from tickline._io.reading_notes import reading_notes
from tickline._model.columns import ABSENT, Events, Texts
from tickline._model.errors import ReadError
from tickline._model.kinds import DEVICE_KINDS, Extra
from tickline._model.samples import NO_SAMPLES
from tickline._model.stored import Contents, OnProgress, StoredTrace
from tickline._model.trace import Timeline

_MOST_SPANS = 2**31 - 1

# Making the rules takes longer than scanning a small rank.
_rules = cache(scanner_rules)


def open_chrome_trace(path: str) -> Contents | None:
    """It takes any file without looking inside, since a pipe can be read only once."""
    return None if os.path.isdir(path) else Contents([ChromeTrace(path)])


class ChromeTrace(StoredTrace):
    def read(self, *, keep_args: bool, on_progress: OnProgress | None = None) -> Timeline:
        try:
            with open(self.path, "rb", buffering=0) as file:
                return _read(file, keep_args, on_progress)
        except OSError as error:
            raise ReadError(f"cannot read {self.path!r}: {error.strerror or error}") from error
        except ReadError as error:
            raise type(error)(f"cannot read {self.path!r}: {error}") from None


def _read(file: IO[bytes], keep_args: bool, on_progress: OnProgress | None) -> Timeline:
    rules = _rules()
    source = TextSource(file, on_progress)
    scanner = _scan(source, _kernels.Scanner(rules, keep_args, diagnosis.LONGEST_VALUE))
    members = json.loads(f"{{{scanner.metadata}}}")
    counts = scanner.counts()
    is_other_json = not scanner.has_events or (scanner.is_bare_array and counts["no_phase"])
    if not scanner.with_phase and (is_other_json or not scanner.is_complete):
        raise diagnosis.no_events(scanner, source, members)

    if source.is_cut_off or not scanner.is_complete:
        # Chrome's format lets a writer leave a bare array open.
        may_be_whole = scanner.is_bare_array and not scanner.ends_within_value
        counts["unclosed_array" if may_be_whole and not source.is_cut_off else "truncated"] = 1
    header = Header.of(members)
    ends_with_empty_entry = scanner.ends_with_empty_entry
    timeline = _assemble(scanner.take_tables(), rules, header, keep_args)
    if ends_with_empty_entry and any(XPROF_PROCESS.search(x.process.name) for x in timeline.tracks):
        counts["no_phase"] -= 1
    timeline = with_device_tracks(timeline, header.is_own)
    timeline, counts["size_from_launch"] = with_sizes_from_launches(timeline)
    return timeline.replace(notes=[*timeline.notes, *reading_notes(timeline, counts)])


def _scan(source: TextSource, scanner: _kernels.Scanner) -> _kernels.Scanner:
    error = next(filter(None, map(scanner.feed, source)), None) or scanner.finish()
    if error:
        raise diagnosis.scan_failure(error, source, scanner.has_started)
    return scanner


def _assemble(
    scanned: _kernels.ScannedTables, rules: Sequence[_kernels.Rule], header: Header, keep_args: bool
) -> Timeline:
    texts = [*Texts(*scanned["texts"]).tolist(), None]
    labels = labels_of(scanned, texts, rules)
    tables = [_closed(Events.from_kernel(table)) for table in scanned["events"]]
    scanned["events"].clear()
    if len(tables[0]) > _MOST_SPANS:
        raise ReadError(f"it holds over {_MOST_SPANS:,} spans; record a shorter trace")
    if not keep_args and not labels.of_kinds(DEVICE_KINDS).any():
        tables[0] = tables[0].with_extra(Extra.EXTERNAL_ID, ABSENT)

    keys = scanned["tracks"].view(np.int32).reshape(-1, 4)
    has_spans = np.zeros(len(keys), bool)
    has_spans[tables[0].track] = True
    namer = TrackNamer(texts, Texts(*scanned["namings"]).tolist(), header.is_own)
    tracks, track_of_key = namer.tracks(keys, has_spans)
    tables = [replace(table, track=track_of_key[table.track]) for table in tables]
    spans, overlays, marks = _shifted(tables, header.shift_ns)
    samples = NO_SAMPLES
    if header.samples:
        samples = samples_in(header.samples, namer.finder(tracks), header.shift_ns)
    return Timeline(
        labels=labels,
        tracks=tracks,
        spans=spans,
        marks=marks,
        overlays=overlays,
        samples=samples,
        args=Texts(*scanned["args"]),
        origin_ns=header.origin_ns(max(int(t.start.max(initial=0)) for t in (spans, marks))),
        metadata=header.metadata,
        notes=header.notes,
    )


def _closed(events: Events) -> Events:
    """Drop the `B` events that no `E` closed, which have a negative duration."""
    return events.where(events.duration >= 0)


def _shifted(tables: list[Events], shift_ns: int) -> list[Events]:
    if not shift_ns:
        return tables
    moved = [replace(table, start=table.start + shift_ns) for table in tables]
    if any(np.abs([t.start, t.end()]).max(initial=0) > _kernels.LATEST_TIME for t in moved):
        raise ReadError("its tickline.shift_ns puts events out of range")
    return moved
