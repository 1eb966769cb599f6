"""Notes on what a replay had to infer, and on what it leaves out where that matters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from tickline._analysis.intervals import unsorted_union
from tickline._analysis.replay.graph import Graph
from tickline._analysis.replay.model import Model, Replay
from tickline._model.columns import Mask
from tickline._model.notes import Note, make_note
from tickline._text.phrases import percent
from tickline._text.units import format_time

_NOTABLE_SHARE = 0.1
_FEWEST_REQUESTS = 3  # a timer or a signal may also begin a task or two


class Caveats:
    """Sums over the stretches of a run."""

    def __init__(self) -> None:
        self._inferred: Counter[str] = Counter()
        self._sums: Counter[str] = Counter()
        self.has_recorded_waits = False

    def add(self, model: Model, replay: Replay) -> None:
        self.has_recorded_waits = model.has_recorded_waits
        self._inferred.update(model.inferred)
        self._sums.update(
            stretches=1,
            baseline=model.baseline_ns,
            refused=model.refused + len(replay.forced),
            unpaired=model.unpaired_collectives,
            unexplained=model.unexplained_ns + _critical_input_ns(model, replay),
            requests=model.tasks_begun_by_input,
        )

    def add_scaling(self, model: Model, scaled: Graph, replay: Replay, is_scaled: Mask) -> None:
        """`is_scaled` says which spans have a factor."""
        graph, chains, sums = model.graph, model.chains, self._sums
        is_work = (graph.owner >= 0) & graph.is_binding & ~graph.is_wait & (graph.chain >= 0)
        # A timer and other edges beside a chain keep no thread busy.
        is_work &= graph.target < len(chains)
        on_device = chains.is_stream[graph.chain]
        for code, edges in (("shared_cores", ~on_device), ("shared_device", on_device)):
            if code == "shared_cores" and model.knows_contention:
                continue
            share = _overlap_share(model, scaled, replay, is_work & edges)
            sums[code] += int(share * model.baseline_ns)
        changed = (graph.owner >= 0) & is_scaled[np.maximum(graph.owner, 0)]
        blocked = np.flatnonzero(changed & ~graph.is_binding & ~graph.is_wait & ~on_device)
        waited = int((graph.time[graph.target[blocked]] - graph.time[graph.source[blocked]]).sum())
        waited -= int(graph.cost[blocked].sum())
        tasks, launcher, _ = chains.tree.launched
        left = tasks[(launcher >= 0) & is_scaled[launcher] & ~is_scaled[tasks]]
        sums.update(
            waited=waited,
            scaled=waited + int(graph.cost[changed & is_work].sum()),
            launched=int(model.timeline.spans.duration[left].sum()),
            stepless=int(not chains.steps),
        )

    @property
    def _waits_for_outside(self) -> bool:
        return self._sums["unexplained"] > _NOTABLE_SHARE * self._sums["baseline"]

    @property
    def has_clients(self) -> bool:
        return self.has_recorded_waits and self._sums["requests"] >= _FEWEST_REQUESTS

    @property
    def is_paced_from_outside(self) -> bool:
        """If another program sets the pace, a replay may miss most of a change."""
        return self._waits_for_outside or self.has_clients

    def notes(self) -> Iterator[Note]:
        sums = self._sums
        for what, count in self._inferred.items():
            yield make_note("inferred_waits", count, what=what)
        yield make_note("refused_waits", sums["refused"])
        yield make_note("unpaired_collectives", sums["unpaired"])
        if sums["stretches"] > 1:
            yield make_note("replayed_in_slices", sums["stretches"])
        if self._waits_for_outside:
            yield make_note("unexplained_waits", time=format_time(sums["unexplained"]))
        if self.has_clients:
            yield make_note("outside_clients")
        for code in ("shared_cores", "shared_device"):
            if sums[code] > _NOTABLE_SHARE * sums["baseline"]:
                yield make_note(code)
                if code == "shared_cores" and not self.has_recorded_waits and sums["stepless"]:
                    yield make_note("unrecorded_waits")
        if sums["waited"] > _NOTABLE_SHARE * sums["scaled"]:
            yield make_note("unscaled_waits", share=percent(sums["waited"], sums["scaled"]))
        if sums["launched"] > _NOTABLE_SHARE * sums["scaled"]:
            yield make_note("unscaled_device_work", time=format_time(sums["launched"]))


def _critical_input_ns(model: Model, replay: Replay) -> int:
    """How much of the critical path is the waits of an event loop's tasks for input."""
    if not len(model.input_nodes):
        return 0
    edges, times = replay.critical_edges()
    return int(times[np.isin(model.graph.target[edges], model.input_nodes)].sum())


def _overlap_share(model: Model, scaled: Graph, replay: Replay, edges: Mask) -> float:
    """How much of this work ran beside more of it, in the recording or in the replay."""
    source, chain = scaled.source[edges], scaled.chain[edges]
    if not len(source) or (chain == chain[0]).all():
        return 0
    shares = []
    for time, cost in ((scaled.time, model.graph.cost[edges]), (replay.time, scaled.cost[edges])):
        busy = unsorted_union(time[source], time[source] + cost).length
        shares.append(float(cost.sum()) / max(busy, 1) - 1)
    return max(shares)
