"""Finds the kernels of a slice that waste a device's time, each by its name and its neighbours."""

from __future__ import annotations

import re
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tickline._analysis.combinations import combinations
from tickline._analysis.devices.kernels import Trait, of_class, with_trait
from tickline._analysis.hardware.calls import Calls, find_calls
from tickline._analysis.hardware.peaks import Override
from tickline._analysis.hardware.roofline import device_of, limits_of
from tickline._analysis.names import aten_labels, labels_matching, optimizer_labels
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._model.columns import Int64s, Mask
from tickline._model.kinds import Kind

_BATCHED_PRODUCT = re.compile(r"^aten::(bmm|baddbmm)_?$")
# Between attention's products and its softmax come a scale, a mask, casts, dropout and copies.
_MOST_BETWEEN = 8
# A softmax is large if it takes this share of its products' time. One over 3,000 keys or more took
# 1.1 to 1.7 times as long as they did, and one over 8 keys a hundredth.
_LARGE_SOFTMAX_SHARE = 0.2
# A kernel beside it works on the scores if it takes this share of the softmax's time. Such kernels
# took a tenth or more.
_ON_SCORES_SHARE = 0.05
_SHORTEST_RUN = 3
# A briefer kernel is mostly the cost of starting one, and can reach no roofline.
_SHORTEST_RATED_NS = 20_000
_FAR_BELOW_ROOFLINE = 0.2  # the products of well-tuned models reach 40% to 70%


class Patterns:
    """Its arrays and masks are over the slice's tasks, which are in order of stream and start."""

    def __init__(self, run: Run, part: Slice) -> None:
        self._run, self._part, spans = run, part, part.spans
        self.rows, self.launcher, self.owner = part.tree.launched
        self._label, self._stream = spans.label[self.rows], spans.track[self.rows]
        self.duration = spans.duration[self.rows]
        self.steady_ns = run.steady.overlap(spans.start[self.rows], spans.end(self.rows))
        self.steady_ns *= run.own_tracks[self._stream]
        self._is_product = of_class(run.head, "gemm")[self._label]

    def having(self, trait: Trait) -> Mask:
        return with_trait(self._run.head, trait)[self._label]

    @cached_property
    def attention(self) -> Mask:
        """A softmax between batched products, with the passes over its scores."""
        found = np.zeros(len(self.rows), bool)
        is_product = self._is_product.copy()
        head, label = self._run.head, self._part.spans.label[self.owner]
        is_other = aten_labels(head) & ~labels_matching(head, _BATCHED_PRODUCT, Kind.OPERATOR)
        is_product &= ~((self.owner >= 0) & is_other[label])
        may_be_between = of_class(head, "elementwise", "copy")[self._label]
        # The backward pass has two products on each side of the softmax.
        for trait, products in ((Trait.SOFTMAX, 1), (Trait.SOFTMAX_BACKWARD, 2)):
            for at in np.flatnonzero(self.having(trait)).tolist():
                sides = [
                    self._up_to(at, way, products, is_product, may_be_between) for way in (-1, 1)
                ]
                if not all(sides):
                    continue
                near = np.array([*sides[0], at, *sides[1]])
                times, multiplies = self.duration[near], is_product[near]
                if self.duration[at] * products >= _LARGE_SOFTMAX_SHARE * times[multiplies].sum():
                    found[near[multiplies | (times >= _ON_SCORES_SHARE * self.duration[at])]] = True
        return found

    def _up_to(self, at: int, way: int, count: int, wanted: Mask, passed: Mask) -> list[int]:
        """The tasks on one side of this one, up to the `count`-th wanted one. Empty if none is."""
        tasks: list[int] = []
        reached = 0
        for other in range(at + way, at + way * (_MOST_BETWEEN + 1), way):
            is_beside = 0 <= other < len(self.rows) and self._stream[other] == self._stream[at]
            if not count or not is_beside or not (wanted[other] or passed[other]):
                break
            tasks.append(other)
            if wanted[other]:
                count, reached = count - 1, len(tasks)
        return tasks[:reached]

    @cached_property
    def run_number(self) -> Int64s:
        """For each of several fusible kernels in a row, the position of their first. Else -1."""
        in_update = self._part.tree.nearest(self.launcher, optimizer_labels(self._run.head)) >= 0
        fusible = self.having(Trait.FUSIBLE) & ~self.attention & ~in_update
        follows = np.append(False, fusible[:-1] & (np.diff(self._stream) == 0))[: len(fusible)]
        first = np.maximum.accumulate(np.where(fusible & follows, 0, np.arange(len(fusible))))
        is_long = np.bincount(first[fusible], minlength=len(first))[first] >= _SHORTEST_RUN
        return np.where(fusible & is_long, first, -1)

    @cached_property
    def fused_away(self) -> Mask:
        """The kernels of those runs, other than the longest of each."""
        members = np.flatnonzero(self.run_number >= 0)
        members = members[np.lexsort((-self.duration[members], self.run_number[members]))]
        removed = np.zeros(len(self.rows), bool)
        removed[members[np.diff(self.run_number[members], prepend=-1) == 0]] = True
        return removed

    @cached_property
    def misaligned(self) -> Mask:
        return self.having(Trait.MISALIGNED) & ~self.attention

    @cached_property
    def below_roofline(self) -> Mask:
        """Those for which no other pattern gives a cause."""
        is_slow = self.least_ns < _FAR_BELOW_ROOFLINE * self.duration
        is_explained = self.attention | self.misaligned | self.having(Trait.CHANGES_LAYOUT)
        found: Mask = is_slow & self._is_rated & ~is_explained
        return found

    @cached_property
    def _is_rated(self) -> Mask:
        is_heavy = of_class(self._run.head, "gemm", "convolution", "attention")[self._label]
        rated: Mask = is_heavy & (self.duration >= _SHORTEST_RATED_NS) & (self.steady_ns > 0)
        return rated

    @cached_property
    def calls(self) -> Calls:
        among = self._is_rated | (self._is_product & self.attention) | self.misaligned
        return find_calls(self._part, self._part.tree, True, among)

    def _limits(self) -> NDArray[np.float64]:
        """The least time of each call by its FLOPs and by its bytes, or NaN."""
        calls = self.calls
        number, cases = combinations(calls.work, calls.track, calls.kernel_type)
        limits = np.full((len(cases), 2), np.nan)
        for at, (index, track, kernel_type) in enumerate(cases):
            work, peak = calls.works[index], device_of(self._run.head, track, Override())[1]
            if work and peak and not isinstance(own := limits_of(work, peak, kernel_type), str):
                limits[at] = own
        return limits[number]

    @cached_property
    def _shares(self) -> NDArray[np.float64]:
        """For each task, those two limits as shares of its call's time."""
        time = np.where(self.calls.time > 0, self.calls.time, np.nan)
        shares = np.vstack([self._limits() / time[:, None], [np.nan, np.nan]])
        return shares[self.calls.of_task].clip(max=1)

    @property
    def least_ns(self) -> NDArray[np.float64]:
        """Each task's time at its roofline, or NaN."""
        least: NDArray[np.float64] = self._shares.max(axis=1) * self.duration
        return least

    @property
    def least_if_fused_ns(self) -> NDArray[np.float64]:
        """Fused attention never stores its scores, so only the FLOPs of its products are left."""
        return np.where(self._is_product, self._shares[:, 0] * self.duration, 0)
