"""How a slow step differs from a usual one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import numpy as np

from tickline._analysis.combinations import combinations
from tickline._analysis.explain.diagnosis import largest
from tickline._analysis.explain.lines import by_function, lines_of, seen_during
from tickline._analysis.explain.loops import Loop
from tickline._analysis.explain.wording import brief
from tickline._analysis.intervals import union_of, union_of_all
from tickline._analysis.names import largest_first, layer_labels, muted_labels, partial_labels
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.summary.groupings import spell_shapes
from tickline._analysis.threads.frames import innermost_is
from tickline._model.columns import Int64s, Mask
from tickline._model.kinds import Extra, Kind
from tickline._model.operator_inputs import input_shapes
from tickline._model.samples import ThreadState

# A slow step is put down to the scheduler if this share of its extra time was a wait for a core.
# When the main thread shares a core with an OpenMP thread, it waits for only 40% to 55% of the
# time, and spins for the rest.
_CORE_SHARE = 1 / 3


def examine_steps(run: Run, loop: Loop, chosen: Iterable[int]) -> dict[int, Step]:
    """Each slice is read once, however many of these steps it has."""
    steps = {at: Step(run, loop, at) for at in chosen}
    for part in run.slices(union_of_all(step.window for step in steps.values())):
        for step in steps.values():
            if part.within(step.window).length:
                step.add(part)
    return steps


class Step:
    """What one step did, outside collectives."""

    def __init__(self, run: Run, loop: Loop, at: int) -> None:
        self.at, self.is_detailed = at, bool(loop.is_detailed[at])
        self.window = union_of(loop.start[[at]], loop.end[[at]])
        self._threads, self._outside = loop.threads, self.window - run.in_collectives
        self._run = run
        self.by_code, self.by_operator, self.calls = Counter[str](), Counter[str](), Counter[str]()
        self.layers = self.backward_nodes = 0
        self.longest: dict[tuple[int, str], int] = {}  # by a forward operator's label and shapes

    @property
    def seen(self) -> Int64s:
        """Its time, for each sample."""
        return seen_during(self._run, self._threads, self._outside)

    def by_sampled_function(self) -> Counter[str]:
        return by_function(self._run, lines_of(self._run, self.seen))

    def add(self, part: Slice) -> None:
        spans, times = part.spans, part.self_time(self._threads, self._outside)
        by_code, by_operator = part.by_code_and_by_operator(times)
        self.by_code.update(by_code)
        self.by_operator.update(by_operator)
        rows = np.flatnonzero(self.window.covers(spans.start))
        rows = part.own(rows[np.isin(spans.track[rows], self._threads)])
        self.calls.update(part.by_name(np.ones(len(rows), np.int64), rows))
        forward = rows[~part.backward.is_inside[rows]]
        self.layers += int(layer_labels(part.timeline)[spans.label[forward]].sum())
        self.backward_nodes += len(rows) - len(forward)
        self._add_shapes(part, forward)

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


class Difference:
    """How a slow step differs from the median step."""

    def __init__(self, run: Run, slow: Step, usual: Step) -> None:
        self._run, self.slow, self._usual = run, slow, usual
        self._has_operators = slow.is_detailed and usual.is_detailed
        self.evidence = largest(slow.by_operator - usual.by_operator) or largest(
            slow.by_sampled_function() - usual.by_sampled_function()
        )
        self.code = [name for name, _ in largest_first(self.slow.by_code - self._usual.by_code)[:1]]
        self._compiled = bool(self.slow.window.covers(run.spans.start[run.compiles]).any())
        self.is_collection = any(x.name.startswith("gc generation") for x in self.evidence[:1])

    @property
    def kind(self) -> str:
        """What slow steps with one cause have in common."""
        if self._compiled or self.is_collection:
            return "compiled" if self._compiled else "collected"
        if lines := lines_of(self._run, self.slow.seen):
            return f"{lines[0].file}:{lines[0].line}"
        return next(iter(self.code), "")

    @property
    def is_evaluation(self) -> bool:
        """The model ran forward more often, with no more backward passes than usual."""
        slow, usual = self.slow, self._usual
        if self._compiled or self.is_collection:
            return False
        if self._has_operators:
            has_more_layers = slow.layers >= 2 * usual.layers > 0
            return has_more_layers and 0 < slow.backward_nodes < 2 * usual.backward_nodes
        samples = self._run.samples
        in_layers = innermost_is(samples, lambda frame: frame.file.startswith("torch/nn/"))
        trains = self._run.steps is not None and self._run.steps.bounds.inferred_from != "loader"
        return trains and self._share_of_excess(in_layers) > 0.5

    @property
    def lacked_a_core(self) -> bool:
        return self._share_of_excess(self._run.samples.state == ThreadState.CORE) > _CORE_SHARE

    def _share_of_excess(self, rows: Mask) -> float:
        excess = self.slow.seen - self._usual.seen
        return float(excess[rows].sum() / excess.sum()) if excess.sum() > 0 else 0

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
        slow, usual = self.slow.calls[name], self._usual.calls[name]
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
        label, new = next(iter(self.slow.shapes()), (-1, ""))
        known = [spelt for own, spelt in self._usual.shapes() if own == label]
        return (self._run.names[label], new, known[0]) if known and new not in known else None
