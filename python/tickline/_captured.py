"""A profile from a capture folder, as a trace or as a summary."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tickline._analysis.sliced_summary import summarize_slices
from tickline._analysis.summary import Summary, summarize
from tickline._capture.decoding import Decoding, decode
from tickline._capture.folder import Profile
from tickline._model.kinds import DEVICE_KINDS, Kind
from tickline._model.notes import Note
from tickline._model.trace import Timeline, Trace

# About two million spans, which take some 200 MB to summarise (benchmarks/programs.py).
_SLICE_BYTES = 32 << 20

# These tie events to others that may lie in any slice.
_NEED_THE_WHOLE = frozenset({*DEVICE_KINDS, Kind.ALLOCATION})


def trace_of(profile: Profile, notes: Sequence[Note] = (), keep_args: bool = True) -> Trace:
    return Trace(_noted(decode(profile.captures, keep_args), notes))


def summary_of(
    profile: Profile, notes: Sequence[Note] = (), raw: bool = False, slice_bytes: int = _SLICE_BYTES
) -> Summary:
    """In bounded memory, unless the profile has device work, allocations, FLOPs or thread times."""
    small = sum(capture.bytes for capture in profile.captures) <= slice_bytes
    options = profile.facts.metadata
    if (
        small
        or options.get("thread_time")
        or options.get("with_flops")
        or any(capture.kinds() & _NEED_THE_WHOLE for capture in profile.captures)
    ):
        return summarize(trace_of(profile, notes, keep_args=bool(options.get("with_flops"))), raw)

    def slices() -> Iterator[Timeline]:
        decoding = Decoding(profile.captures, keep_args=False)
        while not decoding.done:
            yield _noted(decoding.next(slice_bytes), notes)

    return summarize_slices(slices(), raw)


def _noted(timeline: Timeline, notes: Sequence[Note]) -> Timeline:
    wanted = any(note.count for note in notes)
    return timeline.replace(notes=[*notes, *timeline.notes]) if wanted else timeline
