"""From the scanner's table of labels to the trace's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tickline import _kernels
from tickline._model.kinds import CATEGORIES, Kind
from tickline._model.labels import Labels, Style


def labels_of(
    scanned: _kernels.ScannedTables, texts: Sequence[str | None], rules: Sequence[_kernels.Rule]
) -> Labels:
    """`texts` has None at its end, so that id -1 reads as absent."""
    keys = scanned["labels"].view(np.int32).reshape(-1, 5)
    names = [texts[text_id] or "" for text_id in keys[:, 0].tolist()]
    # The rule, category, phase and detail. Sorting brings the labels of each style together.
    others = np.array([scanned["label_rules"], *keys.T[1:4]])
    order = np.lexsort(others)
    others = others.take(order, axis=1)
    is_first = np.ones(len(keys), bool)
    is_first[1:] = (others[:, 1:] != others[:, :-1]).any(axis=0)
    style_ids = np.empty(len(keys), np.int32)
    style_ids[order] = is_first.cumsum(dtype=np.int32) - 1
    styles = [
        _style(Kind(rules[rule].kind), texts[category], texts[phase], texts[detail])
        for rule, category, phase, detail in others[:, is_first].T.tolist()
    ]
    labels = Labels(names, style_ids, styles)

    # A counter may have several series. Viewers name each one after the counter and its key.
    for index in np.flatnonzero(labels.kinds == Kind.COUNTER).tolist():
        if (series := texts[keys[index, 3]]) not in (None, "value"):
            names[index] += f" {series}"
    return labels


def _style(kind: Kind, category: str | None, phase: str | None, detail: str | None) -> Style:
    category = category or ""
    given = None if category == CATEGORIES[kind] else category
    return (kind, given, None, None) if kind == Kind.COUNTER else (kind, given, detail, phase)
