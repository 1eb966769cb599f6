"""The factors of `--scale`, and the spans that they apply to."""

from __future__ import annotations

import difflib
import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from tickline._analysis.collectives import host_collectives
from tickline._analysis.diff.names import matching, split_function_name
from tickline._analysis.names import row_name
from tickline._analysis.replay.graph import Graph
from tickline._analysis.replay.model import Model
from tickline._analysis.run import Run
from tickline._model.columns import Mask
from tickline._model.errors import ArgumentError
from tickline._model.kinds import Kind
from tickline._model.trace import Timeline
from tickline._text.phrases import shown

if TYPE_CHECKING:
    from numpy.typing import NDArray

_LONGEST_NS = 2**62
_SUGGESTIONS, _NAME_WIDTH = 3, 80


def parse_scale(text: str) -> tuple[str, float]:
    """Read NAME=FACTOR. The name may have an equals sign of its own."""
    name, _, factor = text.rpartition("=")
    try:
        if name:
            return checked(name, float(factor))
    except ValueError as error:
        if isinstance(error, ArgumentError):
            raise
    raise ArgumentError(f"--scale takes NAME=FACTOR, as in load=0.5, not {text!r}")


def checked(name: object, factor: object) -> tuple[str, float]:
    if not isinstance(name, str) or not isinstance(factor, Real):
        raise TypeError(
            f"scale maps names to numbers, as in {{'load': 0.5}}, not {name!r} to {factor!r}"
        )
    if not (math.isfinite(factor) and float(factor) >= 0):
        raise ArgumentError(f"the factor for {name!r} must be 0 or more, and finite, not {factor}")
    return name, float(factor)


class Scaling:
    """A span takes the factor of the innermost named span that it is or is in.

    Where several patterns fit a name, one without a wildcard wins, and otherwise the last.
    """

    def __init__(self, run: Run, scale: Mapping[str, float]) -> None:
        self._by_label = np.full(len(run.head.labels), np.nan)
        self.matched: dict[str, int] = dict.fromkeys(scale, 0)  # spans, for each pattern
        for pattern in sorted(scale, key=lambda pattern: "*" not in pattern):
            if not (labels := labels_fitting(run.head, pattern, run.census.calls > 0)).any():
                raise no_such_name(run.head, pattern, run.census.calls > 0)
            self._by_label[labels] = scale[pattern]
            self.matched[pattern] = int(run.census.calls[labels].sum())

    def needs_operators(self, run: Run) -> bool:
        """Whether a step without operators would not show what this changes.

        In such a step, all that runs beside a collective on the host seems to wait for it. But a
        span that is rare may be in no detailed step.
        """
        is_scaled, meets = ~np.isnan(self._by_label), host_collectives(run.head)
        if (is_scaled & (run.head.labels_of(Kind.OPERATOR) | meets)).any():
            return True
        return bool(meets.any() and run.census.calls[is_scaled].sum() >= run.steady_steps > 0)

    def factors(self, model: Model) -> NDArray[np.float64]:
        """For each span."""
        chains, spans = model.chains, model.timeline.spans
        named = chains.tree.inside(~np.isnan(self._by_label))
        # What runs in an event loop's tasks is also inside the spans of the loop's thread.
        loose = np.flatnonzero((named < 0) & (chains.chain_of[spans.track] != spans.track))
        thread = chains.chain_of[spans.track[loose]].astype(np.int32)
        around = chains.tree.innermost_at(thread, spans.start[loose])
        named[loose] = np.where(around >= 0, named[around], -1)
        return np.where(named >= 0, self._by_label[spans.label[named]], 1.0)


def scaled_graph(model: Model, factors: NDArray[np.float64]) -> Graph:
    graph = model.graph
    edges = np.flatnonzero(graph.owner >= 0)
    scaled = np.rint(graph.cost[edges] * factors[graph.owner[edges]])
    if scaled.sum() + abs(model.chains.window[1]) > _LONGEST_NS and factors.max() > 1:
        raise ArgumentError("the factors are too large: the run would take over a century")
    cost = graph.cost.copy()
    cost[edges] = np.where(factors[graph.owner[edges]] == 1, cost[edges], scaled)
    return graph._replace(cost=cost)


def labels_fitting(timeline: Timeline, pattern: str, is_used: Mask) -> Mask:
    names, bare = _names_of(timeline, is_used)
    fitting = set(matching(pattern, set(bare.values())))
    # A pool's task has the bare name of its function, which may also be called directly.
    found = {*matching(pattern, names), *(name for name in bare if bare[name] in fitting)}
    return np.array([row_name(x) in found or x.name in found for x in timeline.labels], bool)


def no_such_name(
    timeline: Timeline, pattern: str, is_used: Mask, others: Iterable[str] = ()
) -> ArgumentError:
    names, bare = _names_of(timeline, is_used)
    choices = {*(names - bare.keys()), *bare.values(), *others}
    return ArgumentError(f"no span is named {pattern!r}{_suggestion(pattern, sorted(choices))}")


def _names_of(timeline: Timeline, is_used: Mask) -> tuple[set[str], dict[str, str]]:
    """Every name of these labels, and the bare name of each that is a function's."""
    used = [timeline.labels[at] for at in np.flatnonzero(is_used).tolist()]
    functions = {row_name(label) for label in used if label.kind == Kind.CALL}
    bare = {name: split.name for name in functions if (split := split_function_name(name))}
    return {name for label in used for name in (row_name(label), label.name)}, bare


def _suggestion(pattern: str, choices: list[str]) -> str:
    containing = [name for name in choices if pattern.strip("*").lower() in name.lower()]
    close = sorted(containing, key=len) or difflib.get_close_matches(pattern, choices)
    if not close:
        return "; `tickline table` lists the names"
    return "; similar names: " + ", ".join(shown(x, _NAME_WIDTH) for x in close[:_SUGGESTIONS])
