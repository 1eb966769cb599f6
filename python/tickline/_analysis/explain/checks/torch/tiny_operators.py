"""A Python loop that issues a mass of operators, each too small to be worth its overhead."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tickline._analysis.explain.blame import caller_of
from tickline._analysis.explain.diagnosis import Diagnosis, largest, mostly_in
from tickline._analysis.explain.generation import generates
from tickline._analysis.explain.lines import lines_of, samples_in, times_of
from tickline._analysis.explain.wording import brief
from tickline._analysis.names import NO_SPAN, optimizer_labels
from tickline._analysis.run import Run
from tickline._analysis.sliced_run import summed
from tickline._analysis.slices import Slice
from tickline._analysis.tasks import group_rows
from tickline._analysis.threads.frames import inside_users_line, package_of
from tickline._model.columns import NO_ROWS, Int64s
from tickline._text.phrases import percent

_TINY_NS = 25_000
# A loop shows as one operator that is repeated this often in a step, or in a run without steps.
_REPEATS_IN_STEP, _REPEATS_IN_RUN = 32, 1000
_OPERATORS_IN_STEP = 64


class Tally(NamedTuple):
    """The tiny operators of each of the user's functions, by name."""

    times: Counter[str]
    counts: Counter[tuple[str, str]]  # by function and operator
    seen: Int64s  # the samples that were taken in one, or just after it


def tally(run: Run, part: Slice) -> Tally:
    """An operator costs its own time, the Python before the next one, and its backward node."""
    found = Tally(Counter(), Counter(), NO_ROWS)
    spans, backward = part.spans, part.backward
    is_outermost = part.outermost_operator == np.arange(len(spans))
    is_outermost &= ~backward.is_inside & (part.tree.inside(optimizer_labels(run.head)) < 0)
    rows = part.own(np.flatnonzero(is_outermost & run.own_tracks[spans.track]))
    pause = np.append(spans.start[rows[1:]] - spans.end(rows[:-1]), 0)[: len(rows)]
    cost = np.zeros(len(spans), np.int64)
    duration = spans.duration - run.detail.overhead_inside(part)
    cost[rows] = duration[rows] + np.clip(pause, 0, _TINY_NS)
    end = spans.end() + (cost - duration)
    linked = (backward.forward >= 0) & backward.is_outermost
    makers = part.outermost_operator[backward.forward[linked]]
    cost += part.tree.add_at(makers, duration[backward.rows[linked]])

    rows = rows[spans.duration[rows] <= _TINY_NS]
    rows = rows[(run.detail.periods - run.loading).covers(spans.start[rows])]
    weights = run.detail.weights(spans.start[rows])
    issuers = spans.label[part.responsible[rows]]
    issuers = np.where(run.is_users[issuers], issuers, len(run.names))
    names = [*run.names, NO_SPAN]
    pairs = issuers.astype(np.int64) * len(names) + spans.label[rows]
    for pair, group in group_rows(pairs):
        issuer, operator = (names[label] for label in divmod(pair, len(names)))
        found.times[issuer] += int(cost[rows[group]] @ weights[group])
        found.counts[issuer, operator] += round(weights[group].sum())
    return found._replace(seen=samples_in(run, part, rows, end[rows]))


def tiny_operators(run: Run) -> Iterator[Diagnosis]:
    tallies = run.measured(tally)
    found = Tally(summed(x.times for x in tallies), summed(x.counts for x in tallies), NO_ROWS)
    seen = times_of(run, (x.seen for x in tallies))
    steps = run.steady_steps
    least = _REPEATS_IN_STEP * steps if steps else _REPEATS_IN_RUN
    looping = {issuer for (issuer, _), count in found.counts.items() if count >= least}
    times = Counter({issuer: found.times[issuer] for issuer in looping})
    count = sum(count for (issuer, _), count in found.counts.items() if issuer in looping)
    cost = min(times.total(), run.steady_ns)
    if cost <= 0 or count < _OPERATORS_IN_STEP * steps:
        return
    if generates(run) or _is_a_librarys_loop(run, seen, least):
        return
    evidence, share = largest(times), percent(cost, run.steady_ns)
    first = evidence[0].name
    operator = max(
        (n, operator) for (issuer, operator), n in found.counts.items() if issuer == first
    )
    many = f"{count // steps:,} tiny operators a step" if steps else f"{count:,} tiny operators"
    if run.detail.is_partial and not steps:
        many = f"Roughly {round(count, 1 - len(str(count))):,} tiny operators"
    yield Diagnosis(
        "tiny_operators",
        share,
        f"{many}, such as {brief(operator[1])}, took {share} of {run.steady_name}"
        f"{mostly_in(evidence)}.",
        "Replace the Python loop with operators on whole tensors or batches.",
        cost,
        evidence,
        caller_of(run, first),
        lines=lines_of(run, seen, cost),
    )


def _is_a_librarys_loop(run: Run, seen: Int64s, repeats: int) -> bool:
    """Whether a library other than torch issues them, and no loop of the user's has many turns."""
    if not seen.any():
        return False
    known = {"torch", "tickline", *sys.stdlib_module_names}
    in_library = inside_users_line(run.samples, lambda frame: package_of(frame) not in known)
    turns = run.samples.turns[run.activity.is_main].clip(0).sum()
    return bool(2 * seen[in_library].sum() > seen.sum() and 5 * turns < repeats)


CHECKS, MEASURES = (tiny_operators,), (tally,)
