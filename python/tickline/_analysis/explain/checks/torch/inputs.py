"""Operators whose inputs make them slow: float64, and batches of one."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tickline import _kernels
from tickline._analysis.backward import backward_labels
from tickline._analysis.explain.diagnosis import Diagnosis, Remedy, largest, mostly_in
from tickline._analysis.explain.generation import generates
from tickline._analysis.explain.lines import lines_of, rows_on, samples_in, seen_during, times_of
from tickline._analysis.names import labels_matching, operator_labels
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._analysis.sliced_run import summed
from tickline._analysis.slices import Slice
from tickline._model.columns import Int64s
from tickline._model.kinds import Kind
from tickline._model.operator_inputs import classify, flat_shapes
from tickline._text.phrases import percent

# A CPU's vector holds half as many numbers of float64, and they take twice the bandwidth.
_FLOAT32_FACTOR = 0.5
_LAYERS = re.compile(r"^aten::(linear|conv[123]d)$")
_FEWEST_CALLS = 200
# A layer on one long sequence or one large image keeps a core as busy as it does on a batch.
_FEW_ROWS, _BRIEF_LAYER_NS, _BRIEF_STEP_NS = 32, 250_000, 20_000_000
_TAKES_SAMPLE, _MAKES_BATCH = re.compile(r"^aten::select$"), re.compile(r"^aten::stack$")


def _in_float64(run: Run, part: Slice) -> Int64s:
    """The outermost operators that have such an input."""
    group, has_double = classify(
        part.timeline, "Input type", lambda x: type(x) is list and "double" in x
    )
    is_double = np.array(has_double)[group] & run.own_tracks[part.spans.track]
    if not is_double.any():
        return np.flatnonzero(is_double)
    is_double &= (
        operator_labels(run.head)[part.spans.label] & ~backward_labels(run.head)[part.spans.label]
    )
    nearest = np.append(_kernels.nearest_member(part.tree.parent, is_double), np.int32(-1))
    return part.own(np.flatnonzero(is_double & (nearest[part.tree.parent] < 0)))


def float64_in(run: Run, part: Slice) -> tuple[Counter[str], Int64s]:
    rows = _in_float64(run, part)
    times = run.detail.time_of(part, rows) if len(rows) else rows
    return part.by_name(times, rows), samples_in(run, part, rows)


def precision(run: Run) -> Iterator[Diagnosis]:
    by_name, seen = zip(*run.measured(float64_in), strict=True)
    if not (times := +summed(by_name)):
        return
    share, evidence = percent(times.total(), run.steady_ns), largest(times)

    def change(part: Slice) -> Change:
        return Change.of_spans(part.spans, _in_float64(run, part))._replace(factor=_FLOAT32_FACTOR)

    yield Diagnosis(
        "precision",
        share,
        f"Operators in float64 took {share} of {run.steady_name}{mostly_in(evidence)}.",
        "Unless that precision is needed, convert the data and the model with .float(). NumPy's "
        "arrays are float64 by default.",
        int(times.total() * (1 - _FLOAT32_FACTOR)),
        evidence,
        remedy=Remedy("Computing in float32", change, needs_operators=True),
        lines=lines_of(run, times_of(run, seen), times.total()),
    )


class Batches(NamedTuple):
    counts: Counter[str]
    by_code: Counter[str]  # the time of the layers that had a batch of one
    seen: Int64s  # the samples that were taken in those


def batches_in(run: Run, part: Slice) -> Batches:
    spans, head = part.spans, run.head

    def rows_of(pattern: re.Pattern[str]) -> Int64s:
        rows = part.rows(labels_matching(head, pattern, Kind.OPERATOR))
        return rows[run.own_tracks[spans.track[rows]]]

    group, shapes = classify(part.timeline, "Input Dims", flat_shapes)
    first: list[tuple[int, ...]] = [shape[0] if shape else () for shape in shapes]
    is_one = np.array([len(x) == 1 or (len(x) > 1 and x[0] == 1) for x in first])
    is_short = np.array([len(x) < 4 and math.prod(x[:-1]) <= _FEW_ROWS for x in first])
    layers = rows_of(_LAYERS)
    small = layers[
        is_one[group[layers]]
        & (is_short[group[layers]] | (spans.duration[layers] < _BRIEF_LAYER_NS))
    ]
    counts = Counter(
        small=len(small),
        small_ns=int(spans.duration[small].sum()),
        layers_ns=int(spans.duration[layers].sum()),
        samples_taken=int(run.loading.covers(spans.start[rows_of(_TAKES_SAMPLE)]).sum()),
        batches_made=int(run.loading.covers(spans.start[rows_of(_MAKES_BATCH)]).sum()),
    )
    times = run.detail.time_of(part, small) if len(small) else small
    return Batches(counts, part.by_code(times, small), samples_in(run, part, small))


def small_batches(run: Run) -> Iterator[Diagnosis]:
    parts = run.measured(batches_in)
    counts, by_code = summed(x.counts for x in parts), +summed(x.by_code for x in parts)
    seen, cost = times_of(run, [x.seen for x in parts]), by_code.total()
    by_shapes = counts["small"] >= _FEWEST_CALLS and not generates(run)
    by_shapes &= 2 * counts["small_ns"] > counts["layers_ns"]
    # Without shapes, a loader that indexes no more often than it stacks has one sample in a batch.
    by_loader = _FEWEST_CALLS <= counts["samples_taken"] <= counts["batches_made"]
    by_loader &= run.steady_ns < _BRIEF_STEP_NS * run.steady_steps
    if not (by_shapes or by_loader):
        return
    if run.steps is not None and (by_loader or cost):
        cost = run.steady_ns
        seen = seen if seen.any() else seen_during(run, run.main_threads, run.steady)
    elif lines := lines_of(run, seen):
        cost = max(cost, int((run.activity.run_ns * rows_on(run, lines[0])).sum()))
    share = percent(cost, run.steady_ns)
    yield Diagnosis(
        "small_batches",
        share,
        f"The model runs on one sample at a time, which took {share} of {run.steady_name}. "
        "Each call pays Python's overhead, and reads all of the weights.",
        "Pass it batches of 32 or more samples.",
        cost,
        largest(by_code),
        lines=lines_of(run, seen, cost),
    )


CHECKS, MEASURES = (precision, small_batches), (float64_in, batches_in)
