"""The pytest hooks that record tests and judge them. Only a run with such a test has them."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import Any

import pytest

from tickline._analysis.diff.totals import Totals, totals_of
from tickline._analysis.summary.totals import summarize
from tickline._api import export
from tickline._gate.baseline import read_baseline, write_baseline
from tickline._gate.checks import Verdict
from tickline._gate.comparability import losses
from tickline._gate.outcome import judge
from tickline._gate.pytest.budgets import Budget
from tickline._gate.pytest.profile import PROFILE, ProfileOfTest, profile_of, record_one_call
from tickline._gate.rendering import as_text
from tickline._gate.rules import Rules, project_rules
from tickline._gate.runs import Side
from tickline._model.errors import TicklineError
from tickline._model.trace import Trace
from tickline._record.machine import this_machine

_LONGEST_STEM = 150


class Watcher:
    def __init__(self, config: pytest.Config, is_recorded: Callable[[pytest.Item], bool]) -> None:
        self._is_recorded = is_recorded
        # Resolved now, since a test may change the current folder.
        self._save, self._compare, self._traces = (
            (given := config.getoption(f"tickline_{key}")) and config.invocation_params.dir / given
            for key in ("save", "compare", "traces")
        )
        try:
            self._rules = _for_tests(project_rules(config.rootpath))
        except TicklineError as error:
            raise pytest.UsageError(str(error)) from None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        if not self._is_recorded(item):
            return (yield)
        try:
            budgets = [Budget.of(m.args, m.kwargs) for m in item.iter_markers("tickline_budget")]
            profile = profile_of(item)
        except (TicklineError, TypeError) as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        benchmark: Any = getattr(item, "funcargs", {}).get("benchmark")
        if is_benchmark := hasattr(benchmark, "extra_info"):
            record_one_call(benchmark, profile)
        try:
            with profile:
                result = yield
        finally:
            del item.stash[PROFILE]  # items live to the end of the session, and traces are large
        if is_benchmark:
            benchmark.extra_info["tickline"] = summarize(profile.trace).to_dict()
        if problems := list(self._problems(item, profile, budgets)):
            pytest.fail("\n".join([*problems, self._keep(item, profile.trace)]), pytrace=False)
        return result

    def _problems(
        self, item: pytest.Item, profile: ProfileOfTest, budgets: list[Budget]
    ) -> Iterator[str]:
        if not (budgets or self._save or self._compare):
            return
        totals = totals_of(profile.trace)
        problems = [f"the trace lost data: {n}" for n in losses(totals.notes, self._rules.allow)]
        problems += [text for each in budgets for text in each.breaches(totals, profile.wall_ns)]
        yield from dict.fromkeys(problems)
        if not problems:
            try:
                yield from self._compare_and_save(item, totals, profile.wall_ns)
            except (TicklineError, OSError) as error:
                yield str(error)

    def _compare_and_save(self, item: pytest.Item, totals: Totals, wall_ns: int) -> Iterator[str]:
        side = Side(item.nodeid, this_machine())
        side.add(totals, wall_ns)
        if self._compare:
            if not (path := self._compare / _file_name(item)).exists():
                yield f"there is no baseline {path}; write one with --tickline-save"
                return
            baseline = read_baseline(path)
            if not any(run.names for run in (*baseline.timed, *side.timed)):
                item.warn(pytest.PytestWarning("it recorded no span for tickline to compare"))
            elif (outcome := judge(baseline, side, self._rules)).verdict is not Verdict.PASS:
                yield as_text(outcome)
                return
        if self._save:
            self._save.mkdir(parents=True, exist_ok=True)
            write_baseline(side, self._save / _file_name(item))

    def _keep(self, item: pytest.Item, trace: Trace) -> str:
        path = self._traces / _file_name(item)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            export(trace, path)
        except OSError as error:
            return f"The trace could not be kept: {error}"
        return f"The trace is kept in {path}"


def _for_tests(rules: Rules) -> Rules:
    """A test runs once, so its time is judged only where the project has stated its drift."""
    threshold = None if rules.drift is None else rules.threshold
    return replace(rules, threshold=threshold, limits={}, exact_count=["*"], exact_bytes=["*"])


def _file_name(item: pytest.Item) -> str:
    """A readable file name for a test, with a digest to keep similar ids apart."""
    stem = re.sub(r"[^\w.-]+", "-", item.nodeid, flags=re.ASCII).strip("-.")[-_LONGEST_STEM:]
    digest = hashlib.sha256(item.nodeid.encode(errors="backslashreplace")).hexdigest()
    return f"{stem}-{digest[:8]}.json"
