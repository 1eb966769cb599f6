"""Turns the tables of an export into one timeline."""

from __future__ import annotations

from tickline._io.nsight import cuda, nvtx, synchronisation
from tickline._io.nsight.assembly import Assembly
from tickline._io.nsight.database import Database, opened_read_only
from tickline._io.reading_notes import reading_notes
from tickline._model.columns import Events, Texts
from tickline._model.errors import NotATraceError
from tickline._model.metadata import integer_in
from tickline._model.notes import Note, make_note
from tickline._model.trace import Timeline
from tickline._text.phrases import some_of

_READ = frozenset(
    {
        *(cuda.KERNELS, cuda.COPIES, cuda.MEMSETS, cuda.GRAPHS, cuda.CALLS, *cuda.OVERHEADS),
        *(synchronisation.WAITS, synchronisation.EVENT_RECORDS, nvtx.NVTX),
    }
)
# The tasks come first, so that the processes which use a GPU are numbered from 0.
_SPAN_TABLES = (cuda.kernels, cuda.copies, cuda.memsets, cuda.graphs, cuda.calls)


def read_export(path: str, keep_args: bool) -> Timeline:
    with opened_read_only(path) as database:
        if "StringIds" not in database.tables:
            found = some_of(database.tables[:3]) or "none"
            raise NotATraceError(
                "it is an SQLite database, but not one that nsys export --type sqlite made "
                f"(it has no table StringIds; its first tables are {found})"
            )
        assembly = Assembly(database, keep_args)
        spans = Events.concatenate([read(assembly) for read in _SPAN_TABLES])
        ranges, marks = nvtx.ranges_and_marks(assembly, int(spans.end().max(initial=0)))
        spans = Events.concatenate([ranges, spans])
        del ranges
        overheads = (cuda.overheads(assembly, table) for table in cuda.OVERHEADS)
        overlays = Events.concatenate([synchronisation.waits(assembly), *overheads])
        started = database.rows("TARGET_INFO_SESSION_START_TIME", "utcEpochNs")
        timeline = Timeline(
            labels=list(assembly.labels),
            tracks=assembly.tracks(),
            spans=spans,
            marks=marks,
            overlays=overlays,
            args=Texts.of(assembly.args),
            origin_ns=integer_in(started[0][0]) if started else None,
        )
        notes = [*reading_notes(timeline, assembly.counts), *_unread_notes(database)]
    return timeline.replace(notes=notes)


def _unread_notes(database: Database) -> list[Note]:
    """A table of events is one that has times. Those of graphics APIs hold a device's work."""
    unread = [
        table
        for table in database.tables
        if table not in _READ
        and database.columns_of(table) & {"start", "timestamp"}
        and database.has_rows(table)
    ]
    on_device = [table for table in unread if table.endswith("_WORKLOAD")]
    return [
        make_note("tables_not_read", len(unread), tables=some_of(unread)),
        make_note("device_work_unrecognised", len(on_device), tracks=some_of(on_device)),
    ]
