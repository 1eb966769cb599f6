"""Reads a run one slice at a time, and keeps its outline. `Run` derives its facts from these."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from tickline._analysis.intervals import Union
from tickline._analysis.slices import Slice
from tickline._model.columns import ABSENT, Events, Int64s, Mask
from tickline._model.kinds import DEVICE_KINDS, Extra
from tickline._model.launches import device_links
from tickline._model.notes import Note
from tickline._model.samples import Samples
from tickline._model.trace import Timeline
from tickline._model.windows import EARLIEST, LATEST, Windows

if TYPE_CHECKING:
    from tickline._analysis.outline import Census

_Key = TypeVar("_Key")


class SlicedRun:
    def __init__(self, windows: Windows, tracks: Mask | None) -> None:
        """With `tracks`, only the events of those are read."""
        self._windows, self._tracks = windows, tracks
        self.head = windows.head  # its labels, tracks, samples and metadata
        self.slice_count = len(windows.cuts) + 1
        self.is_sliced = self.slice_count > 1

    @property
    def notes(self) -> Sequence[Note]:
        """Read these last, since a live recording may lose more of itself while it is read."""
        return self._windows.head.notes

    @property
    def as_sampled(self) -> Samples:
        samples = self.head.samples
        return samples if self._tracks is None else samples.take(self._tracks[samples.track])

    # Its slices.

    def windows(self, during: Union | None = None) -> Iterator[Slice]:
        """As `slices`, but a device task is in every one in which it ran."""
        return self._slices(self._windows.cuts, during, by_launch=False)

    def slices(self, during: Union | None = None) -> Iterator[Slice]:
        """Its slices in order, or those that overlap `during`."""
        return self._slices(self._windows.cuts, during, by_launch=True)

    def slices_cut_at(self, *choices: Int64s) -> Iterator[Slice]:
        """As `slices`, but cut at some of these sorted times, preferring the first choice's."""
        return self._slices(_moved(self._windows.cuts, *choices), None, by_launch=True)

    def _slices(
        self, cuts: Sequence[int], during: Union | None, *, by_launch: bool
    ) -> Iterator[Slice]:
        if not self.is_sliced:
            yield self.landmarks
            return
        from tickline._analysis.background import in_background

        windows = [
            (start, end)
            for start, end in pairwise([EARLIEST, *cuts, LATEST])
            if during is None or ((during.start < end) & (during.end >= start)).any()
        ]
        # Decoding runs outside the GIL, so the next window is read while this one is analysed.
        reads = (in_background(partial(self._read, *window)) for window in windows)
        reading = next(reads, None)
        for start, end in windows:
            assert reading is not None
            read, reading = reading.result(), next(reads, None)
            yield Slice(self._by_launch(read, start, end) if by_launch else read, start, end, self)
            del read

    def _read(self, start: int, end: int) -> Timeline:
        return self._windows.between(start, end, self._tracks)

    def between(self, start: int, end: int) -> Timeline:
        """The events that overlap a window, and the device tasks that were launched in it."""
        return self._by_launch(self._read(start, end), start, end)

    def _by_launch(self, part: Timeline, start: int, end: int) -> Timeline:
        on_device = self.head.labels_of(*DEVICE_KINDS)
        if not self.is_sliced or not on_device.any():
            return part
        rows, launched = self._launches
        tasks = self.spans.take(rows[(start <= launched) & (launched < end)])
        host = part.spans.where(~on_device[part.spans.label])
        return part.replace(spans=Events.concatenate([host, tasks.with_extra(Extra.ARGS, ABSENT)]))

    @cached_property
    def _launches(self) -> tuple[Int64s, Int64s]:
        """Each device task's row, and when it was launched or, if that is not known, began."""
        links = device_links(self.outline)
        return links.tasks, self.spans.start[np.where(links.matched, links.launches, links.tasks)]

    def add_up(
        self, measure: Callable[[Slice], Counter[_Key]], during: Union | None = None
    ) -> Counter[_Key]:
        return summed(map(measure, self.slices(during)))

    def spans_labelled(self, labels: Mask) -> Events:
        """All spans with these labels, without their extras."""

        def pick(part: Slice) -> Events:
            spans = part.spans
            return Events(spans.start, spans.duration, spans.label, spans.track).take(
                part.rows(labels)
            )

        return Events.concatenate(list(map(pick, self.slices()))).in_timeline_order()

    # Its outline.

    @cached_property
    def _outlined(self) -> tuple[Timeline, Census]:
        from tickline._analysis.outline import outline_of

        return outline_of(self.head, self.windows())

    @cached_property
    def landmarks(self) -> Slice:
        return Slice(self._outlined[0] if self.is_sliced else self._read(EARLIEST, LATEST))

    @property
    def outline(self) -> Timeline:
        return self.landmarks.timeline

    @property
    def spans(self) -> Events:
        """The outline's spans. The row numbers that a Run gives and takes refer to these."""
        return self.landmarks.spans

    @cached_property
    def census(self) -> Census:
        from tickline._analysis.outline import Census

        return self._outlined[1] if self.is_sliced else Census.of(self.landmarks)


def summed(parts: Iterable[Counter[_Key]]) -> Counter[_Key]:
    total: Counter[_Key] = Counter()
    for part in parts:
        total.update(part)
    return total


def _moved(cuts: Sequence[int], *choices: Int64s) -> list[int]:
    """Move each cut back to one of these sorted times, preferring those of the first choice.

    A step that covers more than two slices is still cut, so that memory stays bounded.
    """
    moved = []
    for earliest, cut, latest in zip([EARLIEST, *cuts], cuts, [*cuts[1:], LATEST], strict=False):
        for times in choices:
            at = np.searchsorted(times, cut, "right")
            if at and times[at - 1] > earliest:
                moved.append(int(times[at - 1]))
                break
            if at and at < len(times) and times[at] <= latest:
                break  # the next cut moves to the end of this step
        else:
            moved.append(cut)
    return moved
