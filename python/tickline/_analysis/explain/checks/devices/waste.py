"""Adds up what the kernels of each pattern cost, where they came from, and what could be saved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickline._analysis.devices.kernels import Trait
from tickline._analysis.explain.checks.devices.patterns import Patterns
from tickline._analysis.explain.lines import samples_in
from tickline._analysis.hardware.peaks import Override
from tickline._analysis.hardware.roofline import device_of
from tickline._analysis.names import MODULE_PREFIX, module_labels, replay_labels
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._analysis.sliced_run import summed
from tickline._analysis.slices import Slice
from tickline._analysis.summary.module_paths import class_of
from tickline._analysis.summary.rates import spell_operator
from tickline._analysis.tensors import distinct_arguments
from tickline._model.columns import Int64s, Mask
from tickline._model.kinds import LAUNCH_KINDS
from tickline._model.operator_inputs import input_shapes

_MOST_UNKNOWN_SHARE = 0.1  # of the kernels' time, for the rest to say what all of them need
_LONGEST_DISPATCH_NS = 1_000_000  # between two launches; a longer pause is other work
_FAINT_SHARE = 0.02  # of a slice's device time; a pattern under this is not traced to its source


class Waste(NamedTuple):
    sums: Counter[str]
    by_place: Counter[str]  # the module, or else the user's code or the operator
    by_call: Counter[str]  # the operator and its shapes, where the work is known
    seen: Int64s  # the samples that were taken while the kernels were launched
    kernels: Change  # it removes them
    launches: Change  # it removes the host's work for those that would be gone

    @classmethod
    def of_all(cls, parts: Sequence[Waste]) -> Waste:
        sums, by_place, by_call, seen, kernels, launches = zip(*parts, strict=True)
        counters = summed(sums), summed(by_place), summed(by_call)
        return cls(*counters, np.concatenate(seen), Change.of_all(kernels), Change.of_all(launches))

    @property
    def time_ns(self) -> int:
        return self.sums["time"]

    @property
    def needed_share(self) -> float | None:
        """How much of the removed kernels' time the remedy cannot save, if that is known."""
        known, unknown = self.sums["known"], self.sums["unknown"]
        return self.sums["least"] / known if unknown < _MOST_UNKNOWN_SHARE * known else None

    @property
    def change(self) -> Change:
        start, end = self.kernels.start, self.kernels.end
        kept = ((end - start) * (self.needed_share or 0)).astype(np.int64)
        return Change.of_all([self.kernels._replace(start=start + kept), self.launches])


def waste_in(run: Run, part: Slice) -> dict[str, Waste]:
    """By the code of the finding."""
    found = Patterns(run, part)
    if not found.steady_ns.any():
        return {}
    add_up, nothing = _Adder(run, part, found).add_up, np.zeros(len(found.rows))
    in_runs, layout = found.run_number >= 0, found.having(Trait.CHANGES_LAYOUT)
    wasted = {
        "unfused_attention": add_up(found.attention, found.least_if_fused_ns),
        "unfused_kernels": add_up(in_runs, nothing, found.fused_away),
        "precision": add_up(found.having(Trait.FP32), _at_half_precision(run, part, found)),
        "misaligned": add_up(found.misaligned, found.least_ns),
        "layout": add_up(layout, nothing),
        "below_roofline": add_up(found.below_roofline, found.least_ns, needs_operators=True),
    }
    misaligned = found.attention & found.having(Trait.MISALIGNED)
    wasted["unfused_attention"].sums["misaligned"] = int(found.steady_ns[misaligned].sum())
    runs = np.unique(found.run_number[in_runs & (found.steady_ns > 0)])
    wasted["unfused_kernels"].sums["runs"] = len(runs)
    return wasted


def _at_half_precision(run: Run, part: Slice, found: Patterns) -> NDArray[np.float64]:
    """Each task's time if it ran as much faster as its GPU's peak rate is for 16 bits, or NaN."""
    factor, track = np.full(len(run.head.tracks), np.nan), part.spans.track[found.rows]
    for stream in np.unique(track).tolist():
        if peak := device_of(run.head, stream, Override())[1]:
            factor[stream] = peak.tflops["fp32"] / peak.tflops["fp16"]
    least: NDArray[np.float64] = factor[track] * found.duration
    return least


class _Adder:
    def __init__(self, run: Run, part: Slice, found: Patterns) -> None:
        self._run, self._part, self._found = run, part, found
        spans = part.spans
        self._launched = spans.start[np.where(found.launcher >= 0, found.launcher, found.rows)]
        self._is_detailed = run.is_detailed(spans.track[found.rows], self._launched)

    def add_up(
        self,
        chosen: Mask,
        least_ns: NDArray[np.float64],
        removed: Mask | None = None,
        *,
        needs_operators: bool = False,
    ) -> Waste:
        """`least_ns` is what each task must still take. By default all the chosen ones shrink."""
        run, found, spans = self._run, self._found, self._part.spans
        times = found.steady_ns * chosen
        if needs_operators and run.detail.is_partial:
            times = (times * run.detail.weights(self._launched)).astype(np.int64)
        chosen = times > 0
        shrinks = chosen if removed is None else chosen & removed
        is_known = shrinks & ~np.isnan(least_ns)
        sums = Counter(
            whole=int(found.steady_ns.sum()),
            time=int(times.sum()),
            count=int(chosen.sum()),
            removed=int(times[shrinks].sum()),
            known=int(found.duration[is_known & self._is_detailed].sum()),
            least=int(least_ns[is_known & self._is_detailed].sum()),
            unknown=int(found.duration[shrinks & ~is_known & self._is_detailed].sum()),
        )
        kernels = Change.of_spans(spans, found.rows[shrinks])
        launches = self._launches(shrinks & (least_ns == 0), with_dispatch=removed is not None)
        sources = np.flatnonzero(chosen & (found.launcher >= 0))
        if sums["time"] < _FAINT_SHARE * sums["whole"]:
            sources = sources[:0]
        seen = samples_in(run, self._part, np.unique(self._callers(sources)))
        return Waste(
            sums,
            self._by_place(sources, times),
            self._by_call(sources, times),
            seen,
            kernels,
            launches,
        )

    def _launches(self, gone: Mask, *, with_dispatch: bool) -> Change:
        """A compiler also removes the Python and the dispatching between two launches."""
        spans, launcher = self._part.spans, self._found.launcher
        head = self._run.head
        is_own_call = head.labels_of(*LAUNCH_KINDS) & ~replay_labels(head)
        tasks = np.flatnonzero(gone & (launcher >= 0) & is_own_call[spans.label[launcher]])
        change = Change.of_spans(spans, launcher[tasks])
        if not with_dispatch:
            return change
        before = launcher[np.maximum(tasks - 1, 0)]
        pause = change.start - spans.end(before)
        is_next = (before >= 0) & (spans.track[before] == change.track)
        is_next &= (pause >= 0) & (pause < _LONGEST_DISPATCH_NS)
        return change._replace(start=change.start - pause * is_next)

    def _callers(self, tasks: Int64s) -> Int64s:
        launcher = self._found.launcher[tasks]
        operator = self._part.outermost_operator[launcher]
        return np.where(operator >= 0, operator, launcher)

    def _by_place(self, tasks: Int64s, times: Int64s) -> Counter[str]:
        """A kernel of the backward pass goes to the place of its forward operator."""
        part, rows = self._part, self._found.launcher[tasks]
        if not len(rows):
            return Counter()
        is_module = module_labels(part.timeline)
        if (is_module | part.is_users).any() and part.backward.is_inside[rows].any():
            forward = np.full(len(part.spans) + 1, -1)
            forward[part.backward.rows] = part.backward.forward
            made_by = forward[part.outermost_operator[rows]]
            rows = np.where(made_by >= 0, made_by, rows)
        module = part.tree.nearest(rows, is_module)
        owner = np.where(module >= 0, module, part.responsible[rows])
        # A launch call says less than its kernel's name does.
        is_call = part.timeline.labels_of(*LAUNCH_KINDS)[part.spans.label[owner]]
        by_name = part.by_name(times[tasks], np.where(is_call, self._found.rows[tasks], owner))
        return summed(
            Counter({class_of(name) if name.startswith(MODULE_PREFIX) else name: time})
            for name, time in by_name.items()
        )

    def _by_call(self, tasks: Int64s, times: Int64s) -> Counter[str]:
        calls, part = self._found.calls, self._part
        tasks = tasks[calls.of_task[tasks] >= 0]
        rows = calls.row[calls.of_task[tasks]]
        given, sets = distinct_arguments(part.timeline, rows)
        by_call: Counter[str] = Counter()
        for label, at, time in zip(
            part.spans.label[rows], given, times[tasks].tolist(), strict=True
        ):
            by_call[spell_operator(part.names[label], input_shapes(sets[at]))] += time
        return by_call
