"""Why a job's ranks wait for one another: one that lags, or work that is shared unevenly."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from tickline._analysis.explain.diagnosis import Diagnosis, largest, mostly_in, where
from tickline._analysis.explain.hangs import ranks_named
from tickline._analysis.explain.job import RankFacts
from tickline._analysis.explain.lines import with_time
from tickline._analysis.lines.report import Line
from tickline._analysis.sliced_run import summed
from tickline._analysis.straggler import Basis, Straggler
from tickline._model.columns import Int64s
from tickline._text.phrases import percent
from tickline._text.units import format_about, format_rounded

# In the median step: how far the mean rank is ahead of the last one, over that one's time. On two
# cores, the ranks of benchmarks/diagnosed/healthy/equal_ranks.py reach 14%, which is under 3 ms.
_UNEVEN_SHARE, _FEWEST_STEPS = 0.15, 6
# A lead that is shorter than this may be the scheduler's doing, so it needs a larger share.
_JITTER_NS, _UNEVEN_SHARE_IN_JITTER = 4_000_000, 0.25
# Equal ranks look uneven when they lack cores. With three or four on two cores, the wait for the
# last rank was up to 1.4 times the wait for a core. A real imbalance has to exceed this factor.
_CORE_WAIT_FACTOR = 2
_UNITS = {
    "by_step": "in a typical step",
    "between_collectives": "between two collectives",
    "whole": "in all",
}

_SAME_KERNELS = 0.05  # ranks whose numbers of kernels differ by less than this do the same work


def _lines_beyond(ranks: Mapping[int, RankFacts], rank: int, total: int) -> list[Line]:
    """The lines on which this rank spends longer than the others, scaled to add up to `total`."""
    usual: Counter[tuple[str, int]] = Counter()
    for other in ranks.keys() - {rank}:
        usual.update({(x.file, x.line): x.time_ns for x in ranks[other].lines_per_step})
    beyond = [
        (excess, x)
        for x in ranks[rank].lines_per_step
        if (excess := x.time_ns - usual[x.file, x.line] // (len(ranks) - 1)) > 0
    ]
    whole = sum(excess for excess, _ in beyond)
    beyond.sort(key=lambda pair: -pair[0])
    return [with_time(line, excess * total // whole) for excess, line in beyond]


def _share_without_core(ranks: Mapping[int, RankFacts]) -> float:
    """The share of their time outside collectives for which the ranks waited for a core."""
    lines = [line for facts in ranks.values() for line in facts.lines_per_step]
    return sum(x.states.get("core", 0) for x in lines) / max(sum(x.time_ns for x in lines), 1)


def _beyond_others(
    ranks: Mapping[int, RankFacts], slow: Sequence[int], of: Callable[[RankFacts], Counter[str]]
) -> Counter[str]:
    """By how much the mean of these ranks exceeds that of the others."""

    def mean(group: Sequence[int]) -> Counter[str]:
        sums = summed(of(ranks[rank]) for rank in group)
        return Counter({name: time // len(group) for name, time in sums.items()})

    beyond = mean(slow)
    beyond.subtract(mean([rank for rank in ranks if rank not in slow]))
    return beyond


def imbalance(ranks: Mapping[int, RankFacts], slowest: Straggler | None) -> Iterator[Diagnosis]:
    """For a job that has no straggler."""
    basis = Basis.of(facts.pace for facts in ranks.values())
    if not all(facts.pace.meets_others for facts in ranks.values()):
        return
    times = np.array([basis.times(facts.pace) for facts in ranks.values()])
    longest, mean = times.max(axis=0), times.mean(axis=0)
    if slowest and (stage := slowest._stage):
        of_stage = times[np.isin(list(ranks), stage)].mean(axis=0)
        if (of_stage - mean).sum() > (longest - of_stage).sum():
            yield _with_ideal(ranks, basis, _uneven_stages(ranks, stage, times))
            return
    if len(basis.keys) < _FEWEST_STEPS:
        return
    least = _UNEVEN_SHARE if np.median(longest - mean) > _JITTER_NS else _UNEVEN_SHARE_IN_JITTER
    if np.median((longest - mean) / np.maximum(longest, 1)) < least:
        return
    cost, first = int((longest - mean).sum()), next(iter(ranks.values()))
    if cost < _CORE_WAIT_FACTOR * _share_without_core(ranks) * mean.sum():
        return
    on_device = _computes_on_device(ranks, basis)
    evidence = largest(first.kernels.times if on_device else first.code_per_step)
    share, whole = percent(cost, longest.sum()), sum(x.time_ns for x in first.lines_per_step)
    message = (
        f"The ranks' work is uneven, and which one is last keeps changing. Waiting for it takes "
        f"{share} of the time outside collectives. The work is {where(evidence)}."
    )
    if slowest and slowest._stage:
        message += " A smaller part is that one stage of the pipeline has more work than the rest."
    found = Diagnosis(
        "imbalance",
        share,
        message,
        "Give the ranks equal work in each step, for example by batching inputs of similar length, "
        "or by packing them to a fixed number of tokens.",
        cost,
        evidence,
        lines=[with_time(x, x.time_ns * cost // whole) for x in first.lines_per_step],
    )
    yield _with_ideal(ranks, basis, found)


def _uneven_stages(
    ranks: Mapping[int, RankFacts], stage: Sequence[int], times: Int64s
) -> Diagnosis:
    """`times` has a row for each rank, and a column for each step."""
    is_slow = np.isin(list(ranks), stage)
    slow, others = times[is_slow].mean(), times[~is_slow].mean()
    on_device = _beyond_others(ranks, stage, lambda facts: facts.kernels.times)
    on_host = _beyond_others(ranks, stage, lambda facts: facts.code_per_step)
    evidence = largest(on_device if 2 * on_device.total() > slow - others else on_host)
    return Diagnosis(
        "imbalance",
        percent(slow - others, others),
        f"The pipeline's stages are uneven: {ranks_named(list(stage))} work for "
        f"{format_rounded(slow)} a step, and the others for {format_rounded(others)}. "
        f"The excess is {where(evidence)}.",
        "Move layers from that stage to the others, counting the embedding and the loss as layers. "
        "If those ranks are all on one machine, check that first.",
        int((slow - times.mean()) * times.shape[1]),
        evidence,
    )


def _computes_on_device(ranks: Mapping[int, RankFacts], basis: Basis) -> bool:
    outside = sum(sum(basis.times(facts.pace)) for facts in ranks.values())
    return 2 * basis.steps * sum(x.kernels.times.total() for x in ranks.values()) > outside


def _with_ideal(ranks: Mapping[int, RankFacts], basis: Basis, found: Diagnosis) -> Diagnosis:
    """On the host, ranks that no longer wait may compete for cores, so there is no number."""
    if not _computes_on_device(ranks, basis):
        return found
    paces = [facts.pace for facts in ranks.values()]
    step = np.mean([np.mean(basis.times(pace)) + pace.in_collectives_ns for pace in paces])
    ideal = format_about(step - found.cost_ns / basis.steps)
    prediction = f"Even work would take a step from {format_rounded(float(step))} to {ideal}."
    return found._replace(advice=f"{found.advice} {prediction}", saving_ns=found.cost_ns)


def straggler(ranks: Mapping[int, RankFacts], lagging: Straggler | None) -> Iterator[Diagnosis]:
    if lagging is None or lagging.rank not in ranks:
        return
    (excess, others), slow = lagging._usual_ns, [lagging.rank]
    share = percent(excess, others)
    beyond = _beyond_others(ranks, slow, lambda facts: facts.code_per_step)
    lines = _lines_beyond(ranks, lagging.rank, lagging.excess_ns)
    remedy = (
        "Remove that work or do it in the background, or check that rank's machine. Sharing it out "
        "among the ranks saves less."
    )
    on_device = _beyond_others(ranks, slow, lambda facts: facts.kernels.times)
    if 2 * on_device.total() > excess:
        beyond, lines, remedy = on_device, [], _slow_device(ranks, lagging.rank)
    evidence = largest(beyond)
    role = "the straggler"
    advice = "The other ranks wait for it in every collective."
    if lagging._basis == "whole":
        advice = "The job lasts until it is done."
    if lagging.partial:
        role = "the slowest of the ranks that were read"
        advice = "A rank that is missing may be slower still; if none is, the others wait for this."
    yield Diagnosis(
        "straggler",
        share,
        f"Rank {lagging.rank} is {role}: {_UNITS[lagging._basis]} it works "
        f"{format_rounded(excess)} ({share}) longer than the others{mostly_in(evidence)}.",
        f"{advice} {remedy}",
        lagging.excess_ns,
        evidence,
        saving_ns=lagging.excess_ns,
        rank=lagging.rank,
        lines=lines,
    )


def _slow_device(ranks: Mapping[int, RankFacts], rank: int) -> str:
    own, others = ranks[rank].kernels, [x.kernels for at, x in ranks.items() if at != rank]
    usual, time = np.median([(x.number, x.times.total()) for x in others], axis=0)
    sentence = (
        f"Its kernels take {format_rounded(own.times.total())} a step, against "
        f"{format_rounded(time)} on the others."
    )
    if abs(own.number - usual) > _SAME_KERNELS * usual:
        return (
            f"{sentence} It runs {own.number:,.0f} of them against {usual:,.0f}, so give it less "
            "of the model or of the data."
        )
    return (
        f"{sentence} It runs as many of them as they do. Unless its inputs are larger, check that "
        "GPU's clocks, power and temperature, and whether another process uses it."
    )
