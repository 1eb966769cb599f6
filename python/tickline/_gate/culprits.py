"""Where the added time went."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from tickline._gate.comparison import Comparison
from tickline._gate.intervals import LEAST_ROUNDS, Estimate, standard_error

# Names that add less than this share of the largest addition are not worth a reader's time.
_LEAST_SHARE = 0.1
_MOST_SHOWN = 10
# Only names with this share of all self time are tested. Dividing the error rate among thousands of
# tiny ones would leave every interval too wide.
_SIZEABLE = 0.01
# In ranking, this many standard errors of each change are put down to noise.
_NOISE_ERRORS = 2


@dataclass(frozen=True)
class Culprit:
    """A name whose self time grew. A new name has no estimate.

    Self time is used so that a span is not blamed for its children.
    """

    name: str
    baseline_ns: int
    candidate_ns: int
    added_ns: int
    estimate: Estimate | None
    traced: bool
    # The part of `added_ns` that neither noise nor a move from another name can explain.
    _weight_ns: int

    @property
    def sure(self) -> bool:
        return self.estimate is None or self.estimate.low > 1


def find_culprits(
    timed: Comparison, traced: Comparison, alpha: float, over_limit: Collection[str | None]
) -> list[Culprit]:
    """Marked spans come first, because the user named them, unless a function is more precise."""
    marked = timed.names - timed.partial
    spans = _ranked(_changes(timed, timed, marked, alpha / 2, over_limit), over_limit)
    functions = traced.functions - timed.names - traced.partial
    calls = _ranked(_changes(traced, timed, functions, alpha / 2))
    if spans and calls:
        is_sharper = calls[0].sure and _narrows(calls[0], spans[0])
        if is_sharper or (None in over_limit and not _explains(spans[0], timed)):
            return [calls[0], *spans, *calls[1:]]
    return [*spans, *calls]


def is_settled(culprits: Sequence[Culprit], traced_rounds: int) -> bool:
    """Whether more traced rounds would be unlikely to change who is named first."""
    if not culprits or culprits[0].traced:
        return bool(culprits) and culprits[0].sure and traced_rounds >= LEAST_ROUNDS
    return not any(each.traced and _narrows(each, culprits[0]) for each in culprits)


def _explains(culprit: Culprit, timed: Comparison) -> bool:
    """Whether it accounts for at least a third of the time that the whole run gained."""
    totals = timed.total_times
    return 3 * culprit.added_ns >= totals.typical[0] * (timed.estimate(totals, 0.5).ratio - 1)


def _narrows(function: Culprit, span: Culprit) -> bool:
    """Whether the function is new or much smaller than the span, yet has most of its added time."""
    added = function.added_ns if function.estimate else function._weight_ns
    return 2 * function.baseline_ns < span.baseline_ns and 2 * added > span._weight_ns


def _changes(
    runs: Comparison,
    timed: Comparison,
    names: set[str],
    alpha: float,
    always: Collection[str | None] = (),
) -> list[Culprit]:
    times = {name: runs.values(name, "self_ns") for name in names}
    typical = {name: values.typical for name, values in times.items()}
    least = _SIZEABLE * sum(map(max, typical.values()))
    sizeable = [name for name, pair in typical.items() if max(pair) > least or name in always]
    changes = []
    for name in sizeable:
        before, after = typical[name]
        estimate, added, weight = None, after, after
        if before:
            estimate = runs.estimate(times[name], alpha / len(sizeable))
            error = standard_error(*times[name], like=timed.total_times)
            added = round(before * (estimate.ratio - 1))
            weight = round(before * (_beyond_noise(estimate.ratio, error) - 1)) if after else added
        changes.append(Culprit(name, before, after, added, estimate, runs is not timed, weight))
    # A new name may only have taken time over from others, so what they lost is subtracted from it.
    freed = -sum(change._weight_ns for change in changes if change._weight_ns < 0)
    return [c if c.estimate else replace(c, _weight_ns=c.added_ns - freed) for c in changes]


def _beyond_noise(ratio: float, error: float) -> float:
    """The ratio, moved towards 1 by as much as noise could account for."""
    change = math.log(ratio)
    return math.exp(math.copysign(max(abs(change) - _NOISE_ERRORS * error, 0), change))


def _ranked(changes: list[Culprit], over_limit: Collection[str | None] = ()) -> list[Culprit]:
    """Sorted by weight. A name that is over its limit and surely slower comes first."""
    sizes = {c: c.added_ns if c.estimate else max(c._weight_ns, 1) for c in changes}
    enough = _LEAST_SHARE * max([0, *sizes.values()])
    leading = {change for change in changes if change.name in over_limit and change.sure}
    culprits = [change for change in changes if change in leading or sizes[change] > enough]
    culprits.sort(key=lambda c: (c not in leading, -max(c._weight_ns, 0), -sizes[c], c.name))
    return culprits[:_MOST_SHOWN]
