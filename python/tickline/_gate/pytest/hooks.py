"""Records a test and judges it. Only a run with such a test imports this."""

from __future__ import annotations

import sys
import unittest
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any

import pytest

from tickline._analysis.diff.totals import Totals, totals_of
from tickline._analysis.run import Run
from tickline._analysis.summary.totals import summarize
from tickline._api import export
from tickline._gate.comparability import losses
from tickline._gate.pytest.baselines import Baselines, file_name
from tickline._gate.pytest.benchmarks import benchmarks_of, record_one_call
from tickline._gate.pytest.budgets import Budget
from tickline._gate.pytest.functions import (
    keys_named,
    patterns_to_trace,
    seems_a_function,
    without_calls,
)
from tickline._gate.pytest.profile import PROFILE, ProfileOfTest, profile_of
from tickline._gate.rules import project_rules
from tickline._model.errors import TicklineError
from tickline._model.trace import Trace


class Watcher:
    def __init__(self, config: pytest.Config) -> None:
        # Resolved now, since a test may change the current folder.
        save, compare, self._traces = (
            (given := config.getoption(f"tickline_{key}")) and config.invocation_params.dir / given
            for key in ("save", "compare", "traces")
        )
        try:
            self._rules = project_rules(config.rootpath)
            options = save, compare, self._rules, config.getoption("tickline_counts_only")
            self._baselines = Baselines(*options) if save or compare else None
        except TicklineError as error:
            raise pytest.UsageError(str(error)) from None

    def run(self, item: pytest.Item) -> Generator[None, object, object]:
        """The body of a wrapper of `pytest_runtest_call`."""
        try:
            budgets = [Budget.of(m.args, m.kwargs) for m in item.iter_markers("tickline_budget")]
            profile = profile_of(item)
        except (TicklineError, TypeError) as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        names = self._possible_functions(budgets)
        patterns = patterns_to_trace(names)
        for benchmark in (benchmarks := benchmarks_of(item)):
            record_one_call(benchmark, profile)
        try:
            with _recording_body(item, lambda: profile.of_body(patterns)):
                result = yield
        finally:
            del item.stash[PROFILE]  # items live to the end of the session, and traces are large
        for benchmark in benchmarks:
            benchmark.extra_info["tickline"] = summarize(Run.of(profile.trace).slices()).to_dict()
        # A TestCase that fails or skips raises nothing here. pytest keeps its error for later.
        if (budgets or self._baselines) and not getattr(item, "_excinfo", None):
            self._judge(item, profile, budgets, names)
        return result

    def _possible_functions(self, budgets: Sequence[Budget]) -> list[str]:
        """The names in the test's rules that may be those of plain functions."""
        named = [budget for budget in budgets if budget.may_name_function]
        is_timed = any("time" in budget.limits for budget in budgets)
        is_timed |= bool(self._baselines and self._baselines.judges_time)
        if is_timed and not hasattr(sys, "monitoring"):
            # On Python 3.11, tracing any function slows every call. So a timed test is spared that
            # for a name that is most likely a span's, if the budget would fail on a wrong guess.
            named = [
                budget
                for budget in named
                if budget.allows_absence or seems_a_function(budget.name or "")
            ]
        return [budget.name for budget in named if budget.name] + self._compared_names

    @property
    def _compared_names(self) -> list[str]:
        return [name for name in self._rules.exact_patterns if self._baselines and name != "*"]

    def _judge(
        self, item: pytest.Item, profile: ProfileOfTest, budgets: list[Budget], traced: list[str]
    ) -> None:
        whole = totals_of(profile.whole_trace)
        # The test function fits a pattern such as `*query*` by accident.
        itself = getattr(getattr(item, "function", None), "__qualname__", "") + " ("
        functions = {key for key in whole.functions if not key.startswith(itself)}
        marked = whole.names.keys() - whole.functions

        def keys_of(name: str | None) -> list[str]:
            if name is None or name == "*":
                return sorted(whole.names if profile.asks_for_calls else marked)
            return keys_named(name, marked | functions, functions)

        # Where every name has turned out to be a span's, no function had to be traced.
        needs_calls = profile.asks_for_calls or not marked.issuperset(traced)
        allowed = [*self._rules.allow, *([] if needs_calls else ["calls_untraced"])]
        problems = [f"the trace lost data: {note}" for note in losses(whole.notes, allowed)]
        judged = replace(whole, notes=[note for note in whole.notes if note.code not in allowed])
        for budget in budgets:
            problems += budget.breaches(judged, keys_of(budget.name), profile.wall_ns)
        if self._baselines and not problems:
            compared = [key for name in self._compared_names for key in keys_of(name)]
            totals = whole if profile.asks_for_calls else _totals_with(profile, compared, allowed)
            try:
                problems += filter(None, [self._baselines.problem(item, totals, profile.wall_ns)])
            except (TicklineError, OSError) as error:
                problems.append(str(error))
        if problems:
            lines = [*dict.fromkeys(problems), self._keep(item, profile.whole_trace)]
            pytest.fail("\n".join(lines), pytrace=False)

    def _keep(self, item: pytest.Item, trace: Trace) -> str:
        path = self._traces / file_name(item)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            export(trace, path)
        except OSError as error:
            return f"The trace could not be kept: {error}"
        return f"The trace is kept in {path}"


def _totals_with(profile: ProfileOfTest, functions: list[str], allowed: list[str]) -> Totals:
    """The totals of the marked spans and of these functions, as if no others had been traced."""
    totals = totals_of(without_calls(profile.whole_trace, functions))
    notes = [n for n in totals.notes if n.code != "calls_untraced" or n.code not in allowed]
    return replace(totals, notes=notes, has_calls=False)


@contextmanager
def _recording_body(
    item: pytest.Item, recording: Callable[[], AbstractContextManager[None]]
) -> Iterator[None]:
    """A TestCase runs its own setUp and tearDown, so its recording starts again at the method."""
    case: Any = getattr(item, "instance", None)
    if isinstance(case, unittest.TestCase):
        call_method = case._callTestMethod  # type: ignore[attr-defined]

        def call_recorded(method: object) -> None:
            with recording():
                call_method(method)

        case._callTestMethod = call_recorded  # type: ignore[attr-defined]
    with recording():
        yield
