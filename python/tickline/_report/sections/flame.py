"""Flame graphs: the host's spans, added up by their chain of names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tickline import _kernels
from tickline._analysis.costs import SpanCosts
from tickline._model.columns import Int32s, Int64s
from tickline._report.limits import Limits
from tickline._report.name_table import name_table

_MEASURES = {"Host time": "self_ns", "Device time launched": "self_device_ns"}
_MOST_DEPTH = 200


class Flames:
    """A frame's width is its self time plus its descendants', which fits even if spans cross."""

    def __init__(self) -> None:
        self._names: Sequence[str] = ()
        self._parent = self._name = np.empty(0, np.int32)  # of each frame
        self._sums: dict[str, Int64s] = {}

    def add(self, costs: SpanCosts) -> None:
        name = costs.name_ids[costs.timeline.spans.label]
        name[costs.tree.outside] = name[costs.folded] = -1
        parent, known = costs.parent, len(self._parent)
        if known:  # as the first rows, the earlier frames keep their numbers
            parent = np.append(self._parent, np.where(parent < 0, parent, parent + np.int32(known)))
            name = np.append(self._name, name)
        path, links = _kernels.number_paths(parent, name)
        self._names, (self._parent, self._name) = costs.names, np.ascontiguousarray(links.T)
        for column in {"count", *_MEASURES.values()} & {*costs.columns, *self._sums}:
            sums = np.zeros(len(links), np.int64)
            if column in costs.columns:
                sums = _kernels.sum_by(path[known:], costs.columns[column], len(links))
            sums[:known] += self._sums.get(column, 0)
            self._sums[column] = sums

    def draw(self, limits: Limits) -> tuple[list[dict[str, Any]], list[str]]:
        return _draw(self._parent, self._name, self._names, self._sums, limits)


def _draw(
    parent: Int32s, name: Int32s, all_names: Sequence[str], sums: dict[str, Int64s], limits: Limits
) -> tuple[list[dict[str, Any]], list[str]]:
    depth, count = _depths(parent), sums["count"]
    flames, reductions = [], []
    for title, column in _MEASURES.items():
        if (own := sums.get(column)) is None:
            continue
        total = _kernels.sum_up(parent, own)
        # A parent is as wide as any child and comes before it, so none is kept without its parent.
        widest = np.argsort(-total, kind="stable")[: np.count_nonzero(total)]
        kept = widest[depth[widest] < _MOST_DEPTH][: limits.frames]
        if not len(kept):
            continue
        if len(kept) < len(widest):
            reductions.append(f"{title}: {len(kept):,} of {len(widest):,} frames are drawn.")
        place = np.full(len(parent) + 1, -1)
        place[kept] = np.arange(len(kept))
        names, named = name_table(all_names, name[kept], total[kept], limits.names // 2)
        frames = {"parent": place[parent[kept]], "total": total[kept], "self": own[kept]}
        flames.append(
            {key: values.tolist() for key, values in (frames | {"count": count[kept]}).items()}
            | {"title": title, "names": names, "name": named, "whole": int(own.sum())}
        )
    return flames, reductions


def _depths(parent: Int32s) -> Int64s:
    """Each node's depth, by pointer jumping. The extra last entry stands for "no parent"."""
    above = np.append(parent, [-1])
    depth: Int64s = (above >= 0).astype(np.int64)
    while (above >= 0).any():
        depth, above = depth + depth[above], above[above]
    return depth[:-1]
