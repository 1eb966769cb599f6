"""Notes on the losses that a capture's header records."""

import errno
import os
from collections.abc import Iterator, Sequence

from tickline._model.notes import Note, make_note
from tickline._recorder import Capture
from tickline._text.units import format_bytes


def loss_notes(captures: Sequence[Capture]) -> Iterator[Note]:
    for capture in captures:
        yield from _dropped_events(capture)
        yield make_note("damaged_bytes", capture.unreadable_bytes)
        if not capture.is_child:
            yield from unfinished_notes(capture)


def unfinished_notes(capture: Capture) -> list[Note]:
    if capture.stop:
        return []
    if not capture.is_cut_short:
        return [make_note("still_recording", pid=capture.pid)]
    effect = "this is all that it recorded"
    return [make_note("incomplete", process=f"process {capture.pid}", effect=effect)]


def _dropped_events(capture: Capture) -> Iterator[Note]:
    limit = format_bytes(capture.max_bytes)
    cause = f"because max_bytes ({limit}) was full; raise it, or record less"
    if capture.failure:
        cause = "after the recording had failed"
        reason = os.strerror(capture.failure)
        if capture.failure == errno.EBADF:
            reason = "the program closed tickline's descriptor, and its file could not be reopened"
        yield make_note("recording_failed", pid=capture.pid, cause=reason)
    yield make_note("dropped_spans", capture.dropped_spans, cause=cause)
    yield make_note("dropped_marks", capture.dropped_marks, cause=cause)
    yield make_note("dropped_ends", capture.lost_ends)
    yield make_note("overwritten_spans", capture.overwritten_spans, limit=limit)
    yield make_note("overwritten_marks", capture.overwritten_marks, limit=limit)
