"""Notes on the losses that a capture's header records."""

import errno
import os
from collections.abc import Iterator, Sequence

from tickline._model.notes import Note, make_note
from tickline._recorder import Capture
from tickline._text.units import format_bytes

_FULL = "because max_bytes ({limit}) was full; raise it, or record less"


def loss_notes(captures: Sequence[Capture]) -> Iterator[Note]:
    for capture in captures:
        yield from _dropped_events(capture)
        yield make_note("damaged_bytes", capture.unreadable_bytes)
        yield from _lost_samples(capture)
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
    cause = _FULL.format(limit=limit)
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


def _lost_samples(capture: Capture) -> Iterator[Note]:
    if problem := capture.samples_problem:
        yield make_note("samples_missing", cause=f"their file cannot be read: {problem}")
    if not (samples := capture.samples):
        return
    limit = format_bytes(samples.max_bytes)
    cause = _FULL.format(limit=limit)
    if samples.failure:
        cause = f"because their file could not grow: {os.strerror(samples.failure)}"
    yield make_note("dropped_samples", samples.dropped_marks, cause=cause)
    yield make_note("overwritten_samples", samples.overwritten_marks, limit=limit)
    yield make_note("damaged_bytes", samples.unreadable_bytes)
