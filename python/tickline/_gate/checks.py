"""Checks the measurements against each limit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from tickline._gate.comparison import Comparison
from tickline._gate.intervals import Estimate
from tickline._gate.rules import Rules
from tickline._gate.runs import CannotCompareError, Side
from tickline._model.notes import Note, make_note


class Verdict(IntEnum):
    """The values are exit statuses."""

    PASS = 0
    REGRESSION = 1
    CANNOT_COMPARE = 2
    INCONCLUSIVE = 3


@dataclass(frozen=True)
class Check:
    """The check of one time or one exact number. Only a time has an `estimate` and a `limit`."""

    name: str | None  # None is the whole run
    measure: str
    baseline: int
    candidate: int
    verdict: Verdict
    estimate: Estimate | None = None
    limit: float = 1.0


class Checker:
    def __init__(self, baseline: Side, candidate: Side, rules: Rules) -> None:
        self.timed = Comparison(baseline, candidate, rules.drift, traced=False)
        self.traced = Comparison(baseline, candidate, rules.drift, traced=True)
        self.notes: list[Note] = []
        self._rules = rules
        self._sizes = ["copied_bytes"]
        if baseline.has_allocations and candidate.has_allocations:
            self._sizes.append("allocated_bytes")

    def checks(self) -> list[Check]:
        limits = self._time_limits()
        # The error rate is divided among the limits, so that gating more names raises no more false
        # alarms.
        alpha = (1 - self._rules.confidence) / max(len(limits), 1)
        times = [self._time_check(name, limit, alpha) for name, limit in limits.items()]
        return [*times, *dict.fromkeys(self._exact_checks())]

    def needs_calls(self) -> bool:
        """Whether an exact check names something that only a traced run can have."""
        patterns = (*self._rules.exact_count, *self._rules.exact_bytes)
        return any(p != "*" and not self.timed.matching(p) for p in patterns)

    def _time_limits(self) -> dict[str | None, float]:
        threshold = self._rules.threshold
        limits: dict[str | None, float] = {} if threshold is None else {None: threshold}
        # Wildcards go first, so that a name's own limit replaces theirs.
        for pattern in sorted(self._rules.limits, key=lambda pattern: "*" not in pattern):
            limit = self._rules.limits[pattern]
            if (limit := threshold if limit is None else limit) is None:
                raise CannotCompareError(make_note("no_limit", pattern=pattern))
            hint = "; only what is marked with tickline.span can be timed"
            for name in self._gated(pattern, self.timed, hint):
                if name in self.timed.old_names:
                    limits[name] = limit
                else:
                    self.notes.append(make_note("new_span", name=name))
        if not limits and self._rules.limits:
            raise _missing("the baseline has none of the gated spans")
        return limits

    def _gated(self, pattern: str, comparison: Comparison, hint: str = "") -> list[str]:
        names = comparison.matching(pattern)
        if not names:
            raise _missing(f"neither side has {pattern!r}{hint}")
        if partial := [name for name in names if name in comparison.partial]:
            names = [name for name in names if name not in comparison.partial]
            if "*" not in pattern or not names:
                raise CannotCompareError(make_note("partial_span", name=partial[0]))
            self.notes.append(make_note("partial_spans_skipped", len(partial), pattern=pattern))
        for name in names:
            if name not in comparison.new_names:
                vanished = make_note("vanished_span", name=name)
                if "vanished_span" not in self._rules.allow:
                    raise CannotCompareError(vanished)
                self.notes.append(vanished)
        return [name for name in names if name in comparison.new_names]

    def _time_check(self, name: str | None, share: float, alpha: float) -> Check:
        measure = self.timed.total if name is None else "total_ns"
        before, after = self.timed.typical(name, measure)
        limit = 1 + max(share, self._rules.floor / max(before, 1))
        estimate = self.timed.estimate(name, measure, alpha)
        verdict = _verdict(worse=estimate.low > limit, fine=estimate.high <= limit)
        return Check(name, measure, before, after, verdict, estimate, limit)

    def _exact_checks(self) -> Iterator[Check]:
        rules = self._rules
        if "*" in rules.exact_bytes:  # which includes what no span encloses
            yield from (_exact_check(self.timed, None, measure) for measure in self._sizes)
        for patterns, measures in (
            (rules.exact_count, ["count"]),
            (rules.exact_bytes, self._sizes),
        ):
            for pattern in patterns:
                is_marked = pattern == "*" or self.timed.matching(pattern)
                runs = self.timed if is_marked else self.traced
                checks = [
                    _exact_check(runs, name, measure)
                    for name in self._gated(pattern, runs)
                    for measure in measures
                ]
                if "*" not in pattern and not any(c.baseline or c.candidate for c in checks):
                    self.notes.append(make_note("no_bytes", pattern=pattern))
                yield from checks


def _missing(what: str) -> CannotCompareError:
    return CannotCompareError(make_note("missing_span", what_is_missing=what))


def _exact_check(comparison: Comparison, name: str | None, measure: str) -> Check:
    """If the number varies, all runs of one side must lie beyond all of the other for a verdict."""
    before, after = comparison.values(name, measure)
    verdict = _verdict(worse=min(after) > max(before), fine=max(after) <= min(before))
    return Check(name, measure, *comparison.typical(name, measure), verdict)


def _verdict(*, worse: bool, fine: bool) -> Verdict:
    if worse:
        return Verdict.REGRESSION
    return Verdict.PASS if fine else Verdict.INCONCLUSIVE
