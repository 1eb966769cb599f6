"""The heaviest work of a run, which is no fault."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from tickline._analysis.devices.kernels import communication_kernels
from tickline._analysis.explain.account import Account
from tickline._analysis.explain.diagnosis import Diagnosis, largest
from tickline._analysis.explain.lines import by_function, lines_in, rows_on, spelt
from tickline._analysis.explain.wording import brief, device_time_name
from tickline._analysis.intervals import Union
from tickline._analysis.lines.report import Line
from tickline._analysis.names import largest_first, operator_labels
from tickline._analysis.run import Run
from tickline._analysis.sliced_run import summed
from tickline._analysis.slices import Slice
from tickline._analysis.tasks import group_rows
from tickline._analysis.threads.frames import any_frame_is, package_of
from tickline._model.columns import Int64s, Mask
from tickline._model.kinds import Kind
from tickline._model.metadata import is_own_recording
from tickline._text.phrases import percent

_NOTABLE_SHARE = 0.1  # of the time, for the finding to say that it rests on inference


class Times(NamedTuple):
    by_code: Counter[str]
    by_operator: Counter[str]
    inferred_idle: Counter[str]  # by code; the other two still include it


def hotspot(run: Run, account: Account) -> Iterator[Diagnosis]:
    if _is_on_device(run):
        yield from _on_device(run, account)
    elif account.lines:
        yield _heaviest_line(run, account)
    else:
        yield from _heaviest_span(run)


def _is_on_device(run: Run) -> bool:
    busy = max((device.gaps.busy.shared_with(run.steady) for device in run.devices), default=0)
    return 2 * busy >= run.steady_ns > 0


def times_in(run: Run, part: Slice) -> Times:
    """Self time in the steady time, without the time that is known to be idle."""
    times = _self_time(run, part, run.steady)
    idle = run.idleness.inferred(part, times) if run.steps is None else None
    inferred = Counter() if idle is None else part.by_code(idle)
    by_code, by_operator = part.by_code_and_by_operator(times)
    if run.detail.is_partial:
        # The user's code is seen in every step. What else its time goes to is seen only in some.
        scaled = run.detail.scaled_up(lambda during: _self_time(run, part, during))
        is_users = part.is_users[part.spans.label[part.responsible]]
        by_code = part.by_code(np.where(is_users, times, scaled))
        by_operator = part.by_code_and_by_operator(scaled)[1]
    return Times(by_code, by_operator, inferred)


def _self_time(run: Run, part: Slice, during: Union) -> Int64s:
    if run.steps is not None:
        return run.detail.less_overhead(part, part.self_time(run.main_threads, during), during)
    times = part.self_time(_working_tracks(run), during)
    run.idleness.take_known(part, times)
    imports = run.head.labels_of(Kind.IMPORT)
    if imports.any() and not run.working.shared_with(run.importing):
        times[part.tree.inside(imports) >= 0] = 0
    return times


def _working_tracks(run: Run) -> Int64s:
    """Other tools do not say which threads only sleep. With a device, those that launch count."""
    if not run.devices or is_own_recording(run.head.metadata):
        return np.arange(len(run.head.tracks))
    launching = np.concatenate([device.tasks.launch_track for device in run.devices])
    return np.setdiff1d(np.union1d(launching, [run.main_thread]), [-1]).astype(np.int64)


def working_times(run: Run) -> Times:
    """If all of the time seems to be idle, the inference is taken to be wrong."""
    by_code, by_operator, inferred = map(summed, zip(*run.measured(times_in), strict=True))
    if awake := by_code - inferred:
        return Times(awake, by_operator - inferred, inferred)
    return Times(+by_code, +by_operator, Counter())


def _heaviest_line(run: Run, account: Account) -> Diagnosis:
    line, whole = account.lines[0], account.whole_ns
    share, rows = percent(line.time_ns, whole), rows_on(run, line)
    # A script's top level, or its `main`, would add nothing to the line.
    (function,) = by_function(run, [line])
    place = "" if line.function in ("<module>", "main") else f" in {brief(function)}"
    message = f"The heaviest work is {spelt(line)}{place}, with {share} of {account.whole_name}."
    is_in_torch = 2 * _share_in_torch(run, rows) > 1
    operator = _heaviest_operator(run) if is_in_torch else None
    if operator:
        message += operator.sentence
    elif not is_in_torch and (inner := _heaviest_inside(run, line, rows)):
        message += inner
    advice = "If the run must be faster, begin there."
    if operator and not run.head.metadata.get("record_shapes"):
        advice += " `--shapes` would show whether it computes in float64, or on batches of one."
    evidence = largest(by_function(run, account.lines), whole)
    names = [operator.name] if operator else []
    return Diagnosis(
        "hotspot", share, message, advice, line.time_ns, evidence, names, lines=account.lines
    )


def _share_in_torch(run: Run, rows: Mask) -> float:
    times = run.activity.run_ns * rows
    in_torch = any_frame_is(run.samples, lambda frame: package_of(frame) == "torch")
    return float(times[in_torch].sum() / max(times.sum(), 1))


def _heaviest_inside(run: Run, line: Line, rows: Mask) -> str:
    """A sentence on the library's function in which a line spends most of its time, if any does."""
    samples, times = run.samples.take(rows), run.activity.run_ns[rows]
    frames = np.append(samples.frame, np.int32(-1))[samples.stack]
    by_name: Counter[str] = Counter()
    for frame, own in group_rows(frames):
        found = samples.frames[frame]
        is_own = found.is_users or (found.function, found.file) == (line.function, line.file)
        if frame >= 0 and not is_own and package_of(found) != "tickline":
            by_name[f"{found.function} ({found.file})"] += int(times[own].sum())
    name, time = next(iter(largest_first(by_name)), ("", 0))
    if 2 * time <= times.sum():
        return ""
    return f" It spends {percent(time, times.sum())} of that in {brief(name)}."


class _Operator(NamedTuple):
    name: str
    sentence: str


def _operator_names(run: Run) -> set[str]:
    return set(compress(run.names, operator_labels(run.head)))


def _heaviest_operator(run: Run) -> _Operator | None:
    """None if some other code takes longer than any operator does."""
    by_code, by_operator, _ = working_times(run)
    name, time = next(iter(largest_first(by_operator)), ("", 0))
    if name not in _operator_names(run):
        return None
    share = percent(time, by_code.total())
    return _Operator(name, f" The heaviest operator is {brief(name)}, with {share}.")


def _heaviest_span(run: Run) -> Iterator[Diagnosis]:
    by_code, by_operator, inferred = working_times(run)
    if not (evidence := largest(by_code)):
        return
    first = evidence[0]
    share = percent(first.ns, first.whole_ns)
    message = f"The heaviest work is {brief(first.name)}, with {share} of the host's time"
    message += " in the steady steps." if run.steps else "."
    if (operator := _heaviest_operator(run)) and operator.name != first.name:
        message += operator.sentence
    if len(evidence) == 1:  # one function, such as `main`, says little about where to look
        others = _operator_names(run) - {first.name}
        evidence = [first, *(x for x in largest(by_operator) if x.name in others)]
    advice = "If the run must be faster, begin there."
    if not len(run.samples):
        advice += " `tickline table` splits its time further."
        if inferred.total() > _NOTABLE_SHARE * first.whole_ns:
            advice += " The trace has no samples, so which threads only waited is inferred."
    names = [operator.name] if operator else []
    lines = lines_in(run, [first.name])
    yield Diagnosis("hotspot", share, message, advice, first.ns, evidence, names, lines=lines)


def _on_device(run: Run, account: Account) -> Iterator[Diagnosis]:
    def measure(part: Slice) -> Counter[str]:
        spans, (tasks, _, owner) = part.spans, part.tree.launched
        times = run.steady.overlap(spans.start[tasks], spans.end(tasks))
        if run.detail.is_partial and run.detail.periods.length:
            launched = spans.start[np.where(owner >= 0, owner, tasks)]
            times = (times * run.detail.weights(launched)).astype(np.int64)
        is_operator = (owner >= 0) & operator_labels(run.head)[spans.label[owner]]
        is_operator &= ~communication_kernels(run.head)[spans.label[tasks]]
        return part.by_name(times, np.where(is_operator, owner, tasks))

    if not (evidence := largest(run.add_up(measure))):
        return
    first = evidence[0]
    share = percent(first.ns, first.whole_ns)
    yield Diagnosis(
        "hotspot",
        share,
        f"The heaviest work is {brief(first.name)}, with {share} of {device_time_name(run)}.",
        "If the run must be faster, begin there. `tickline table --by kernel` lists its kernels.",
        first.ns,
        evidence,
        lines=account.lines,
    )
