"""The trace, which every source of events produces and every analysis reads."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from tickline._model.columns import NO_ROWS, Events, Int64s, Mask, Texts
from tickline._model.errors import MissingExtraError
from tickline._model.kinds import DEVICE_KINDS, Extra, Kind
from tickline._model.labels import Label as Label
from tickline._model.labels import Labels
from tickline._model.notes import Note, merge_notes
from tickline._model.samples import NO_SAMPLES, Samples
from tickline._model.tracks import Track

if TYPE_CHECKING:
    import pandas
    from numpy.typing import NDArray


class Timeline:
    """A trace's columns. Treat them as read-only.

    `spans` are counted, `overlays` are only drawn, and `marks` are points in time. Each is kept
    in timeline order. An entry of `args` is the inside of a strict JSON object, without braces.
    `origin_ns` is the Unix time of time 0, where it is known.
    """

    def __init__(
        self,
        *,
        labels: Sequence[Label],
        tracks: Sequence[Track],
        spans: Events,
        marks: Events | None = None,
        overlays: Events | None = None,
        samples: Samples = NO_SAMPLES,
        args: Texts | None = None,
        origin_ns: int | None = None,
        metadata: Mapping[str, Any] | None = None,
        notes: Iterable[Note] = (),
    ) -> None:
        self.labels = Labels.of(labels)
        self.tracks = tracks
        self.spans = spans.in_timeline_order()
        self.marks = (marks or Events.empty()).in_timeline_order()
        self.overlays = (overlays or Events.empty()).in_timeline_order()
        self.samples = samples
        self.args = args or Texts.of([])
        self.origin_ns = origin_ns
        self.metadata = dict(metadata or {})
        self.notes = merge_notes(notes)

    def replace(self, **changes: Any) -> Timeline:
        return Timeline(**(vars(self) | changes))

    def with_events(self, change: Callable[[Events], Events]) -> Timeline:
        return self.replace(**{x: change(vars(self)[x]) for x in ("spans", "marks", "overlays")})

    def labels_of(self, *kinds: Kind) -> Mask:
        return self.labels.of_kinds(kinds)

    def rows_of(self, events: Events, *kinds: Kind) -> Int64s:
        return rows_labelled(events, self.labels_of(*kinds))

    def track_sources(self) -> Int64s:
        """The `source` of each track's process."""
        return np.array([track.process.source for track in self.tracks], np.int64)

    def tracks_of(self, source: int) -> Mask:
        of_source: Mask = self.track_sources() == source
        return of_source

    def task_tracks(self) -> Mask:
        return np.array([track.is_task for track in self.tracks], bool)

    def arguments(self, args_id: int) -> dict[str, Any]:
        return json.loads(f"{{{self.args[args_id]}}}") if args_id >= 0 else {}

    def extent(self, *, overlays: bool = True) -> tuple[int, int]:
        """The first event's start and the last one's end. With overlays come the samples."""
        wanted: list[Events | Samples] = [self.spans, self.marks]
        if overlays:
            wanted += [self.overlays, self.samples]
        tables = [table for table in wanted if len(table)]
        return (
            min((int(table.start.min()) for table in tables), default=0),
            max((int(table.end().max()) for table in tables), default=0),
        )


def rows_labelled(events: Events, wanted: Mask) -> Int64s:
    """The rows whose label is among `wanted`, a mask over the labels."""
    return wanted.take(events.label).nonzero()[0] if np.count_nonzero(wanted) else NO_ROWS


class Trace:
    """An immutable record of what a program did. `len(trace)` is its number of spans."""

    __module__ = "tickline"
    __slots__ = ("_timeline",)

    def __init__(self, timeline: Timeline, /) -> None:
        self._timeline = timeline

    def __len__(self) -> int:
        return len(self._timeline.spans)

    def __repr__(self) -> str:
        return f"<tickline.Trace: {len(self):,} spans, {len(self.notes)} notes>"

    @property
    def metadata(self) -> Mapping[str, Any]:
        """What the profile or the file said about itself."""
        return MappingProxyType(self._timeline.metadata)

    @property
    def notes(self) -> list[Note]:
        """Whatever was lost or repaired, each with a `code`, a `count` and a `message`."""
        return list(self._timeline.notes)

    def to_pandas(self) -> pandas.DataFrame:
        """One row per span, with times in integer nanoseconds."""
        timeline = self._timeline
        spans, labels, tracks = timeline.spans, timeline.labels, timeline.tracks

        def spread(values: list[Any], ids: NDArray[Any]) -> NDArray[Any]:
            return np.take(np.fromiter(values, object, len(values)), ids)

        sides = ["device" if label.kind in DEVICE_KINDS else "host" for label in labels]
        args = [timeline.arguments(index) for index in (*range(len(timeline.args)), -1)]
        frame: pandas.DataFrame = import_pandas().DataFrame(
            {
                "name": spread([label.name for label in labels], spans.label),
                "category": spread([label.category for label in labels], spans.label),
                "side": spread(sides, spans.label),
                "start_ns": spans.start,
                "duration_ns": spans.duration,
                "pid": spread([track.process.pid for track in tracks], spans.track),
                "tid": spread([track.tid for track in tracks], spans.track),
                "track": spread([track.name for track in tracks], spans.track),
                "device": spread([track.device for track in tracks], spans.track),
                "stream": spread([track.stream for track in tracks], spans.track),
                "clipped": spans.extra(Extra.CLIPPED).dense(len(spans)).astype(bool),
                "args": spread(args, spans.extra(Extra.ARGS).dense(len(spans), -1)),
            },
            copy=True,
        )
        return frame.infer_objects()


def timeline_of(trace: Trace) -> Timeline:
    """The columns behind a user's Trace. Raises a helpful TypeError for anything else."""
    if not isinstance(trace, Trace):
        raise TypeError(
            f"expected a tickline.Trace, not {type(trace).__name__}: "
            "pass prof.trace or tickline.load(path)"
        )
    return trace._timeline


def import_pandas() -> ModuleType:
    try:
        import pandas
    except ImportError as error:
        raise MissingExtraError("to_pandas()", "pandas") from error
    return pandas
