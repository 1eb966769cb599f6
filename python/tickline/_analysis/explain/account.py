"""Where a run's time went, whether or not a check knows why."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tickline._analysis.explain.bar import FEWEST_SAMPLES
from tickline._analysis.explain.lines import lines_of
from tickline._analysis.lines.report import Line
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._model.columns import Int64s
from tickline._text.units import format_rounded

_NEARLY_ALL = 0.9


class Account(NamedTuple):
    phases: dict[str, int]  # of the mean steady step; they add up to it
    lines: Sequence[Line]  # the heaviest first
    whole_ns: int  # the time of all the lines
    whole_name: str


NO_ACCOUNT = Account({}, (), 0, "")


def account_of(run: Run) -> Account:
    account = NO_ACCOUNT._replace(phases=phases_of(run))
    if not len(run.samples):
        return account
    activity = run.activity
    if activity.sightings(activity.thread_ns * activity.is_main) < FEWEST_SAMPLES:
        return account
    lines, whole = lines_of(run, activity.run_ns), int(activity.run_ns.sum())
    sampled = activity.when(activity.thread_ns > 0).shared_with(activity.scope)
    name = activity.scope_name
    if whole < _NEARLY_ALL * sampled:
        name = f"the {format_rounded(whole, 2)} in which the run was not idle"
    return Account(account.phases, lines, whole, name)


def phases_in(run: Run, part: Slice) -> Int64s | None:
    if run.steps is None:
        return None
    from tickline._analysis.steps.phases import phase_times

    corrected: Int64s = phase_times(part, run.steps.bounds, run.detail)[1]
    return corrected


def phases_of(run: Run) -> dict[str, int]:
    """They are those of `tickline steps`."""
    if run.steps is None:
        return {}
    from tickline._analysis.steps.report import steady_of

    first, *others = (x for x in run.measured(phases_in) if x is not None)
    steady = steady_of(run.steps, run.detail, sum(others, first))
    phases = {"data": steady.data_wait_ns, "forward": steady.forward_ns}
    phases |= {"backward": steady.backward_ns, "optimizer": steady.optimizer_ns}
    known = {name: time for name, time in phases.items() if time}
    # Phases that are scaled up from a few detailed steps can add up to more than a step.
    scale = min(steady.mean_ns / max(sum(known.values()), 1), 1)
    known = {name: int(time * scale) for name, time in known.items()}
    rest = steady.mean_ns - sum(known.values())
    if blocked := min(int(run.steps.blocked_ns[~run.steps.is_warm_up].mean()), rest):
        known["blocked"] = blocked
    return known | {"rest": rest - blocked} if known else {}
