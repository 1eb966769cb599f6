"""What a capture's header says went missing."""

import errno
import os
from collections.abc import Iterator, Sequence

from tickline._model.notes import Note
from tickline._recorder import Capture
from tickline._text.units import format_bytes

_OPEN_TRACKS_SHOWN = 8


def loss_notes(captures: Sequence[Capture], left_open: Sequence[str]) -> Iterator[Note]:
    """`left_open` says where each thread was, for a program that did not stop its profile."""
    for capture in captures:
        yield from _refusals(capture)
        yield Note(
            "damaged_bytes",
            capture.unreadable_bytes,
            "bytes of a capture file are damaged or cut off, and their events are missing",
        )
        if capture.is_child or capture.stop:
            continue
        if capture.is_cut_short:
            yield Note(
                "incomplete",
                1,
                f"process {capture.pid} did not stop its profile; this is all that it recorded",
            )
        else:
            yield Note("still_recording", 1, f"process {capture.pid} is still recording")
    for place in left_open[:_OPEN_TRACKS_SHOWN]:
        yield Note("open_at_end", 1, f"at the end, {place}")


def _refusals(capture: Capture) -> Iterator[Note]:
    limit = f"max_bytes ({format_bytes(capture.max_bytes)})"
    cause = f"for want of room within {limit}; raise it, or record less"
    if capture.failure:
        cause = "after the recording had failed"
        reason = os.strerror(capture.failure)
        if capture.failure == errno.EBADF:
            reason = "the program closed tickline's descriptor, and its file could not be reopened"
        yield Note("recording_failed", 1, f"process {capture.pid} stopped recording: {reason}")
    yield Note("dropped_spans", capture.dropped_spans, f"spans were dropped {cause}")
    yield Note("dropped_marks", capture.dropped_marks, f"marks and counters were dropped {cause}")
    yield Note("dropped_ends", capture.lost_ends, "ends were dropped, so their spans are too long")
    newest = f"were dropped to keep the newest within {limit}"
    yield Note("overwritten_spans", capture.overwritten_spans, f"older spans {newest}")
    yield Note("overwritten_marks", capture.overwritten_marks, f"older marks and counters {newest}")
