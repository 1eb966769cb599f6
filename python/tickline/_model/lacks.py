"""What a trace lacks, as fields that an analysis can act on."""

from collections.abc import Iterable
from typing import NamedTuple

from tickline._model.notes import Note


class Lacks(NamedTuple):
    is_live: bool  # its program was still recording
    was_killed: bool  # its program ended without stopping the recording
    died: bool  # its program ended with an uncaught exception
    spans: bool  # some were dropped or overwritten
    usual_stretches: bool  # only those around slow requests or steps were kept
    edges: bool  # events may be missing at its start or its end, inside spans that it has
    operators: bool  # an overhead budget had them off for part of the time
    device_work: bool  # it seems to have some that was not recognised
    collectives: bool  # likewise
    host_time: bool  # of the operators that were joined to it from a capture of its graphs
    ranks: bool  # some may be missing, so the slowest that was read need not be the straggler
    valid_json: bool  # its file had to be repaired


# Files store these facts as notes, so this is where a note's code is given a meaning.
_CODES = {
    "is_live": {"still_recording"},
    "was_killed": {"incomplete"},
    "died": {"program_died"},
    "spans": {"overwritten_spans", "dropped_spans", "kept_slow"},
    "usual_stretches": {"kept_slow", "nothing_slow"},
    "edges": {
        *("cut_by_window", "cut_by_duration", "truncated", "overwritten_spans", "dropped_spans"),
        *("cuda_missing", "cuda_started_late", "cuda_unflushed", "kept_slow"),
    },
    "operators": {"operators_partial"},
    "device_work": {"device_work_unrecognised"},
    "collectives": {"collectives_unrecognised"},
    "host_time": {"graphs_joined"},
    "ranks": {"ranks_missing", "passed_over", "unreadable_rank"},
    "valid_json": {"truncated", "non_finite", "bad_encoding", "bad_escape", "trailing_comma"},
}


def lacks_of(notes: Iterable[Note]) -> Lacks:
    present = {note.code for note in notes}
    return Lacks(**{field: not present.isdisjoint(codes) for field, codes in _CODES.items()})
