"""A trace that is much taken up by what a device costs only once."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tickline._analysis.devices.graphs import is_only_capture
from tickline._analysis.explain.bar import SHARE, least_cost
from tickline._analysis.explain.blame import time_by_code
from tickline._analysis.explain.diagnosis import Diagnosis, largest
from tickline._analysis.explain.lines import lines_during
from tickline._analysis.run import Run
from tickline._text.phrases import percent
from tickline._text.units import format_rounded

_WARM_UP = (
    "A long run pays this only once, and the other findings leave it out. To measure what lasts, "
    "run a few steps before the profile starts, or give its schedule warm-up steps."
)
_JOIN = (
    "This is a trace of graph capture, in which launches run nothing. Pass it with --graphs beside "
    "a trace of the replay, to see the operators behind those graphs."
)


def first_use(run: Run) -> Iterator[Diagnosis]:
    (paying, _, by_cause), whole = run.first_use, run.whole.length
    is_capture = is_only_capture(run)
    if paying.length < SHARE * whole and not is_capture:
        return
    cost, least = paying.length, int(np.ceil(least_cost(run)))
    # If later steps show the run without it, what lasts in those comes first.
    if run.steady_steps > 1 and paying.end[-1] <= run.steady.start[0]:
        cost = least
    share, threads = percent(paying.length, whole), np.flatnonzero(run.own_tracks)
    yield Diagnosis(
        "first_use",
        share,
        f"Setting the device up took {format_rounded(paying.length)}, which is {share} of the run. "
        "This is paid once, for work such as loading modules, tuning and the first allocations.",
        _JOIN if is_capture else _WARM_UP,
        max(cost, least),
        largest(by_cause),
        [x.name for x in largest(time_by_code(run, run.main_threads, paying))[:1]],
        lines=lines_during(run, threads, paying),
    )


CHECKS = (first_use,)
