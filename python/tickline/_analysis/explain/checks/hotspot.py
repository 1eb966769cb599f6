"""The heaviest work of a run, which is no fault."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tickline._analysis.collectives import communication_kernels
from tickline._analysis.explain.diagnosis import Diagnosis, brief, largest
from tickline._analysis.intervals import Union
from tickline._analysis.names import NO_SPAN, largest_first, operator_labels
from tickline._analysis.run import Run
from tickline._analysis.sliced_run import summed
from tickline._analysis.slices import Slice
from tickline._model.columns import Int64s
from tickline._model.kinds import Kind
from tickline._text.phrases import percent

_NOTABLE_SHARE = 0.1  # of the time, for the finding to say that it rests on inference


class Times(NamedTuple):
    by_code: Counter[str]
    by_operator: Counter[str]
    inferred_idle: Counter[str]  # by code; the other two still include it


def hotspot(run: Run) -> Iterator[Diagnosis]:
    if _is_on_device(run):
        yield from _on_device(run)
    else:
        yield from _on_host(run)


def _is_on_device(run: Run) -> bool:
    busy = max((device.gaps.busy.shared_with(run.steady) for device in run.devices), default=0)
    return 2 * busy >= run.steady_ns > 0


def times_in(run: Run, part: Slice) -> Times:
    """Self time in the steady time, without the time that is known to be idle."""
    times = _self_time(run, part, run.steady)
    idle = run.idleness.inferred(part, times) if run.steps is None else None
    inferred = Counter() if idle is None else part.by_code(idle)
    by_code, by_operator = part.by_code_and_by_operator(times)
    untraced = run.idleness.untraced_ns(part) if run.steps is None else 0
    if run.detail.is_partial:
        # The user's code is seen in every step. What else its time goes to is seen only in some.
        scaled = run.detail.scaled_up(lambda during: _self_time(run, part, during))
        is_users = part.is_users[part.spans.label[part.responsible]]
        by_code = part.by_code(np.where(is_users, times, scaled))
        by_operator = part.by_code_and_by_operator(scaled)[1]
        untraced = max(untraced - int((scaled - times)[~is_users].sum()), 0)
    by_code[NO_SPAN] += untraced
    return Times(by_code, by_operator, inferred)


def _self_time(run: Run, part: Slice, during: Union) -> Int64s:
    if run.steps is not None:
        return run.detail.less_overhead(part, part.self_time(run.main_threads, during), during)
    times = part.self_time(np.arange(len(run.head.tracks)), during)
    run.idleness.take_known(part, times)
    imports = run.head.labels_of(Kind.IMPORT)
    if imports.any() and not run.working.shared_with(run.importing):
        times[part.tree.inside(imports) >= 0] = 0
    return times


def working_times(run: Run) -> Times:
    """If all of the time seems to be idle, the inference is taken to be wrong."""
    by_code, by_operator, inferred = map(summed, zip(*run.measured(times_in), strict=True))
    if awake := by_code - inferred:
        return Times(awake, by_operator - inferred, inferred)
    return Times(+by_code, +by_operator, Counter())


def _on_host(run: Run) -> Iterator[Diagnosis]:
    by_code, by_operator, inferred = working_times(run)
    if not (evidence := largest(by_code)):
        return
    first = evidence[0]
    share = percent(first.ns, first.whole_ns)
    subject = brief(first.name) if first.is_span else "in code that was not traced"
    message = f"The heaviest work is {subject}, with {share} of the host's time"
    message += " in the steady steps." if run.steps else "."
    operators = {run.names[label] for label in np.flatnonzero(operator_labels(run.head))}
    heaviest = [x for x, _ in largest_first(by_operator)[:1] if x in operators and x != first.name]
    if heaviest:
        share_of_operator = percent(by_operator[heaviest[0]], first.whole_ns)
        message += f" The heaviest operator is {brief(heaviest[0])}, with {share_of_operator}."
    if len(evidence) == 1:  # one function, such as `main`, says little about where to look
        evidence = [first, *(x for x in largest(by_operator) if x.name in operators - {first.name})]
    advice = "If the run must be faster, begin there. `tickline table` splits its time further."
    if not first.is_span:
        advice = "`tickline table --by line --raw` shows its lines."
    if inferred.total() > _NOTABLE_SHARE * first.whole_ns:
        advice += " The trace has no samples, so which threads only waited is inferred."
    yield Diagnosis("hotspot", share, message, advice, first.ns, evidence, heaviest, False)


def _on_device(run: Run) -> Iterator[Diagnosis]:
    def measure(part: Slice) -> Counter[str]:
        spans, (tasks, _, owner) = part.spans, part.tree.launched
        times = run.steady.overlap(spans.start[tasks], spans.end(tasks))
        if run.detail.is_partial and run.detail.periods.length:
            launched = spans.start[np.where(owner >= 0, owner, tasks)]
            times = (times * run.detail.weights(launched)).astype(np.int64)
        is_operator = (owner >= 0) & operator_labels(run.head)[spans.label[owner]]
        is_operator &= ~communication_kernels(run.head)[spans.label[tasks]]
        return part.by_name(times, np.where(is_operator, owner, tasks))

    evidence = largest(run.add_up(measure))
    first = evidence[0]
    share = percent(first.ns, first.whole_ns)
    yield Diagnosis(
        "hotspot",
        share,
        f"The heaviest work is {brief(first.name)}, with {share} of the device time.",
        "If the run must be faster, begin there. `tickline table --by kernel` lists its kernels.",
        first.ns,
        evidence,
        saves_cost=False,
    )
