"""Notes on what a replay had to infer, and on what it leaves out where that matters."""

from __future__ import annotations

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


def graph_notes(model: Model, replay: Replay) -> Iterator[Note]:
    for what, count in model.inferred.items():
        yield make_note("inferred_waits", count, what=what)
    yield make_note("refused_waits", model.refused + len(replay.forced))
    yield make_note("unpaired_collectives", model.unpaired_collectives)
    yield from outside_notes(model, replay)


def outside_notes(model: Model, replay: Replay) -> Iterator[Note]:
    """Signs that another program sets the pace, so that a replay may miss most of a change."""
    waited = model.unexplained_ns + _critical_input_ns(model, replay)
    if waited > _NOTABLE_SHARE * model.baseline_ns:
        yield make_note("unexplained_waits", time=format_time(waited))
    if model.has_recorded_waits and model.tasks_begun_by_input >= _FEWEST_REQUESTS:
        yield make_note("outside_clients")


def _critical_input_ns(model: Model, replay: Replay) -> int:
    """How much of the critical path is the waits of an event loop's tasks for input."""
    if not len(model.input_nodes):
        return 0
    edges, times = replay.critical_edges()
    return int(times[np.isin(model.graph.target[edges], model.input_nodes)].sum())


def scaling_notes(model: Model, scaled: Graph, replay: Replay, is_scaled: Mask) -> Iterator[Note]:
    """`is_scaled` says which spans have a factor."""
    graph, chains = model.graph, model.chains
    is_work = (graph.owner >= 0) & graph.is_binding & ~graph.is_wait & (graph.chain >= 0)
    # A timer and other edges beside a chain keep no thread busy.
    is_work &= graph.target < len(chains)
    on_device = chains.is_stream[graph.chain]
    for code, edges in (("shared_cores", ~on_device), ("shared_device", on_device)):
        if _overlap_share(model, scaled, replay, is_work & edges) > _NOTABLE_SHARE:
            yield make_note(code)
            if code == "shared_cores" and not model.has_recorded_waits and not chains.steps:
                yield make_note("unrecorded_waits")

    changed = (graph.owner >= 0) & is_scaled[np.maximum(graph.owner, 0)]
    blocked = np.flatnonzero(changed & ~graph.is_binding & ~graph.is_wait & ~on_device)
    waited = int((graph.time[graph.target[blocked]] - graph.time[graph.source[blocked]]).sum())
    waited -= int(graph.cost[blocked].sum())
    whole = waited + int(graph.cost[changed & is_work].sum())
    if waited > _NOTABLE_SHARE * whole:
        yield make_note("unscaled_waits", share=percent(waited, whole))
    tasks, launcher, _ = chains.tree.launched
    left = tasks[(launcher >= 0) & is_scaled[launcher] & ~is_scaled[tasks]]
    if (launched := int(model.timeline.spans.duration[left].sum())) > _NOTABLE_SHARE * whole:
        yield make_note("unscaled_device_work", time=format_time(launched))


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
