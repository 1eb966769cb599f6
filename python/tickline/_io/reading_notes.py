"""The notes that every reader of another tool's file leaves."""

from collections.abc import Mapping

import numpy as np

from tickline._model.kinds import Kind
from tickline._model.note_catalog import CATALOG
from tickline._model.notes import Note, make_note
from tickline._model.trace import Timeline


def reading_notes(timeline: Timeline, counted: Mapping[str, int]) -> list[Note]:
    """`counted` has what the reader skipped or repaired, by the code of its note."""
    spans = timeline.spans
    counts = {
        **counted,
        "not_work": len(timeline.rows_of(timeline.overlays, Kind.OVERLAY)),
        "overflow": int(spans.duration.sum(dtype=np.float64) >= 2**63),
    }
    notes = [make_note(code, counts[code]) for code in CATALOG if counts.get(code)]
    is_empty = not len(spans) and not len(timeline.samples)
    if is_empty and not any(note.code == "empty" for note in timeline.notes):
        notes.append(make_note("empty", subject="the file", why=""))
    return notes
