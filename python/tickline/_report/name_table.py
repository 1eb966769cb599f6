"""The names that a page's drawings refer to by number."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickline._text.cells import printable
from tickline._text.phrases import shown

LEFT_OUT = "(name left out)"


def page_name(name: str) -> str:
    """A name as the page has it. A click matches by this text, so a cut one gets a checksum."""
    text = shown(name)
    if text == printable(name):
        return text
    return f"{text} #{zlib.crc32(name.encode(errors='backslashreplace')):08x}"


def name_table(
    names: Sequence[str], ids: NDArray[Any], weights: NDArray[Any], most: int
) -> tuple[list[str], list[int]]:
    """A table of the `most` heaviest names that `ids` use, and each id's index in that table."""
    used, position = np.unique(ids, return_inverse=True)
    kept = np.argsort(-np.bincount(position, weights), kind="stable")[:most]
    place = np.full(len(used), len(kept))
    place[kept] = np.arange(len(kept))
    table = [page_name(names[index]) for index in used[kept].tolist()]
    if len(kept) < len(used):
        table.append(LEFT_OUT)
    return table, place[position].tolist()
