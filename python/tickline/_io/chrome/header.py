"""The members of a Chrome trace other than its events."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tickline._io.chrome.samples import SAMPLES_PREFIX
from tickline._model.errors import ReadError
from tickline._model.metadata import integer_in, object_in
from tickline._model.note_catalog import entry_for
from tickline._model.notes import Note

# A reader of version 1 would count the threads' states as spans.
FORMAT_VERSION, VERSION_WITHOUT_SAMPLES = 2, 1

# Times past this, September 2001, are taken to count from the Unix epoch.
_EPOCH_TIMES_NS = 10**18


@dataclass(frozen=True)
class Header:
    metadata: dict[str, Any]
    base_ns: int | None
    is_own: bool = False
    shift_ns: int = 0  # what the export subtracted from every time, if it had no base time
    notes: tuple[Note, ...] = ()
    samples: tuple[Any, ...] = ()  # the members that hold them

    @classmethod
    def of(cls, members: dict[str, Any]) -> Header:
        """From the top-level object's members other than the events."""
        metadata = dict(members)
        own = metadata.pop("tickline", None)
        base_ns = _base_ns(metadata)
        for key in ("baseTimeNanoseconds", "displayTimeUnit", "schemaVersion"):
            metadata.pop(key, None)
        if not isinstance(own, dict):
            return cls(metadata, base_ns)
        version = integer_in(own.get("version")) or 0
        if version > FORMAT_VERSION:
            raise ReadError(
                f"it is version {version} of tickline's export, and this tickline reads up to "
                f"version {FORMAT_VERSION}; upgrade tickline"
            )
        samples = tuple(metadata.pop(key) for key in members if key.startswith(SAMPLES_PREFIX))
        metadata |= object_in(own.get("metadata"))
        shift_ns = integer_in(own.get("shift_ns")) or 0
        return cls(metadata, base_ns, True, shift_ns, _notes(own), samples)

    def origin_ns(self, latest_ns: int) -> int | None:
        if self.base_ns is None and latest_ns > _EPOCH_TIMES_NS:
            return 0
        return self.base_ns


def _base_ns(members: dict[str, Any]) -> int | None:
    for holder in (members, object_in(members.get("viztracer_metadata"))):
        if (base := integer_in(holder.get("baseTimeNanoseconds"))) is not None:
            return base
    clang_base = integer_in(members.get("beginningOfTime"))
    return None if clang_base is None else integer_in(1000 * clang_base)


def _notes(own: dict[str, Any]) -> tuple[Note, ...]:
    stored = own["notes"] if isinstance(own.get("notes"), list) else []
    notes = (
        Note(str(note.get("code")), integer_in(note.get("count")) or 0, str(note.get("message")))
        for note in map(object_in, stored)
        if note.get("code") and note.get("message")
    )
    return tuple(note for note in notes if not entry_for(note.code).is_recounted)
