"""Where a run's time went, whether or not a check knows why."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tickline._analysis.devices.first_use import is_all_start_up
from tickline._analysis.devices.kernels import CLASSES, of_class
from tickline._analysis.explain.bar import FEWEST_SAMPLES
from tickline._analysis.explain.lines import lines_of, spelt, with_time
from tickline._analysis.lines.report import Line
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._model.columns import Int64s
from tickline._text.phrases import percent

_NOTABLE_SHARE, _LEAST_CLASS_SHARE = 0.1, 0.03


class Account(NamedTuple):
    phases: dict[str, int]  # of the mean steady step or request; they add up to it
    lines: Sequence[Line]  # the heaviest first
    whole_ns: int  # the time of all the lines
    whole_name: str
    idleness: str = ""  # a sentence, if no thread had work for much of the time
    of_device: Sequence[str] = ()  # a sentence, or one for each phase of a model server
    phases_of: str = "The host's time in a step"


NO_ACCOUNT = Account({}, (), 0, "")


def account_of(run: Run) -> Account:
    account = NO_ACCOUNT._replace(phases=phases_of(run), of_device=list(_device_sentences(run)))
    if not len(run.samples):
        return account
    activity = run.activity
    whole, name = int(activity.run_ns.sum()), activity.scope_name
    idle = activity.when(activity.thread_ns > 0) - activity.when(activity.run_ns > 0)
    idle_lines = lines_of(run, activity.time_in(idle & activity.scope) * activity.is_main)
    if idle_lines and idle_lines[0].time_ns > _NOTABLE_SHARE * activity.scope.length:
        share = percent(sum(line.time_ns for line in idle_lines), activity.scope.length)
        place = spelt(idle_lines[0])
        idleness = f"For {share} of {name}, every thread was idle. The main one waited at {place}."
        account, name = account._replace(idleness=idleness), "the time that was not idle"
    if activity.sightings(activity.run_ns) < FEWEST_SAMPLES:
        return account
    # A wait for the GIL or a lock is its holder's time, but still one of the waiting line's states.
    busy = {(x.file, x.line): x for x in lines_of(run, activity.busy_ns)}
    lines = [
        replace(x, states=with_time(busy.get((x.file, x.line), x), x.time_ns).states)
        for x in lines_of(run, activity.run_ns)
    ]
    return account._replace(lines=lines, whole_ns=whole, whole_name=name)


def _device_sentences(run: Run) -> Iterator[str]:
    """Of several devices, the busiest is described."""
    if not run.devices or is_all_start_up(run):
        return
    for own in run.by_phase.values() or [run]:
        device = max(own.devices, key=lambda each: each.gaps.busy.length)
        tasks, steady = device.tasks, own.steady
        if not (times := steady.overlap(tasks.start, tasks.end)).any():
            continue
        label = run.spans.label[tasks.row]
        by_class = Counter({x: int(times[of_class(run.head, x)[label]].sum()) for x in CLASSES})
        shares = ", ".join(
            f"{name} {percent(time, times.sum())}"
            for name, time in by_class.most_common()
            if time >= _LEAST_CLASS_SHARE * times.sum()
        )
        idle = percent(steady.length - device.gaps.busy.shared_with(steady), steady.length)
        yield f"The device was idle for {idle} of {own.steady_name}. Its work: {shares}."


def phases_in(run: Run, part: Slice) -> Int64s | None:
    if run.steps is None or run.serves_model:
        return None
    from tickline._analysis.steps.phases import phase_times

    corrected: Int64s = phase_times(part, run.steps.bounds, run.detail)[1]
    return corrected


def phases_of(run: Run) -> dict[str, int]:
    """They are those of `tickline steps`."""
    if run.steps is None or run.serves_model:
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
