"""Memory that grows with every step."""

from __future__ import annotations

from collections.abc import Iterator

from tickline._analysis.explain.diagnosis import Diagnosis
from tickline._analysis.explain.loops import loop_of
from tickline._analysis.explain.wording import brief
from tickline._analysis.memory.allocations import NO_CODE, device_name, read_ledgers
from tickline._analysis.run import Run
from tickline._model.kinds import Kind
from tickline._text.units import format_bytes

# Over the steps that were recorded, it must have grown by this much, and by this share of its peak.
_LEAST_BYTES, _LEAST_SHARE = 1 << 20, 0.02


def memory_growth(run: Run) -> Iterator[Diagnosis]:
    if not run.head.labels_of(Kind.ALLOCATION).any() or (loop := loop_of(run)) is None:
        return
    ledgers = read_ledgers(run, {run.main_process: loop.end}) if loop.function else run.ledgers
    for events in (x for x in ledgers if x.process.source == run.main_process):
        growth, peak = events.growth_per_step or 0, events.peak
        grown = growth * (len(loop.end) - 1)
        if grown < max(_LEAST_BYTES, _LEAST_SHARE * peak):
            continue
        kept = events.shares(events.kept, "code", "operator")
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
        )


CHECKS = (memory_growth,)
