"""Where the added time went."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from tickline._gate.comparison import Comparison
from tickline._gate.intervals import Estimate

# Names that add less than this share of the largest addition are not worth a reader's time.
_LEAST_SHARE = 0.1
_MOST_SHOWN = 10
# Only names with this share of all self time are tested. Dividing the error rate among thousands of
# tiny ones would leave every interval too wide.
_SIZEABLE = 0.01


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
    traced: bool = False

    @property
    def sure(self) -> bool:
        return self.estimate is None or self.estimate.low > 1


def find_culprits(
    timed: Comparison, traced: Comparison, alpha: float, over_limit: Collection[str | None]
) -> list[Culprit]:
    """Marked spans come first, because the user named them, unless a function is more precise."""
    spans = _ranked(_changes(timed, timed.names - timed.partial, alpha / 2, over_limit), over_limit)
    functions = traced.functions - timed.names - traced.partial
    calls = _ranked([replace(c, traced=True) for c in _changes(traced, functions, alpha / 2)])
    if spans and calls:
        is_sharper = calls[0].sure and _narrows(calls[0], spans[0])
        if is_sharper or (None in over_limit and not _explains(spans[0], timed)):
            return [calls[0], *spans, *calls[1:]]
    return [*spans, *calls]


def is_settled(culprits: Sequence[Culprit]) -> bool:
    """Whether more traced rounds would be unlikely to change who is named first."""
    if not culprits or culprits[0].traced:
        return bool(culprits and culprits[0].estimate and culprits[0].sure)
    return not any(each.traced and _narrows(each, culprits[0]) for each in culprits)


def _explains(culprit: Culprit, timed: Comparison) -> bool:
    """Whether it accounts for at least a third of the time that the whole run gained."""
    before = timed.typical(None, timed.total)[0]
    return 3 * culprit.added_ns >= before * (timed.estimate(None, timed.total, 0.5).ratio - 1)


def _narrows(function: Culprit, span: Culprit) -> bool:
    """Whether the function is much smaller than the span, and yet has most of its added time."""
    is_smaller = 0 < 2 * function.baseline_ns < span.baseline_ns
    return is_smaller and 2 * function.added_ns > span.added_ns


def _changes(
    runs: Comparison, names: set[str], alpha: float, always: Collection[str | None] = ()
) -> list[Culprit]:
    times = {name: runs.typical(name, "self_ns") for name in names}
    least = _SIZEABLE * sum(map(max, times.values()))
    sizeable = [name for name, pair in times.items() if max(pair) > least or name in always]
    changes = []
    for name in sizeable:
        before, after = times[name]
        estimate = runs.estimate(name, "self_ns", alpha / len(sizeable)) if before else None
        added = round(before * (estimate.ratio - 1)) if estimate else after
        changes.append(Culprit(name, before, after, added, estimate))
    return changes


def _ranked(changes: list[Culprit], over_limit: Collection[str | None] = ()) -> list[Culprit]:
    """Sorted by added time. A name that is over its own limit and surely slower comes first."""
    # A new function may only have taken time over from others, so the time that they lost is
    # subtracted from it.
    freed = -sum(change.added_ns for change in changes if change.added_ns < 0)
    weights = {c: c.added_ns if c.estimate else max(c.added_ns - freed, 1) for c in changes}
    enough = _LEAST_SHARE * max([0, *weights.values()])
    leading = {change for change in changes if change.name in over_limit and change.sure}
    culprits = [change for change in changes if change in leading or weights[change] > enough]
    return sorted(culprits, key=lambda c: (c not in leading, -weights[c], c.name))[:_MOST_SHOWN]
