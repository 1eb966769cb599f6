"""How spans nest, and what each one cost."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tickline import _kernels
from tickline._analysis.names import operator_labels, replay_labels
from tickline._model.columns import NO_ROWS, Int32s, Int64s, Mask
from tickline._model.kinds import DEVICE_KINDS, Extra
from tickline._model.launches import (
    device_links,
    operators_by_external_id,
    operators_inside_launches,
)
from tickline._model.trace import Timeline, rows_labelled
from tickline._model.windows import EARLIEST, LATEST

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Launched(NamedTuple):
    """Each device task, with two host spans that caused it. All are rows, and -1 is none."""

    tasks: Int64s
    # Its launch call. Without one, or in a joined graph, the operator that its External id names.
    launcher: Int64s
    owner: Int64s  # the innermost operator around the launcher, or else the launcher


class Limits(NamedTuple):
    start: int
    end: Int64s  # for each track


class Tree:
    """The host spans of a timeline, nested.

    Device spans, spans that ended on another thread and those with a `hidden` label stay outside:
    they have no parent, no children and no self time. Self time counts only within `limits`.
    """

    def __init__(
        self, timeline: Timeline, hidden: Mask | None = None, limits: Limits | None = None
    ) -> None:
        self._timeline, self._limits = timeline, limits
        spans = timeline.spans
        excluded = timeline.labels_of(*DEVICE_KINDS)
        if hidden is not None:
            excluded |= hidden
        self.outside = np.zeros(len(spans), bool)
        self.outside[rows_labelled(spans, excluded)] = True
        self.outside[spans.extra(Extra.ASYNC).rows] = True
        self._intervals = spans.start, spans.duration, spans.track, self.outside
        self.parent, self.self_ns = _kernels.nest(*self._intervals)
        if limits:
            self._keep_self_time_within(limits)

    def _keep_self_time_within(self, limits: Limits) -> None:
        """Only the spans that cross a limit have time beyond it, so no others need be looked at."""
        spans = self._timeline.spans
        earliest_end = limits.end.min(initial=LATEST)
        rows = np.flatnonzero((spans.start < limits.start) | (spans.end() > earliest_end))
        crossing = spans.start[rows], spans.duration[rows], spans.track[rows], self.outside[rows]
        tracks = np.unique(spans.track[rows])
        for start, end in ((EARLIEST, limits.start), (limits.end[tracks], LATEST)):
            window = np.full(len(tracks), start), np.full(len(tracks), end)
            self.self_ns[rows] -= _kernels.charge(*crossing, tracks, *window)

    def with_descendants(self, own: Int64s) -> Int64s:
        """Each span's value plus those of all spans below it."""
        return _kernels.sum_up(self.parent, own)

    def innermost_at(self, track: Int32s, time: Int64s) -> Int32s:
        """The span that each instant belongs to, or -1."""
        return _kernels.innermost_at(*self._intervals, track, time)

    def charge(self, track: Int32s, start: Int64s, end: Int64s) -> Int64s:
        """How much of these intervals belongs to each span."""
        if not len(track):
            return np.zeros(len(self.parent), np.int64)
        if limits := self._limits:
            start, end = np.maximum(start, limits.start), np.minimum(end, limits.end[track])
        return _kernels.charge(*self._intervals, track, start, end)

    def add_at(self, rows: NDArray[Any], values: Int64s) -> Int64s:
        """A column over the spans with each value added to its row; row -1 is left out."""
        return _kernels.sum_by(rows.astype(np.int32), values, len(self.parent))

    def nearest(self, rows: NDArray[Any], wanted: Mask) -> Int64s:
        """Of each span and its ancestors, the innermost whose label is `wanted`, or -1."""
        if not len(rows):
            return NO_ROWS
        return np.where(rows >= 0, self.inside(wanted)[rows], -1).astype(np.int64)

    def inside(self, wanted: Mask) -> Int32s:
        """For every span, the innermost span with a `wanted` label that it is or is in, or -1."""
        if not wanted.any():
            return np.full(len(self.parent), -1, np.int32)
        return _kernels.nearest_member(self.parent, wanted.take(self._timeline.spans.label))

    def outermost(self, wanted: Mask) -> Int32s:
        """For every span, the outermost span with a `wanted` label that it is or is in, or -1."""
        innermost = self.inside(wanted)
        is_wanted = innermost == np.arange(len(innermost))
        is_nested = (self.parent >= 0) & (innermost[self.parent] >= 0)
        return _kernels.nearest_member(self.parent, is_wanted & ~is_nested)

    @cached_property
    def launched(self) -> Launched:
        timeline = self._timeline
        links = device_links(timeline)
        launcher = np.where(
            links.matched, links.launches, operators_by_external_id(timeline, links)
        )
        joined = operators_inside_launches(timeline, links, replay_labels(timeline))
        launcher = np.where(joined >= 0, joined, launcher)
        operator = self.nearest(launcher, operator_labels(timeline))
        return Launched(links.tasks, launcher, np.where(operator >= 0, operator, launcher))

    @cached_property
    def self_device_ns(self) -> Int64s | None:
        """The device time that each host span launched itself, or None if the trace has none.

        As in torch, a task belongs to the innermost operator around its launch call, if there is
        one.
        """
        return self._device_time_at(self.launched.owner)

    @cached_property
    def device_ns(self) -> Int64s | None:
        """The device time launched from each host span and its descendants, each task once."""
        own = self._device_time_at(self.launched.launcher)
        return None if own is None else self.with_descendants(own)

    def _device_time_at(self, rows: Int64s) -> Int64s | None:
        tasks = self.launched.tasks
        return self.add_at(rows, self._timeline.spans.duration[tasks]) if len(tasks) else None
