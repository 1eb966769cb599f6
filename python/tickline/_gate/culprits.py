"""Where the added time went."""

from __future__ import annotations

from dataclasses import dataclass

from tickline._analysis.diff_names import function_in
from tickline._gate.comparison import Comparison
from tickline._gate.intervals import Estimate

# Names that add less than this share of the largest addition are not worth a reader's time.
_LEAST_SHARE = 0.1
_MOST_SHOWN = 10
# Only names with this share of all self time share out alpha, or thousands of tiny ones would.
_SIZEABLE = 0.01


@dataclass(frozen=True)
class Culprit:
    """Self times, so that a span is not blamed for its children. A new name has no estimate."""

    name: str
    baseline_ns: int
    candidate_ns: int
    added_ns: int
    estimate: Estimate | None
    traced: bool

    @property
    def sure(self) -> bool:
        return self.estimate is None or self.estimate.low > 1


def find_culprits(timed: Comparison, traced: Comparison, alpha: float) -> list[Culprit]:
    """Marked spans lead, being what the user named, unless a function says more."""
    spans = _slower(timed, timed.names, alpha / 2, is_traced=False)
    functions = {name for name in traced.names - timed.names if function_in(name)}
    calls = _slower(traced, functions, alpha / 2, is_traced=True)
    if spans and calls and (not explains(spans[0], timed) or _is_sharper(calls[0], spans[0])):
        return [calls[0], *spans, *calls[1:]]
    return [*spans, *calls]


def explains(culprit: Culprit, timed: Comparison) -> bool:
    """Whether it accounts for a good part of what the whole run gained."""
    before = timed.typical(None, timed.total)[0]
    return 3 * culprit.added_ns >= before * (timed.estimate(None, timed.total, 0.5).ratio - 1)


def _is_sharper(function: Culprit, span: Culprit) -> bool:
    """As when one span encloses the whole program, and one function in it has slowed."""
    if not (function.estimate and span.estimate and function.sure):
        return False
    is_smaller = 2 * function.baseline_ns < span.baseline_ns
    return is_smaller and 2 * function.added_ns > span.added_ns


def _slower(runs: Comparison, names: set[str], alpha: float, is_traced: bool) -> list[Culprit]:
    times = {name: runs.typical(name, "self_ns") for name in names}
    least = _SIZEABLE * sum(map(max, times.values()))
    sizeable = [name for name, pair in times.items() if max(pair) > least]
    culprits = []
    for name in sizeable:
        before, after = times[name]
        estimate = runs.estimate(name, "self_ns", alpha / len(sizeable)) if before else None
        added = round(before * (estimate.ratio - 1)) if estimate else after
        culprits.append(Culprit(name, before, after, added, estimate, is_traced))
    # Time that only passed to a new helper is no addition, so what the others lost is taken off.
    freed = -sum(culprit.added_ns for culprit in culprits if culprit.added_ns < 0)

    def weight(culprit: Culprit) -> int:
        return culprit.added_ns - (0 if culprit.estimate else min(freed, culprit.added_ns - 1))

    culprits.sort(key=lambda culprit: (-weight(culprit), culprit.name))
    enough = _LEAST_SHARE * max([0, *map(weight, culprits)])
    return [culprit for culprit in culprits if weight(culprit) > enough][:_MOST_SHOWN]
