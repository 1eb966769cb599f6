"""The names that a page's drawings refer to by number."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickline._report.wording import shown

LEFT_OUT = "(name left out)"


def name_table(
    names: Sequence[str], ids: NDArray[Any], weights: NDArray[Any], most: int
) -> tuple[list[str], list[int]]:
    """The heaviest of the names that `ids` use, and each id's place among them."""
    used, position = np.unique(ids, return_inverse=True)
    kept = np.argsort(-np.bincount(position, weights), kind="stable")[:most]
    place = np.full(len(used), len(kept))
    place[kept] = np.arange(len(kept))
    table = [shown(names[index]) for index in used[kept].tolist()]
    return table + [LEFT_OUT] * (len(kept) < len(used)), place[position].tolist()
