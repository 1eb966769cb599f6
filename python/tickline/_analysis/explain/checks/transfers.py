"""Time that the host spends moving data: its collectives, and its copies."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tickline._analysis.backward import backward_passes
from tickline._analysis.collectives import host_collectives
from tickline._analysis.explain.bar import SHARE
from tickline._analysis.explain.blame import by_code, by_name, time_by_code
from tickline._analysis.explain.diagnosis import Diagnosis, largest, mostly_in
from tickline._analysis.explain.lines import lines_during, lines_of, samples_in, times_of
from tickline._analysis.explain.wording import brief
from tickline._analysis.intervals import Union, union_of, union_of_rows
from tickline._analysis.names import labels_matching, largest_first, optimizer_step_labels
from tickline._analysis.run import Run
from tickline._analysis.sliced_run import summed
from tickline._analysis.slices import Slice
from tickline._model.columns import Int64s
from tickline._model.kinds import Kind
from tickline._model.trace import rows_labelled
from tickline._text.phrases import percent

_HOST_COLLECTIVE_SHARE = 0.35  # every job on CPUs waits for its gradients for a while
_OPERATOR_SHARE = 0.3
_COPY_OPERATORS = re.compile(r"^aten::(to|_to_copy|copy_|clone|contiguous|cat|concat|stack)$")
_REDUCES = re.compile(r"all_?reduce|reduce_scatter")

ASK_ALL_RANKS = " If it is waiting for a slower rank, explain all the ranks together."
SEND_LESS = (
    "Send less, or less often, as with larger buckets, gradient accumulation or compression, or "
    f"overlap it with compute.{ASK_ALL_RANKS}"
)
NO_SYNC = "Run all but the last micro-batch, with its forward pass, under `with model.no_sync():`."


def exposed_communication(run: Run) -> Iterator[Diagnosis]:
    rows = run.rows(host_collectives(run.head))
    if not len(rows):
        return
    # Only operators tell waiting for a collective from working beside it.
    waiting = run.in_collectives & run.detail.periods
    if run.steps is None:  # the first collective waits for the other ranks to start
        waiting -= union_of_rows(run.spans, rows[[np.argmin(run.spans.start[rows])]])
    if (cost := _scaled_up(run, waiting)) >= _HOST_COLLECTIVE_SHARE * run.steady_ns > 0:
        # The collectives' own threads are left out, or the wait would count twice.
        threads = np.setdiff1d(run.main_threads, run.spans.track[rows])
        times = time_by_code(run, threads, waiting)
        evidence = largest(Counter({k: v * cost // waiting.length for k, v in times.items()}))
        kinds = by_name(run, waiting.overlap(run.spans.start[rows], run.spans.end(rows)), rows)
        kind, share = kinds.most_common(1)[0][0], percent(min(cost, run.steady_ns), run.steady_ns)
        message = f"Waiting for {kind} took {share} of {run.steady_name}{mostly_in(evidence)}."
        lines = lines_during(run, threads, waiting, cost)
        # Collectives on the host take cores too, so there is no saying how much could be hidden.
        yield Diagnosis(
            "exposed_communication", share, message, SEND_LESS, cost, evidence, [kind], lines=lines
        )


def frequent_collectives(run: Run) -> Iterator[Diagnosis]:
    """Gradients that are reduced after a backward pass which no update follows."""
    spans = run.spans
    rows = run.rows(host_collectives(run.head) & labels_matching(run.head, _REDUCES, *Kind))
    if not len(rows):
        return
    needless, each = accumulating(run)
    waiting = run.in_collectives & run.detail.periods & needless & union_of_rows(spans, rows)
    if not (cost := _scaled_up(run, waiting)):
        return
    share, threads = percent(cost, run.steady_ns), np.setdiff1d(run.main_threads, spans.track[rows])
    yield Diagnosis(
        "frequent_collectives",
        share,
        f"The ranks reduce in each of the {each} backward passes of a step. Waiting for that in "
        f"all but the last took {share} of {run.steady_name}.",
        NO_SYNC,
        cost,
        largest(time_by_code(run, threads, waiting)),
        lines=lines_during(run, threads, waiting, cost),
    )


def accumulating(run: Run) -> tuple[Union, int]:
    """From each backward pass that no update follows up to the next, and the passes in a step."""
    spans = run.spans
    updates = np.sort(spans.start[run.rows(optimizer_step_labels(run.head))])
    nodes, begins = backward_passes(run.outline)
    passes = np.sort(spans.start[nodes[begins & run.own_tracks[spans.track[nodes]]]])
    accumulates = (np.diff(updates.searchsorted(passes)) == 0) & (len(updates) > 0)
    each = round(len(passes) / max(len(passes) - accumulates.sum(), 1))
    return union_of(passes[:-1][accumulates], passes[1:][accumulates]), each


def _scaled_up(run: Run, periods: Union) -> int:
    return int(run.detail.scaled_up(lambda x: x.overlap(periods.start, periods.end)).sum())


def copying(run: Run) -> Iterator[Diagnosis]:
    rows = run.rows(run.head.labels_of(Kind.HOST_COPY))
    cost = union_of_rows(run.spans, rows).shared_with(run.steady)
    if cost >= SHARE * run.steady_ns > 0:
        times = run.steady.overlap(run.spans.start[rows], run.spans.end(rows))
        seen = samples_in(run, run.landmarks, rows)
        marked = _Copies(cost, by_code(run, times, rows), by_name(run, times, rows), seen)
        yield _host_copies(run, marked)
    costs, callers, operators, samples = zip(*run.measured(operator_copies), strict=True)
    if sum(costs) >= _OPERATOR_SHARE * run.steady_ns > 0:
        found = _Copies(sum(costs), summed(callers), summed(operators), np.concatenate(samples))
        yield _host_copies(run, found)


class _Copies(NamedTuple):
    cost: int
    by_code: Counter[str]
    by_name: Counter[str]
    seen: Int64s  # the samples that were taken in them


def _copy_operators(run: Run, part: Slice) -> Int64s:
    rows = rows_labelled(part.spans, labels_matching(run.head, _COPY_OPERATORS, Kind.OPERATOR))
    if run.devices or not len(rows):
        return rows[:0]
    rows = rows[(part.outermost_operator[rows] == rows) & run.own_tracks[part.spans.track[rows]]]
    return np.delete(rows, run.loading.covers(part.spans.start[rows]))


def operator_copies(run: Run, part: Slice) -> _Copies:
    rows = part.own(_copy_operators(run, part))
    times, cost = run.detail.time_of(part, rows), run.detail.cost_of(part, rows)
    seen = samples_in(run, part, rows)
    return _Copies(cost, part.by_code(times, rows), part.by_name(times, rows), seen)


def _host_copies(run: Run, found: _Copies) -> Diagnosis:
    """How much of the copying is needed all the same is not known, and so neither is a saving."""
    evidence, share = largest(found.by_code), percent(found.cost, run.steady_ns)
    kind = largest_first(found.by_name)[0][0]
    return Diagnosis(
        "copies",
        share,
        f"Copying ({brief(kind)}) took {share} of {run.steady_name}{mostly_in(evidence)}.",
        "Copy once, outside the loop, or use a view or a buffer that is allocated beforehand.",
        found.cost,
        evidence,
        [kind],
        lines=lines_of(run, times_of(run, [found.seen]), found.cost),
    )


CHECKS, MEASURES = (frequent_collectives, exposed_communication, copying), (operator_copies,)
