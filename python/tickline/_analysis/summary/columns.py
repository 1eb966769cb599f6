"""The rows of a summary as columns, so that a million names need no million objects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from tickline import _kernels
from tickline._analysis.costs import SpanCosts
from tickline._analysis.summary.rows import COST_NAMES, Parent, Row
from tickline._analysis.summary.sorting import SORT_KEYS, sort_key
from tickline._analysis.summary.torch_table import Overall, widest
from tickline._model.columns import Int32s, Int64s, Mask
from tickline._model.enums import DeviceType
from tickline._model.kinds import DEVICE_KINDS, USER_SCOPE, Extra, Kind
from tickline._text.cells import marked_partial

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tickline._model.labels import Labels

_USER_KINDS = (Kind.SPAN, Kind.SCOPE)
_COLUMNS = ("label", "parent_label", "is_async", "start", "group")


@dataclass(eq=False, repr=False)
class RowColumns:
    """Each row takes its name, kind and parent from its first span."""

    # These three are indexed by label.
    labels: Labels
    names: Sequence[str]
    partial: Mask

    label: Int32s
    parent_label: Int32s  # -1 at the top level
    is_async: Mask
    start: Int64s
    group: Int64s  # the same in every slice
    sums: Mapping[str, Int64s]  # the fields of `Costs` that the trace has data for

    @classmethod
    def of(cls, costs: SpanCosts, group: Int32s, groups: int) -> tuple[RowColumns, Int64s]:
        """A row for each group of spans, in order of appearance, and each row's first span.

        Spans of group -1 are left out.
        """
        spans = costs.timeline.spans
        first = _kernels.earliest_by(group, spans.start, groups)
        first = np.sort(first[first >= 0], kind="stable")  # the quickest, as it is nearly sorted
        first = first[np.argsort(spans.start[first], kind="stable")]
        present, parent = group[first], costs.parent[first]
        columns = cls(
            labels=costs.timeline.labels,
            names=costs.names,
            partial=costs.partial,
            label=spans.label[first],
            parent_label=np.where(parent >= 0, spans.label[parent], np.int32(-1)),
            is_async=spans.extra(Extra.ASYNC).at(first) > 0,
            start=spans.start[first],
            group=present.astype(np.int64),
            sums={
                name: _kernels.sum_by(group, column, groups)[present]
                for name, column in costs.columns.items()
            },
        )
        return columns, first

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: NDArray[Any] | slice) -> RowColumns:
        columns: dict[str, Any] = {name: getattr(self, name)[rows] for name in _COLUMNS}
        return replace(self, **columns, sums={x: column[rows] for x, column in self.sums.items()})

    def plus(self, other: RowColumns) -> RowColumns:
        """The rows of both, in order of appearance, with those of one group added up."""
        if not len(other) and other.sums.keys() <= self.sums.keys():
            return self
        columns: dict[str, Any] = {
            name: np.append(getattr(self, name), getattr(other, name)) for name in _COLUMNS
        }
        costs = [name for name in COST_NAMES if name in self.sums or name in other.sums]
        both = replace(self, **columns, sums={})
        distinct, position = np.unique(both.group, return_inverse=True)
        group = position.astype(np.int32)
        first = np.sort(_kernels.earliest_by(group, both.start, len(distinct)))
        first = first[np.argsort(both.start[first], kind="stable")]
        sums = {
            name: _kernels.sum_by(
                group, np.append(self.cost(name), other.cost(name)), len(distinct)
            )
            for name in costs
        }
        return replace(both.take(first), sums={x: sums[x][group[first]] for x in costs})

    def cost(self, name: str) -> Int64s:
        return self.sums[name] if name in self.sums else np.zeros(len(self), np.int64)

    def keys(self) -> list[str]:
        return list(map(self.names.__getitem__, self.label.tolist()))

    def of_kinds(self, *kinds: Kind) -> Mask:
        return self.labels.of_kinds(kinds)[self.label]

    @property
    def on_device(self) -> Mask:
        return self.of_kinds(*DEVICE_KINDS)

    @property
    def is_partial(self) -> Mask:
        return self.partial[self.label]

    def rows(self) -> list[Row]:
        names, is_user = self.names, self.of_kinds(*_USER_KINDS)
        sides = DeviceType.CPU, DeviceType.CUDA
        # These are the fields of Row, in order. Passing them by keyword takes twice as long.
        return list(
            map(
                Row,
                *(self.sums[x].tolist() if x in self.sums else repeat(0) for x in COST_NAMES),
                self.keys(),
                map(sides.__getitem__, self.on_device.tolist()),
                is_user.tolist(),
                self.of_kinds(Kind.CALL).tolist(),
                self.is_async.tolist(),
                repeat(""),
                repeat(""),
                map(list, repeat(())),
                np.where(is_user, USER_SCOPE, 0).tolist(),
                (Parent(names[at]) if at >= 0 else None for at in self.parent_label.tolist()),
                repeat(()),
                self.is_partial.tolist(),
            )
        )

    def overall(self) -> Overall:
        on_device, flops, names = self.on_device, self.cost("flops"), self.keys()
        for row in np.flatnonzero(self.is_partial).tolist():
            names[row] = marked_partial(names[row])
        return Overall(
            rows=len(self),
            # These are added as Python's integers, which cannot overflow.
            host_ns=sum(self.cost("self_ns")[~on_device].tolist()),
            device_ns=sum(self.cost("self_device_ns")[on_device].tolist()),
            has_device_time=bool((self.cost("self_device_ns") > 0).any()),
            has_device_memory=bool((self.cost("self_device_memory_usage") > 0).any()),
            fewest_flops=min(flops[flops > 0].tolist(), default=0),
            widest_name=widest(names),
        )

    def order(self, sort_by: str | None, count: int = -1) -> Int64s:
        """The first `count` rows, or all if it is negative, as `sorted_rows` would order them."""
        count = len(self) if count < 0 else min(count, len(self))
        key = sort_by if sort_by is None else sort_key(sort_by)
        if key == "key":
            keys = self.keys()
            ordered = sorted(range(len(keys)), key=keys.__getitem__, reverse=True)
            return np.array(ordered[:count], np.int64)
        if key is None or not count or (values := self._attribute(key)) is None:
            return np.arange(count)
        # Negating the smallest integer would overflow, but inverting its bits does not.
        values = -values if values.dtype == np.float64 else ~values
        leading = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
        return leading[np.argsort(values[leading], kind="stable")[:count]]

    def _attribute(self, key: str) -> NDArray[Any] | None:
        """Numbers that sort as this attribute of the rows does, or None if all rows are alike."""
        if key == "scope":
            return self.of_kinds(*_USER_KINDS)
        if (measure := SORT_KEYS[key]) is None:
            return None
        values = self.cost(measure.column)
        if key in COST_NAMES:
            return values
        if "cpu" in key:
            values = np.where(self.on_device, 0, values)
        # Beyond 2**53, NumPy would round twice where Python rounds once.
        is_exact = max(int(values.max()), -int(values.min())) <= 2**53
        times = (values if is_exact else values.astype(object)) / 1000
        times = times.astype(np.float64)
        if not measure.is_per_call:
            return times
        calls = self.cost("count")
        return np.where(calls != 0, times / np.maximum(calls, 1), 0.0)
