"""What a profile has recorded, decoded on first use so that stopping is quick."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tickline._recorder import Capture

if TYPE_CHECKING:
    from tickline._model.trace import Timeline, Trace

NO_SPANS = (
    "none began while it recorded: mark some code with tickline.span, "
    'or trace every function with profile(calls="own")'
)


class Results:
    """The captures of one or more cycles. Their memory is released once they are decoded."""

    def __init__(self, captures: Sequence[Capture], why_empty: str = NO_SPANS) -> None:
        self._captures = captures
        self._why_empty = why_empty
        self._trace: Trace | None = None

    def trace(self, metadata: Mapping[str, Any]) -> Trace:
        """With `metadata` added, since that may be set after the recording has ended."""
        from tickline._model.trace import Trace, timeline_of

        if self._trace is None:
            self._trace = Trace(self._decode())
            self._captures = ()
        timeline = timeline_of(self._trace)
        if timeline.metadata | dict(metadata) != timeline.metadata:
            self._trace = Trace(timeline.replace(metadata=timeline.metadata | dict(metadata)))
        return self._trace

    def _decode(self) -> Timeline:
        from tickline._io.capture.decoding import decode
        from tickline._model.columns import Events
        from tickline._model.note_catalog import entry_for
        from tickline._model.notes import make_note
        from tickline._model.trace import Timeline

        if self._captures:
            timeline = decode(self._captures)
        else:
            timeline = Timeline(labels=[], tracks=[], spans=Events.empty())
        has_events = len(timeline.spans) or len(timeline.samples)
        if has_events or any(entry_for(n.code).explains_no_spans for n in timeline.notes):
            return timeline
        empty = make_note("empty", subject="the profile", why=f" because {self._why_empty}")
        return timeline.replace(notes=[empty, *timeline.notes])
