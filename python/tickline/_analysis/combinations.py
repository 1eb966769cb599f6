"""Groups rows by several columns at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickline._model.columns import Int32s


def combinations(*columns: NDArray[Any]) -> tuple[Int32s, list[tuple[int, ...]]]:
    """The distinct combinations of these integer columns, in order, and which one each row has."""
    number = np.zeros(len(columns[0]), np.int64)
    first = number
    for column in columns:
        values, position = np.unique(column, return_inverse=True)
        joined = number * len(values) + position
        _, first, number = np.unique(joined, return_index=True, return_inverse=True)
    found = zip(*(column[first].tolist() for column in columns), strict=True)
    return number.astype(np.int32), list(found)
