"""Memory that grows with every step."""

from __future__ import annotations

from collections.abc import Iterator

from tickline._analysis.explain.diagnosis import Diagnosis, brief
from tickline._analysis.explain.loops import loop_of
from tickline._analysis.memory.allocations import allocations_by_device
from tickline._analysis.memory.owners import NO_CODE, Owners
from tickline._analysis.memory.report import device_name
from tickline._analysis.run import Run
from tickline._model.kinds import Kind
from tickline._text.units import format_bytes

# Over the steps that were recorded, it must have grown by this much, and by this share of its peak.
_LEAST_BYTES, _LEAST_SHARE = 1 << 20, 0.02


def memory_growth(run: Run) -> Iterator[Diagnosis]:
    if not run.timeline.labels_of(Kind.ALLOCATION).any() or (loop := loop_of(run)) is None:
        return
    for events in allocations_by_device(run.timeline):
        if not run.own_tracks[run.timeline.marks.track[events.rows[0]]]:
            continue
        growth, peak = events.growth_per_step(loop.end) or 0, int(events.level.max())
        grown = growth * (len(loop.end) - 1)
        if grown < max(_LEAST_BYTES, _LEAST_SHARE * peak):
            continue
        owners = Owners(run.timeline, run.tree)
        kept = owners.shares(events, events.kept_from(loop.end), owners.code, owners.operator)
        names = [name for share in kept[:1] for name in share.names if name != NO_CODE]
        each = "step" if loop.function is None else f"call of {brief(loop.function)}"
        message = (
            f"Memory on {device_name(events)} grows by {format_bytes(growth)} with each {each}."
        )
        if names:
            maker = " in ".join(map(brief, reversed(names)))
            message += f" Most of what stays was allocated by {maker}."
        yield Diagnosis(
            "memory_growth",
            format_bytes(growth),
            message,
            "Find the list, cache or graph that keeps those tensors, and store .item() or a "
            "reduced copy instead. `tickline memory` lists them.",
            # It costs no time, but ends the job when memory runs out. It is ranked as if it cost
            # the share of the run that it is of the peak.
            int(run.working.length * min(grown / max(peak, 1), 1)),
            other_names=names,
            saves_cost=False,
        )
