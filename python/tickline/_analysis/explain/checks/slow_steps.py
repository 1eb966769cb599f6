"""Steps that take far longer than the median step, and what differed in them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tickline._analysis.explain.bar import least_cost
from tickline._analysis.explain.diagnosis import Diagnosis, Remedy, mostly_in
from tickline._analysis.explain.differences import Difference, examine_steps
from tickline._analysis.explain.lines import lines_during
from tickline._analysis.explain.loops import Loop, loop_of
from tickline._analysis.intervals import union_of
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._model.columns import Int64s, Mask
from tickline._text.units import format_rounded

_FEWEST_STEPS = 4
# A slow step exceeds the median by this factor, and by this many median deviations.
_FACTOR, _DEVIATIONS = 2, 8
_MOST_SLOW_SHARE = 0.35  # if more of the steps than this are slow, that is treated as normal
_MOST_EXAMINED = 16

# A busy machine also makes steps slow, but without changing what they do. So a step in which
# nothing but the times differed has to be slower by much more, and so does a collection.
_UNEXPLAINED_FACTOR, _UNEXPLAINED_SHARE = 3, 0.15
_SCHEDULER_PAUSE_NS, _ORDINARY_COLLECTION_NS = 30_000_000, 200_000_000

_DETAILED_PREFERENCE = 1.5

_EXTRA_BATCHES = 3  # the end of an epoch adds a fetch or two, and an evaluation adds more


def slow_steps(run: Run) -> Iterator[Diagnosis]:
    """There is a finding for each kind of slow step, so that the slowest hides no other."""
    loop = loop_of(run)
    if loop is None or len(loop.work_ns) < _FEWEST_STEPS:
        return
    times = loop.work_ns
    typical = int(np.argsort(times, kind="stable")[(len(times) - 1) // 2])
    median, is_slow = int(times[typical]), slow_among(times)
    first, last = (np.searchsorted(run.loading.start, at) for at in (loop.start, loop.end))
    is_slow &= last - first < (last - first)[typical] + _EXTRA_BATCHES
    if (times[is_slow] - median).sum() < least_cost(run) or is_slow.mean() > _MOST_SLOW_SHARE:
        return
    # Where there are many, the others are taken to be like the next slower one that is examined.
    slow = np.flatnonzero(is_slow)[np.argsort(-times[is_slow], kind="stable")]
    groups = np.array_split(slow, min(len(slow), _MOST_EXAMINED))
    pairs = [(at := _worst(loop, own, median), _usual_like(loop, at, is_slow)) for own in groups]
    steps = examine_steps(run, loop, {at for pair in pairs for at in pair})
    kinds: dict[str, list[tuple[Difference, Int64s]]] = defaultdict(list)
    for own, (at, usual) in zip(groups, pairs, strict=True):
        difference = Difference(run, steps[at], steps[usual])
        if difference.evidence and not difference.is_evaluation:
            kinds[difference.kind].append((difference, own))
    for alike in kinds.values():
        examined = {difference.slow.at: difference for difference, _ in alike}
        worst = examined[_worst(loop, np.array(list(examined)), median)]
        yield from _diagnosis(
            run, loop, np.sort(np.concatenate([x for _, x in alike])), worst, median
        )


def _diagnosis(
    run: Run, loop: Loop, slow: Int64s, difference: Difference, median: int
) -> Iterator[Diagnosis]:
    times, worst, evidence = loop.work_ns, difference.slow.at, difference.evidence
    cost, excess = int((times[slow] - median).sum()), int(times[worst]) - median
    cause, advice = difference.cause()
    if cause is None or difference.is_collection:
        is_lone = len(slow) == 1 and not difference.is_collection
        pause = _ORDINARY_COLLECTION_NS if difference.is_collection else _SCHEDULER_PAUSE_NS
        if (
            times[worst] < _UNEXPLAINED_FACTOR * median
            or (cost < _UNEXPLAINED_SHARE * times.sum() and not run.lacks.usual_stretches)
            or not _has_gap(times[times >= median])
            or (excess < pause and not (is_lone and 2 * cost > times.sum() - cost))
            or difference.lacked_a_core
        ):
            return
    number = int(loop.number[worst])
    message = (
        f"{loop.name_of(number)} took {format_rounded(int(times[worst]))}, against a median of "
        f"{format_rounded(median)}. It spent {format_rounded(excess)} more{mostly_in(evidence)}"
        f"{f': {cause}' if cause else ''}."
    )
    if len(slow) > 1:
        message += f" In all, {len(slow):,} of {len(times):,} were slow in that way."
    periods = union_of(loop.start[slow], loop.end[slow])
    # A step that is slow on a device has to be shortened there too.
    tracks = np.concatenate([loop.threads, *(np.unique(x.tasks.track) for x in run.devices)])
    change = Change.during(tracks, periods, median / times[slow].mean())
    yield Diagnosis(
        "slow_step",
        f"{times[worst] / max(median, 1):.1f}x",
        message,
        advice,
        cost,
        evidence,
        difference.code,
        step=number,
        remedy=Remedy(f"Making {'them' if len(slow) > 1 else 'it'} as fast as the median", change),
        lines=lines_during(run, loop.threads, periods - run.in_collectives),
    )


def _worst(loop: Loop, slow: Int64s, median: int) -> int:
    """A step that has its operators tells more than one that is somewhat slower."""
    preference = np.where(loop.is_detailed[slow], _DETAILED_PREFERENCE, 1)
    return int(slow[np.argmax((loop.work_ns[slow] - median) * preference)])


def _usual_like(loop: Loop, slow: int, is_slow: Mask) -> int:
    """The median step, of those that have operators if the slow one has, and else of the rest."""
    alike = np.flatnonzero(loop.is_detailed == loop.is_detailed[slow])
    if is_slow[alike].mean() > _MOST_SLOW_SHARE:
        alike = alike[~is_slow[alike]] if (~is_slow[alike]).any() else np.flatnonzero(~is_slow)
    return int(alike[np.argsort(loop.work_ns[alike], kind="stable")[(len(alike) - 1) // 2]])


def slow_among(times: Int64s) -> Mask:
    """The steps that are far longer than the median, whatever they cost and whatever the cause."""
    if len(times) < _FEWEST_STEPS:
        return np.zeros(len(times), bool)
    median = int(np.sort(times)[(len(times) - 1) // 2])
    deviation = float(np.median(np.abs(times - median)))
    return times > max(_FACTOR * median, median + _DEVIATIONS * deviation)


def _has_gap(times: Int64s) -> bool:
    """A busy machine makes steps of every length. A real cause makes some that stand apart."""
    ordered = np.sort(times)
    return bool((ordered[1:] >= _FACTOR * ordered[:-1]).any())


CHECKS = (slow_steps,)
