"""Steps that take far longer than the median step, and what differed in them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from tickline._analysis.combinations import combinations
from tickline._analysis.explain.diagnosis import Diagnosis, Remedy, brief, largest, mostly_in
from tickline._analysis.explain.loops import Loop, loop_of
from tickline._analysis.intervals import union_of
from tickline._analysis.names import largest_first, muted_labels, partial_labels
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.summary.groupings import spell_shapes
from tickline._model.columns import Int64s, Mask
from tickline._model.kinds import Extra, Kind
from tickline._model.operator_inputs import input_shapes
from tickline._text.units import format_time

_FEWEST_STEPS = 4
# A slow step exceeds the median by this factor, and by this many median deviations.
_FACTOR, _DEVIATIONS = 2, 8
_MOST_SLOW_SHARE = 0.35  # if more of the steps than this are slow, that is treated as normal
_SHARE = 0.05  # of the steady time

# A busy machine also makes steps slow, but without changing what they do. So a step in which
# nothing but the times differed has to be slower by much more, and so does a collection.
_UNEXPLAINED_FACTOR, _UNEXPLAINED_SHARE = 3, 0.15
_SCHEDULER_PAUSE_NS, _ORDINARY_COLLECTION_NS = 30_000_000, 200_000_000

_DETAILED_PREFERENCE = 1.5

_EVALUATION = re.compile(r"eval|valid", re.IGNORECASE)
_EXTRA_BATCHES = 3  # the end of an epoch adds a fetch or two, and an evaluation adds more


def slow_step(run: Run) -> Iterator[Diagnosis]:
    loop = loop_of(run)
    if loop is None or len(loop.work_ns) < _FEWEST_STEPS:
        return
    times = loop.work_ns
    typical = int(np.argsort(times, kind="stable")[(len(times) - 1) // 2])
    median = int(times[typical])
    is_slow = slow_among(times)
    first, last = (np.searchsorted(run.loading.start, at) for at in (loop.start, loop.end))
    is_slow &= last - first < (last - first)[typical] + _EXTRA_BATCHES
    cost = int((times[is_slow] - median).sum())
    if not cost or cost < _SHARE * times.sum() or is_slow.mean() > _MOST_SLOW_SHARE:
        return

    worst = _worst(loop, is_slow, median)
    difference = _Difference(run, loop, worst, _usual_like(loop, worst, is_slow))
    evidence = difference.evidence
    if not evidence or any(_EVALUATION.search(x.partition(" (")[0]) for x in difference.code):
        return
    cause, advice = difference.cause()
    excess = int(times[worst]) - median
    if cause is None or difference.is_collection:
        is_lone = is_slow.sum() == 1 and not difference.is_collection
        pause = _ORDINARY_COLLECTION_NS if difference.is_collection else _SCHEDULER_PAUSE_NS
        if (
            times[worst] < _UNEXPLAINED_FACTOR * median
            or cost < _UNEXPLAINED_SHARE * times.sum()
            or not _has_gap(times[times >= median])
            or (excess < pause and not (is_lone and 2 * cost > times.sum() - cost))
        ):
            return
    number = int(loop.number[worst])
    message = (
        f"{loop.name_of(number)} took {format_time(int(times[worst]))}, against a median of "
        f"{format_time(median)}. It spent {format_time(excess)} more{mostly_in(evidence)}"
        f"{f': {cause}' if cause else ''}."
    )
    if is_slow.sum() > 1:
        message += f" In all, {is_slow.sum():,} of {len(times):,} were slow."
    figure = f"{times[worst] / max(median, 1):.1f}x"
    periods = union_of(loop.start[is_slow], loop.end[is_slow])
    # A step that is slow on a device has to be shortened there too.
    tracks = np.concatenate([loop.threads, *(np.unique(x.tasks.track) for x in run.devices)])
    change = Change.during(tracks, periods, median / times[is_slow].mean())
    remedy = Remedy(f"Making {'them' if is_slow.sum() > 1 else 'it'} as fast as the median", change)
    code = difference.code
    yield Diagnosis(
        "slow_step", figure, message, advice, cost, evidence, code, step=number, remedy=remedy
    )


def _worst(loop: Loop, is_slow: Mask, median: int) -> int:
    """A step that has its operators tells more than one that is somewhat slower."""
    excess = np.where(is_slow, loop.work_ns - median, 0)
    return int(np.argmax(excess * np.where(loop.is_detailed, _DETAILED_PREFERENCE, 1)))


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


class _Step:
    """What one step did, outside collectives."""

    def __init__(self, run: Run, loop: Loop, at: int) -> None:
        self.window = union_of(loop.start[[at]], loop.end[[at]])
        self.by_code, self.by_operator, self.calls = Counter[str](), Counter[str](), Counter[str]()
        self.longest: dict[tuple[int, str], int] = {}  # by a forward operator's label and shapes
        for part in run.slices(self.window):
            spans, times = (
                part.spans,
                part.self_time(loop.threads, self.window - run.in_collectives),
            )
            by_code, by_operator = part.by_code_and_by_operator(times)
            self.by_code.update(by_code)
            self.by_operator.update(by_operator)
            rows = np.flatnonzero(
                np.isin(spans.track, loop.threads) & self.window.covers(spans.start)
            )
            rows = part.own(rows)
            self.calls.update(part.by_name(np.ones(len(rows), np.int64), rows))
            self._add_shapes(part, rows[~part.backward.is_inside[rows]])

    def _add_shapes(self, part: Slice, rows: Int64s) -> None:
        spans = part.spans
        rows = rows[np.argsort(-spans.duration[rows], kind="stable")]
        group, cases = combinations(spans.label[rows], spans.extra(Extra.ARGS).at(rows))
        longest = spans.duration[rows[np.unique(group, return_index=True)[1]]].tolist()
        for (label, args_id), time in zip(cases, longest, strict=True):
            if spelt := spell_shapes(input_shapes(part.timeline.arguments(args_id))):
                self.longest[label, spelt] = max(time, self.longest.get((label, spelt), 0))

    def shapes(self) -> list[tuple[int, str]]:
        """The longest call's first."""
        return sorted(self.longest, key=lambda key: (-self.longest[key], key))


class _Difference:
    """How a slow step differs from the median step."""

    def __init__(self, run: Run, loop: Loop, slow: int, typical: int) -> None:
        self._run = run
        self._has_operators = bool(loop.is_detailed[[slow, typical]].all())
        self._slow, self._usual = _Step(run, loop, slow), _Step(run, loop, typical)
        self.evidence = largest(self._slow.by_operator - self._usual.by_operator)
        self.code = [
            name for name, _ in largest_first(self._slow.by_code - self._usual.by_code)[:1]
        ]
        self._compiled = bool(self._slow.window.covers(run.spans.start[run.compiles]).any())
        self.is_collection = any(x.name.startswith("gc generation") for x in self.evidence[:1])

    def cause(self) -> tuple[str | None, str]:
        """What differed besides the time, if anything, and the advice that follows from it."""
        run, name = self._run, self.evidence[0].name
        if self._compiled:
            return (
                "torch.compile compiled again",
                "Keep input shapes the same, or pass dynamic=True to torch.compile.",
            )
        if self.is_collection:
            return (
                "the garbage collector ran",
                "Call gc.freeze() after start-up, and remove any gc.collect() from the loop.",
            )
        is_named = np.array([each == name for each in run.names], bool)
        slow, usual = self._slow.calls[name], self._usual.calls[name]
        uncounted = muted_labels if self._has_operators else partial_labels
        is_counted = not (is_named & uncounted(run.head)).any()
        if not usual and slow:
            return (
                f"the median step {'does not call' if is_counted else 'has no time in'} that",
                "Do that less often or in the background, or make it faster.",
            )
        if is_counted and slow >= 2 * usual > 0:
            return (
                f"it ran {slow:,} times, against {usual:,}",
                "Even out the amount of work, for example by limiting the size of an input.",
            )
        if shapes := self._new_shapes():
            return (
                f"the inputs of {brief(shapes[0])} were {shapes[1]}, against {shapes[2]}",
                "Truncate, pad or bucket the inputs, so that every step has a similar size.",
            )
        advice = "Find what differs in that step's input, or what that code waited for."
        if not self._has_operators:
            advice += " Its operators were not recorded; `--max-overhead off` records them all."
        elif run.head.labels_of(Kind.OPERATOR).any() and not run.head.metadata.get("record_shapes"):
            advice += " With --shapes, tickline compares the operators' inputs."
        return None, advice

    def _new_shapes(self) -> tuple[str, str, str] | None:
        """The slow step's longest operator with inputs, if the median step's never has those.

        Returns its name and its inputs in each step.
        """
        label, new = next(iter(self._slow.shapes()), (-1, ""))
        known = [spelt for own, spelt in self._usual.shapes() if own == label]
        return (self._run.names[label], new, known[0]) if known and new not in known else None
