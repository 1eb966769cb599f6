"""What a Chrome trace says beside its events."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from tickline._formats.reader_notes import RECOUNTED
from tickline._kernels import LATEST_TIME
from tickline._model.errors import ReadError
from tickline._model.notes import Note

FORMAT_VERSION = 1

# Times past this, September 2001, are taken to count from the Unix epoch.
_EPOCH_TIMES_NS = 10**18


@dataclass(frozen=True)
class Header:
    metadata: dict[str, Any]
    base_ns: int | None
    is_own: bool = False
    shift_ns: int = 0  # what tickline took off every time, where it had no base to add it to
    notes: tuple[Note, ...] = ()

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
        metadata |= _object(own.get("metadata"))
        return cls(metadata, base_ns, True, integer_in(own.get("shift_ns")) or 0, _notes(own))

    def origin_ns(self, latest_ns: int) -> int | None:
        if self.base_ns is None and latest_ns > _EPOCH_TIMES_NS:
            return 0
        return self.base_ns


def rank_in(metadata: dict[str, Any]) -> int | None:
    rank = integer_in(_object(metadata.get("distributedInfo")).get("rank"))
    return rank if rank is not None and rank >= 0 else None


def _base_ns(members: dict[str, Any]) -> int | None:
    for holder in (members, _object(members.get("viztracer_metadata"))):
        if (base := integer_in(holder.get("baseTimeNanoseconds"))) is not None:
            return base
    clang_base = integer_in(members.get("beginningOfTime"))
    return None if clang_base is None else integer_in(1000 * clang_base)


def _notes(own: dict[str, Any]) -> tuple[Note, ...]:
    stored = own["notes"] if isinstance(own.get("notes"), list) else []
    notes = (
        Note(str(note.get("code")), integer_in(note.get("count")) or 0, str(note.get("message")))
        for note in map(_object, stored)
        if note.get("code") and note.get("message")
    )
    return tuple(note for note in notes if note.code not in RECOUNTED)


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def integer_in(value: Any) -> int | None:
    """A number, or one in quotes, that is small enough to be a time."""
    if type(value) not in (int, float, str):
        return None
    with suppress(ArithmeticError, ValueError):
        if math.fabs(float(value)) <= LATEST_TIME:
            return int(Decimal(str(value)))
    return None
