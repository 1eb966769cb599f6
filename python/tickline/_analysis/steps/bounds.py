"""Where each step begins and ends."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from tickline._analysis.intervals import Union, union_of_rows, unsorted_union
from tickline._analysis.kept import kept_stretches
from tickline._analysis.names import (
    ANNOTATION_KINDS,
    STEP_PREFIX,
    data_wait_labels,
    labels_matching,
    optimizer_labels,
    optimizer_step_labels,
)
from tickline._analysis.steps.batches import Batch, batch_labels, batch_named
from tickline._analysis.steps.on_device import Timing, extents, periods
from tickline._analysis.steps.start_up import SlicesDuring, first_step_start
from tickline._analysis.steps.stretches import detailed_stretches
from tickline._analysis.steps.turns import ends_of_turns
from tickline._analysis.tasks import Tasks
from tickline._model.columns import Events, Int32s, Int64s, Mask
from tickline._model.kinds import DEVICE_KINDS, DEVICE_STEP_CATEGORY, Kind
from tickline._model.launches import device_links, is_unstamped
from tickline._model.trace import Timeline, rows_labelled
from tickline._model.windows import EARLIEST

if TYPE_CHECKING:
    from numpy.typing import NDArray

_STEP = re.compile(rf"^{STEP_PREFIX}([0-9]{{1,18}})\Z")
_STEP_NUMBER = re.compile(r"[0-9]{1,18}\Z")
_FEWEST_FETCHES = 4  # fewer than this do not make a loop

# A leading step is warm-up if it exceeds the later steps' median by this factor, and by this many
# of their median deviations.
_WARM_UP_FACTOR, _WARM_UP_DEVIATIONS = 1.5, 5


class StepBounds(NamedTuple):
    """The steps of one recorded process or merged file, in time order."""

    source: int
    number: Int64s
    start: Int64s
    end: Int64s
    track: Int32s  # of the thread that marked each
    inferred_from: Literal["optimizer", "loader", None] = None
    first_start_is_estimated: bool = False
    stretches: Union | None = None  # in which operators were recorded, unless that is always
    on_device: Timing | None = None  # if the host's spans are not when the work was done
    batches: Sequence[Batch] = ()  # of a model server
    without_tasks: int = 0  # a server's steps that are left out, since their work is not recorded
    is_excerpt: bool = False  # only the stretches around slow steps were kept

    @property
    def timing(self) -> Timing:
        """What a step's time is. `start` and `end` are when the host launched its work."""
        return self.on_device or Timing(self.start, self.end, self.track, self.track)

    @property
    def steady_time(self) -> Union:
        """A server's step includes the gap before it, if its requests were waiting in that."""
        start, end = self.timing.where(~self.is_warm_up)[:2]
        waited = np.array([batch.gap_ns for batch in self.batches] or 0, np.int64)
        return unsorted_union(start - waited, end)

    def where(self, keep: Mask) -> StepBounds:
        return self._replace(
            number=self.number[keep],
            start=self.start[keep],
            end=self.end[keep],
            track=self.track[keep],
            on_device=self.on_device and self.on_device.where(keep),
            batches=list(compress(self.batches, keep)),
        )

    @property
    def is_detailed(self) -> Mask:
        """The steps of which every operator was recorded."""
        if self.stretches is None:
            return np.ones(len(self.start), bool)
        is_covered: Mask = self.stretches.overlap(self.start, self.end) == self.end - self.start
        return is_covered

    @property
    def is_warm_up(self) -> Mask:
        """The leading steps that are clearly slower than the rest, up to half of all steps.

        The first step that is found in an unmarked program is the first that it ever ran, and so
        is always one of them. A server's steps differ by their batches, and none is warm-up.
        """
        if self.batches or self.is_excerpt:
            return np.zeros(len(self.start), bool)
        durations = self.timing.end - self.timing.start
        half = len(durations) // 2
        typical = _median(durations[half:])
        deviation = _median(np.abs(durations[half:] - typical))
        # The first steps have their operators recorded, and being slower for that is no warm-up.
        if self.stretches is not None and len(detailed := durations[self.is_detailed]) > 2:
            typical = max(typical, _median(detailed[len(detailed) // 2 :]))
        limit = max(_WARM_UP_FACTOR * typical, typical + _WARM_UP_DEVIATIONS * deviation)
        is_slow = durations > limit
        # One later step is too few to compare with: it may be a stub that the profile cut off.
        is_slow &= len(durations) > 2
        is_slow[0] |= self.inferred_from is not None
        # A first step whose length is underestimated must not make a slow second step steady.
        if self.first_start_is_estimated:
            is_slow[0] |= half > 1 and is_slow[1]
        is_slow[half:] = False
        return np.logical_and.accumulate(is_slow)


def _median(values: NDArray[Any]) -> float:
    """The same as `np.median`, whose set-up takes far longer than sorting a few steps."""
    ordered = np.sort(values)
    return (float(ordered[(len(values) - 1) // 2]) + float(ordered[len(values) // 2])) / 2


def find_steps(timeline: Timeline, slices: SlicesDuring) -> Iterator[StepBounds]:
    """From a model server's spans, or else ProfilerStep spans, `step()` marks, a device's own
    marks, the optimizer's steps or the DataLoader. `timeline` may be an outline.
    """
    tasks = Tasks.linked(timeline, device_links(timeline))
    for bounds in _marked_or_inferred(timeline, slices):
        # From the last step of one stretch that was kept to the first of the next is no step.
        if kept := kept_stretches(timeline, timeline.tracks[bounds.track[0]].process.pid):
            is_whole = kept.overlap(bounds.start, bounds.end) == bounds.end - bounds.start
            is_whole[0] &= not bounds.first_start_is_estimated
            if not is_whole.any():
                continue
            bounds = bounds.where(is_whole)._replace(
                first_start_is_estimated=False, is_excerpt=True
            )
        own = tasks.where(timeline.tracks_of(bounds.source)[tasks.track] & tasks.matched)
        bounds = bounds._replace(stretches=detailed_stretches(timeline, bounds.source))
        yield _timed_on_device(bounds, own) if len(own) else bounds


def _timed_on_device(bounds: StepBounds, tasks: Tasks) -> StepBounds:
    tasks = tasks.pick(np.flatnonzero(~is_unstamped(tasks.start, tasks.end, tasks.launch)))
    if not bounds.batches:
        return bounds._replace(on_device=periods(tasks, bounds.timing))
    timing, has_tasks = extents(tasks, bounds.timing)
    if not has_tasks.any():
        return bounds
    bounds, gaps = bounds.where(has_tasks), (timing.start[1:] - timing.end[:-1]).tolist()
    # Before a step of prefill alone, the server may have had no requests.
    batches = [
        batch if batch.phase == "prefill" else batch._replace(gap_ns=gap)
        for batch, gap in zip(bounds.batches, [0, *gaps], strict=True)
    ]
    return bounds._replace(on_device=timing, batches=batches, without_tasks=int((~has_tasks).sum()))


def _marked_or_inferred(timeline: Timeline, slices: SlicesDuring) -> Iterator[StepBounds]:
    spans, marks = timeline.spans, timeline.marks
    step_spans = rows_labelled(spans, labels_matching(timeline, _STEP, *ANNOTATION_KINDS))
    step_marks = rows_labelled(marks, labels_matching(timeline, _STEP, Kind.STEP))
    on_device = rows_labelled(timeline.overlays, device_step_labels(timeline))
    optimizers = rows_labelled(spans, optimizer_step_labels(timeline))
    # A loader on another thread is prefetching, and its batches are not the loop's steps.
    is_main = np.fromiter((track.is_first_thread for track in timeline.tracks), bool)
    fetches = rows_labelled(spans, data_wait_labels(timeline))
    served = rows_labelled(spans, batch_labels(timeline))
    for source in sorted({track.process.source for track in timeline.tracks}):
        tracks = timeline.tracks_of(source)
        if bounds := _of_server(timeline, source, _by_time(spans, served, tracks)):
            yield bounds
        elif len(rows := _by_time(spans, step_spans, tracks)):
            numbers = _numbers(timeline, spans.label[rows])
            yield StepBounds(source, numbers, spans.start[rows], spans.end(rows), spans.track[rows])
        # The first mark is the profile's start, so a lone one means that step() was never called.
        elif len(rows := _by_time(marks, step_marks, tracks)) > 1:
            yield _without_start_up(
                timeline, slices, _between_marks(timeline, source, rows, tracks)
            )
        elif len(rows := _by_time(timeline.overlays, on_device, tracks)):
            yield _marked_by_device(timeline, source, rows)
        elif len(rows := _by_time(spans, optimizers, tracks)):
            yield _without_start_up(timeline, slices, _up_to_optimizer(timeline, source, rows))
        elif len(rows := _by_time(spans, fetches, tracks & is_main)) >= _FEWEST_FETCHES:
            yield _between_fetches(timeline, source, rows)


def step_labels(timeline: Timeline) -> Mask:
    """The labels of the spans that `find_steps` looks for."""
    marked = labels_matching(timeline, _STEP, *ANNOTATION_KINDS)
    return marked | batch_labels(timeline) | optimizer_labels(timeline) | data_wait_labels(timeline)


def _by_time(events: Events, rows: Int64s, tracks: Mask) -> Int64s:
    rows = rows[tracks[events.track[rows]]]
    return rows[np.argsort(events.start[rows], kind="stable")]


def _numbers(timeline: Timeline, labels: Int32s) -> Int64s:
    names = (timeline.labels[label].name for label in labels.tolist())
    return np.fromiter((int(name.removeprefix(STEP_PREFIX)) for name in names), np.int64)


def _of_server(timeline: Timeline, source: int, rows: Int64s) -> StepBounds | None:
    """One engine's span may lie inside another's, and an idle server marks steps with no batch."""
    spans = timeline.spans
    reach = np.maximum.accumulate(spans.end(rows))
    rows = rows[spans.start[rows] >= np.append(EARLIEST, reach)[:-1]]
    batches = [batch_named(timeline.labels.names[label]) for label in spans.label[rows].tolist()]
    is_busy = np.array([batch.requests > 0 for batch in batches], bool)
    if not is_busy.any():
        return None
    columns = np.arange(len(rows)), spans.start[rows], spans.end(rows), spans.track[rows]
    return StepBounds(source, *columns, batches=batches).where(is_busy)


def device_step_labels(timeline: Timeline) -> Mask:
    wanted = labels_matching(timeline, _STEP_NUMBER, Kind.OVERLAY)
    for index in np.flatnonzero(wanted).tolist():
        wanted[index] = timeline.labels[index].category == DEVICE_STEP_CATEGORY
    return wanted


def _marked_by_device(timeline: Timeline, source: int, rows: Int64s) -> StepBounds:
    """Each device and model has a track of steps. The one that covers the most time is taken."""
    overlays = timeline.overlays
    track = overlays.track[rows]
    rows = rows[track == np.argmax(np.bincount(track, 1.0 + overlays.duration[rows]))]
    names = (timeline.labels[label].name for label in overlays.label[rows].tolist())
    numbers = np.array([int(_STEP_NUMBER.findall(name)[0]) for name in names], np.int64)
    start, end = overlays.start[rows], overlays.end(rows)
    return StepBounds(source, numbers, start, end, overlays.track[rows])


def _between_marks(timeline: Timeline, source: int, rows: Int64s, tracks: Mask) -> StepBounds:
    """Steps between marks. The last mark begins a step only if its thread starts a span later."""
    spans, marks = timeline.spans, timeline.marks
    start = marks.start[rows]
    later = (spans.start >= start[-1]) & tracks[spans.track]
    end = start[1:]
    if (spans.track[later] == marks.track[rows[-1]]).any():
        end = np.append(end, spans.end(np.flatnonzero(later)).max())
    rows = rows[: len(end)]
    numbers = _numbers(timeline, marks.label[rows])
    return StepBounds(source, numbers, marks.start[rows], end, marks.track[rows])


def _up_to_optimizer(timeline: Timeline, source: int, rows: Int64s) -> StepBounds:
    """Of several classes of optimizer, the one that steps last ends each step."""
    spans = timeline.spans
    last = rows[np.argmax(spans.end(rows))]
    rows = rows[(spans.label[rows] == spans.label[last]) & (spans.track[rows] == spans.track[last])]
    updates, stretches = union_of_rows(spans, rows), detailed_stretches(timeline, source)
    end = ends_of_turns(timeline, timeline.tracks_of(source), updates, stretches)
    on_thread = (spans.track == spans.track[last]) & ~timeline.labels_of(*DEVICE_KINDS)[spans.label]
    start = np.append(spans.start[on_thread].min(), end[:-1])
    track = np.full(len(end), spans.track[last], np.int32)
    return StepBounds(source, np.arange(len(end)), start, end, track, "optimizer")


def _between_fetches(timeline: Timeline, source: int, rows: Int64s) -> StepBounds:
    """The last fetch is usually the one that finds the loader empty, so it begins no step."""
    starts, track = timeline.spans.start[rows], timeline.spans.track[rows[:-1]]
    return StepBounds(source, np.arange(len(track)), starts[:-1], starts[1:], track, "loader")


def _without_start_up(timeline: Timeline, slices: SlicesDuring, bounds: StepBounds) -> StepBounds:
    start, track = bounds.start.copy(), int(bounds.track[0])
    start[0] = first_step_start(timeline, slices, track, bounds.start[:2], bounds.end[:2])
    return bounds._replace(start=start, first_start_is_estimated=True)
