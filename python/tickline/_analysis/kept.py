"""The stretches of a run that `keep_slow` saved."""

import numpy as np

from tickline._analysis.intervals import Union, unsorted_union
from tickline._model.metadata import kept_stretches_in
from tickline._model.trace import Timeline


def kept_stretches(timeline: Timeline, pid: object = None) -> Union | None:
    """Those of one process, or of all. None if the whole run was kept."""
    if (listed := kept_stretches_in(timeline.metadata)) is None:
        return None
    # An export may have renumbered a process, and then those of all stand in.
    own = [x[1:] for x in listed if x[0] == pid] or [x[1:] for x in listed]
    start, end = np.array(own, np.int64).reshape(-1, 2).T - (timeline.origin_ns or 0)
    return unsorted_union(start, end)
