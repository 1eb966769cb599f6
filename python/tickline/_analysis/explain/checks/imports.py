"""Imports that the run then makes no use of."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tickline._analysis.explain.bar import FEWEST_SAMPLES, SHARE
from tickline._analysis.explain.diagnosis import Diagnosis, on_lines
from tickline._analysis.explain.lines import lines_of, spelt
from tickline._analysis.run import Run
from tickline._analysis.threads.frames import inside_users_line, package_of
from tickline._model.samples import Frame
from tickline._text.phrases import percent
from tickline._text.units import format_about, format_rounded


def unused_imports(run: Run) -> Iterator[Diagnosis]:
    listed, activity, samples = run.head.metadata.get("unused_packages"), run.activity, run.samples
    if not listed or run.lacks.died:  # it may have died before it came to use them
        return
    # The list is of one process, and a child may have used what its parent imported.
    if not isinstance(listed, list) or (activity.process != run.main_process).any():
        return
    is_importing = run.importing.covers(samples.start)
    used = set()
    for stack in np.unique(samples.stack[~is_importing]).tolist():
        used |= set(map(package_of, samples.frames_of(stack)))
    unused = set(map(str, listed)) - used

    def is_unused(frame: Frame) -> bool:
        return _imported_package(frame) in unused

    # Time goes only if every import that it is inside does, up to the user's line.
    is_needed = inside_users_line(samples, lambda x: x.is_import and not is_unused(x))
    times = samples.duration * (
        inside_users_line(samples, is_unused) & ~is_needed & activity.is_main
    )
    # Each sample counts as a whole sampling period, so their sum can exceed the imports' time.
    cost, whole = min(int(times.sum()), run.importing.length), run.whole.length
    if cost < SHARE * whole or activity.sightings(times) < FEWEST_SAMPLES:
        return
    lines, share = lines_of(run, times, cost), percent(cost, whole)
    message = (
        f"Imports that the run then made no use of took {share} of it, mostly {spelt(lines[0])}."
    )
    advice = (
        "Import it in the function that needs it, unless it is there for a side effect. That would "
        f"take the run from {format_rounded(whole)} to {format_about(whole - cost)}."
    )
    yield on_lines(run, "imports", share, message, advice, cost, lines)._replace(saving_ns=cost)


def _imported_package(frame: Frame) -> str:
    return frame.called.removeprefix("import ").partition(".")[0] if frame.is_import else ""


CHECKS = (unused_imports,)
