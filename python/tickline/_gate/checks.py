"""Checks the measurements against each limit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from statistics import fmean
from typing import NamedTuple

from tickline._gate.comparability import refuse_unless_allowed
from tickline._gate.comparison import Comparison, Values
from tickline._gate.intervals import Estimate
from tickline._gate.rules import Rules
from tickline._gate.runs import CannotCompareError, Side
from tickline._gate.scopes import Scope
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
    members: tuple[str, ...] = ()  # the names that it adds up, if `name` is a pattern


class _TimeLimit(NamedTuple):
    name: str | None
    share: float
    times: Values
    members: tuple[str, ...] = ()


class Checker:
    """Applies every rule, or raises CannotCompareError. `notes` has the allowed refusals."""

    def __init__(self, baseline: Side, candidate: Side, rules: Rules) -> None:
        self.timed = Comparison(baseline, candidate, rules.drift, traced=False)
        self.traced = Comparison(baseline, candidate, rules.drift, traced=True)
        self.notes: list[Note] = []
        self._rules = rules
        self._sizes = ["copied_bytes"]
        if baseline.has_allocations and candidate.has_allocations:
            self._sizes.append("allocated_bytes")

    def checks(self) -> list[Check]:
        # Where a name has several limits, the strictest comes last and stays.
        loosest_first = sorted(self._time_limits(), key=lambda limit: -limit.share)
        limits = {limit.name: limit for limit in loosest_first}
        # The error rate is divided among the limits, so that gating more names raises no more false
        # alarms.
        alpha = (1 - self._rules.confidence) / max(len(limits), 1)
        times = [self._time_check(limit, alpha) for limit in limits.values()]
        times.sort(key=lambda check: (check.name is not None, check.name))
        return [*times, *dict.fromkeys([*self._count_checks(), *self._size_checks()])]

    def needs_calls(self) -> bool:
        """Whether an exact check may name something that only a traced run can have."""
        return any(map(self._may_name_functions, self._rules.exact_patterns))

    def _may_name_functions(self, pattern: str) -> bool:
        """A bare `*` is all that is marked, so that extracting a helper is no regression."""
        return pattern != "*" and pattern not in self.timed.names

    def _time_limits(self) -> Iterator[_TimeLimit]:
        threshold, timed = self._rules.threshold, self.timed
        if threshold is not None:
            yield _TimeLimit(None, threshold, timed.total_times)
        for scope in self._rules.scopes:
            share = self._rules.limits[scope.pattern]
            if (share := threshold if share is None else share) is None:
                raise CannotCompareError(make_note("no_limit", pattern=scope.pattern))
            if not timed.matching(scope.pattern):
                hint = "; only what is marked with tickline.span can be timed"
                raise _missing(scope.pattern, hint)
            yield from self._limits_within(scope, share)

    def _limits_within(self, scope: Scope, share: float) -> Iterator[_TimeLimit]:
        """One for each name that both sides have, and one for all names together."""
        timed = self.timed
        members = scope.members(timed.names, timed.functions)
        present = self._comparable(members, timed)
        if not present:
            return
        if timed.old_names.isdisjoint(members):
            self._refuse(make_note("new_span", name=scope.pattern))
        elif len(members) == 1:
            yield _TimeLimit(members[0], share, timed.time_within(scope, members))
        else:
            for name in filter(timed.old_names.__contains__, present):
                yield _TimeLimit(name, share, timed.values(name, "total_ns"))
            if timed.partial.isdisjoint(members):
                yield _TimeLimit(str(scope), share, timed.time_within(scope, members), (*members,))

    def _time_check(self, limit: _TimeLimit, alpha: float) -> Check:
        before, after = limit.times.typical
        most = 1 + max(limit.share, self._rules.floor / max(before, 1))
        estimate = self.timed.estimate(limit.times, alpha)
        # The interval is that of the typical run. The means show a slowdown that strikes only some.
        mean_holds = fmean(limit.times.after) <= most * max(fmean(limit.times.before), 1)
        verdict = _verdict(worse=estimate.low > most, fine=estimate.high <= most and mean_holds)
        measure = self.timed.total if limit.name is None else "total_ns"
        return Check(limit.name, measure, before, after, verdict, estimate, most, limit.members)

    def _count_checks(self) -> Iterator[Check]:
        for pattern in self._rules.exact_count:
            for runs, name in self._exactly_gated(pattern):
                if name in runs.counted_unlike and name in runs.old_names:
                    raise CannotCompareError(make_note("resumptions_counted", name=name))
                yield _exact_check(runs, name, "count")

    def _size_checks(self) -> Iterator[Check]:
        for pattern in self._rules.exact_bytes:
            gated: list[tuple[Comparison, str | None]] = [*self._exactly_gated(pattern)]
            if pattern == "*":  # which includes what no span encloses
                gated.insert(0, (self.timed, None))
            checks = [_exact_check(*each, measure) for each in gated for measure in self._sizes]
            # Beside other rules, `*` also serves to keep a program that has no bytes that way.
            is_a_guard = pattern == "*" and (self._rules.gates_time or self._rules.exact_count)
            if not (is_a_guard or any(check.baseline or check.candidate for check in checks)):
                self._refuse(make_note("no_bytes", pattern=pattern))
            yield from checks

    def _exactly_gated(self, pattern: str) -> list[tuple[Comparison, str]]:
        """Each name that fits, with the runs that have it: the timed ones, or else the traced."""
        timed, traced = self.timed, self.traced
        found = {timed: timed.matching(pattern)}
        if self._may_name_functions(pattern):
            found[traced] = [name for name in traced.matching(pattern) if name not in timed.names]
        if not any(found.values()):
            raise _missing(pattern)
        return [(runs, name) for runs in found for name in self._comparable(found[runs], runs)]

    def _comparable(self, names: Sequence[str], runs: Comparison) -> list[str]:
        """Those of which the candidate has whole figures. Any other is a reason to refuse."""
        whole = []
        for name in names:
            if name in runs.partial:
                self._refuse(make_note("partial_span", name=name))
            elif name not in runs.new_names:
                self._refuse(make_note("vanished_span", name=name))
            else:
                whole.append(name)
        return whole

    def _refuse(self, reason: Note) -> None:
        self.notes.append(refuse_unless_allowed(reason, self._rules))


def _missing(pattern: str, hint: str = "") -> CannotCompareError:
    return CannotCompareError(make_note("missing_span", pattern=pattern, hint=hint))


def _exact_check(comparison: Comparison, name: str | None, measure: str) -> Check:
    """If the number varies, all runs of one side must lie beyond all of the other for a verdict."""
    values = before, after = comparison.values(name, measure)
    verdict = _verdict(worse=min(after) > max(before), fine=max(after) <= min(before))
    return Check(name, measure, *values.typical, verdict)


def _verdict(*, worse: bool, fine: bool) -> Verdict:
    if worse:
        return Verdict.REGRESSION
    return Verdict.PASS if fine else Verdict.INCONCLUSIVE
