"""Flame graphs: the host's spans, added up by their chain of names."""

from __future__ import annotations

from typing import Any

import numpy as np

from tickline import _kernels
from tickline._model.columns import Int32s, Int64s
from tickline._report.analyses import Analyses
from tickline._report.limits import Limits
from tickline._report.name_table import name_table

_MEASURES = {"Host time": "self_ns", "Device time launched": "self_device_ns"}
_MOST_DEPTH = 200


def draw_flames(analyses: Analyses, limits: Limits) -> tuple[list[dict[str, Any]], list[str]]:
    """A frame's width is its self time plus its descendants', which fits even if spans cross."""
    costs = analyses.costs
    ids: dict[str, int] = {}
    name = np.fromiter((ids.setdefault(name, len(ids)) for name in costs.names), np.int32)
    name = name[analyses.timeline.spans.label]
    name[costs.tree.outside] = name[costs.folded] = -1
    path, links = _kernels.number_paths(costs.parent, name)
    parent, name = np.ascontiguousarray(links.T)
    depth = _depths(parent)
    count = _kernels.sum_by(path, costs.columns["count"], len(links))

    flames, reductions = [], []
    for title, column in _MEASURES.items():
        if column not in costs.columns:
            continue
        own = _kernels.sum_by(path, costs.columns[column], len(links))
        total = _kernels.sum_up(parent, own)
        # A parent is as wide as any child and comes before it, so none is kept without its parent.
        widest = np.argsort(-total, kind="stable")[: np.count_nonzero(total)]
        kept = widest[depth[widest] < _MOST_DEPTH][: limits.frames]
        if not len(kept):
            continue
        if len(kept) < len(widest):
            reductions.append(f"{title}: {len(kept):,} of {len(widest):,} frames are drawn.")
        place = np.full(len(links) + 1, -1)
        place[kept] = np.arange(len(kept))
        names, named = name_table(list(ids), name[kept], total[kept], limits.names // 2)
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
