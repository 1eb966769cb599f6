"""Values over time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickline._model.columns import Int64s


def turning_points(times: Int64s, values: NDArray[Any], most: int) -> Int64s:
    """Reduce a curve to the lowest, highest and last point of each period, so no peak is lost."""
    if len(times) <= most:
        return np.arange(len(times))
    stretch = (times - times[0]) // ((times[-1] - times[0]) // (most // 3) + 1)
    firsts = np.flatnonzero(np.diff(stretch, prepend=-1))
    sizes = np.diff(firsts, append=len(times))
    kept = [firsts[:1], firsts + sizes - 1]
    for extreme in (np.minimum, np.maximum):
        reached = np.flatnonzero(values == np.repeat(extreme.reduceat(values, firsts), sizes))
        kept.append(reached[np.searchsorted(reached, firsts)])
    return np.unique(np.concatenate(kept))
