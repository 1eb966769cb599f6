"""ROCm states a copy's size only on the call that launched it."""

import numpy as np

from tickline._model.columns import Sparse
from tickline._model.kinds import LAUNCH_KINDS, Extra, Kind
from tickline._model.launches import device_links
from tickline._model.trace import Timeline


def with_sizes_from_launches(timeline: Timeline) -> tuple[Timeline, int]:
    """Move sizes from launch calls to the copies that lack one. Also says how many those are."""
    spans = timeline.spans
    sizes = spans.extra(Extra.BYTES)
    on_launch = timeline.labels_of(*LAUNCH_KINDS)[spans.label[sizes.rows]]
    if not on_launch.any():
        return timeline, 0

    links = device_links(timeline)
    is_copy = timeline.labels_of(Kind.DEVICE_COPY)[spans.label[links.tasks]] & links.matched
    copies, launches = links.tasks[is_copy], links.launches[is_copy]
    unanswered = ~np.isin(launches, launches[sizes.at(copies) >= 0]) & (sizes.at(launches) >= 0)
    copies, launches = copies[unanswered], launches[unanswered]
    # Where one call was carried out as several copies, its size counts once.
    given = np.zeros(len(copies), np.int64)
    first = np.unique(launches, return_index=True)[1]
    given[first] = sizes.at(launches[first])

    own = sizes.where(~on_launch)
    rows, values = np.append(own.rows, copies), np.append(own.values, given)
    order = np.argsort(rows)
    sized = spans.with_extra(Extra.BYTES, Sparse(rows[order], values[order]))
    return timeline.replace(spans=sized), len(copies)
