"""Chrome trace JSON from any producer."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import IO, Any

import numpy as np

from tickline import _kernels
from tickline._formats import diagnosis, dialects
from tickline._formats.chrome_header import Header
from tickline._formats.chrome_tracks import TrackNamer
from tickline._formats.copy_sizes import with_sizes_from_launches
from tickline._formats.reader_notes import notes_for
from tickline._formats.unpacking import TextSource
from tickline._model.columns import ABSENT, Events, Texts
from tickline._model.errors import ReadError
from tickline._model.kinds import CATEGORIES, DEVICE_KINDS, Extra, Kind
from tickline._model.trace import Label, Timeline

_MOST_SPANS = 2**31 - 1


def read_chrome_trace(
    file: IO[bytes], *, keep_args: bool, on_progress: Callable[[int], None] | None = None
) -> Timeline:
    """Without `keep_args`, the timeline can be analysed but would make a poor export.

    `on_progress` is told how many of the file's bytes have been read.
    """
    rules = dialects.rules(keep_args)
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
    timeline = _assemble(scanner.take_tables(), rules, Header.of(members), keep_args)
    timeline, counts["size_from_launch"] = with_sizes_from_launches(timeline)
    return timeline.replace(notes=[*timeline.notes, *notes_for(counts | _count(timeline))])


def _scan(source: TextSource, scanner: _kernels.Scanner) -> _kernels.Scanner:
    error = next(filter(None, map(scanner.feed, source)), None) or scanner.finish()
    if error:
        raise diagnosis.scan_failure(error, source, scanner.has_started)
    return scanner


def _assemble(
    scanned: _kernels.ScannedTables, rules: Sequence[_kernels.Rule], header: Header, keep_args: bool
) -> Timeline:
    texts = [*Texts(*scanned["texts"]).tolist(), None]
    labels = _labels(scanned, texts, rules)
    tables = [_closed(Events.from_kernel(table)) for table in scanned["events"]]
    scanned["events"].clear()
    if len(tables[0]) > _MOST_SPANS:
        raise ReadError(f"it holds over {_MOST_SPANS:,} spans; record a shorter trace")
    if not keep_args and not any(label.kind in DEVICE_KINDS for label in labels):
        tables[0] = tables[0].with_extra(Extra.EXTERNAL_ID, ABSENT)

    keys = scanned["tracks"].view(np.int32).reshape(-1, 4)
    has_spans = np.zeros(len(keys), bool)
    has_spans[tables[0].track] = True
    namer = TrackNamer(texts, Texts(*scanned["namings"]).tolist(), header.is_own)
    tracks, track_of_key = namer.tracks(keys, has_spans)
    tables = [replace(table, track=track_of_key[table.track]) for table in tables]
    spans, overlays, marks = _shifted(tables, header.shift_ns)
    return Timeline(
        labels=labels,
        tracks=tracks,
        spans=spans,
        marks=marks,
        overlays=overlays,
        args=Texts(*scanned["args"]),
        origin_ns=header.origin_ns(max(int(t.start.max(initial=0)) for t in (spans, marks))),
        metadata=header.metadata,
        notes=header.notes,
    )


def _closed(events: Events) -> Events:
    """Without the begins that never ended."""
    return events.where(events.duration >= 0)


def _shifted(tables: list[Events], shift_ns: int) -> list[Events]:
    if not shift_ns:
        return tables
    moved = [replace(table, start=table.start + shift_ns) for table in tables]
    if any(np.abs([t.start, t.end()]).max(initial=0) > _kernels.LATEST_TIME for t in moved):
        raise ReadError("its tickline.shift_ns puts events out of range")
    return moved


def _labels(
    scanned: _kernels.ScannedTables, texts: Sequence[str | None], rules: Sequence[_kernels.Rule]
) -> list[Label]:
    kinds = [Kind(rule.kind) for rule in rules]

    def label(key: list[Any], rule: int) -> Label:
        name, category, phase, detail = (texts[text_id] for text_id in key[:4])
        kind, name, category = kinds[rule], name or "", category or ""
        given = None if category == CATEGORIES[kind] else category
        if kind != Kind.COUNTER:
            return Label(name, kind, given, detail, phase)
        # A viewer names each series of a counter so.
        return Label(name if detail in (None, "value") else f"{name} {detail}", kind, given)

    keys = scanned["labels"].view(np.int32).reshape(-1, 5)
    return list(map(label, keys.tolist(), scanned["label_rules"].tolist()))


def _count(timeline: Timeline) -> dict[str, int]:
    spans = timeline.spans
    explained = any(note.code == "empty" for note in timeline.notes)
    return {
        "not_work": len(timeline.overlays),
        "overflow": int(spans.duration.sum(dtype=np.float64) >= 2**63),
        "empty": int(not len(spans) and not explained),
    }
