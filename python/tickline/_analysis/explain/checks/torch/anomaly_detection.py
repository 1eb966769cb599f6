"""Autograd's anomaly detection, left on."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from tickline._analysis.explain.diagnosis import Diagnosis, on_lines
from tickline._analysis.explain.lines import lines_of, samples_in, times_of
from tickline._analysis.names import labels_matching
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.threads.frames import any_frame_is
from tickline._model.columns import Int64s
from tickline._model.kinds import Kind
from tickline._text.phrases import percent

_CHECKS_FOR_NAN = re.compile(r"^aten::(isnan|_is_any_true)$")


def checks_in(run: Run, part: Slice) -> tuple[int, Int64s]:
    """The steady time of the engine's checks of each node's outputs, and the samples in them."""
    rows = part.rows(labels_matching(run.head, _CHECKS_FOR_NAN, Kind.OPERATOR))
    if len(rows):
        engine = part.backward.rows
        rows = rows[np.isin(part.tree.parent[rows], engine)]
        # A hook of the user's may check a few gradients, but the engine checks them all.
        rows = rows if len(rows) >= len(engine) else rows[:0]
    return run.detail.cost_of(part, rows) if len(rows) else 0, samples_in(run, part, rows)


def anomaly_detection(run: Run) -> Iterator[Diagnosis]:
    """It also slows every operator by an amount that no span shows, so no saving is predicted."""
    costs, seen = zip(*run.measured(checks_in), strict=True)
    cost, times = sum(costs), times_of(run, seen)
    if len(run.samples):
        # Each node keeps the stack on which it was made, which autograd gets from this module.
        formats = any_frame_is(
            run.samples, lambda x: (x.file, x.function) == ("torch/fx/traceback.py", "format_stack")
        )
        formatting = run.activity.time_in(run.steady) * formats
        cost, times = cost + int(formatting.sum()), times + formatting
    if not cost:
        return
    share = percent(cost, run.steady_ns)
    message = (
        "Autograd's anomaly detection is on. Keeping a stack for every operator, and checking "
        f"every gradient for NaN, took at least {share} of {run.steady_name}."
    )
    advice = "Turn it off unless you are debugging: look for detect_anomaly in your code."
    yield on_lines(
        run, "anomaly_detection", share, message, advice, cost, lines_of(run, times, cost)
    )


CHECKS, MEASURES = (anomaly_detection,), (checks_in,)
