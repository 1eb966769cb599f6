"""Which rank holds the others up."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from statistics import median_high, median_low

from tickline._text.phrases import counted
from tickline._text.units import format_share, format_time

_UNKNOWN = "Ranks may be missing, so the job's straggler is not known."


@dataclass(frozen=True)
class Straggler:
    rank: int
    outside_collectives_ns: int
    excess_ns: int  # over the median of the other ranks
    steps: int  # how many were compared; 0 where whole traces were
    partial: bool = False  # ranks may be missing, so it is only the slowest of those that were read

    def to_dict(self) -> dict[str, int]:
        return {key: value for key, value in asdict(self).items() if key != "partial" or value}


def shared_steps(ranks: Iterable[Mapping[int, int]]) -> set[int]:
    """The steps that every rank has, so that one which recorded more does not look slower."""
    marked = [set(steps) for steps in ranks if steps]
    return set.intersection(*marked) if marked else set()


def find_straggler(outside_ns: Mapping[int, int], steps: int, partial: bool) -> Straggler | None:
    """The rank with most time outside collectives.

    Ranks in lockstep have equal step times: the faster ones spend the difference in collectives.
    """
    times = {rank: time for rank, time in outside_ns.items() if time > 0}
    if len(set(times.values())) < 2:
        return None
    slowest = max(times, key=times.__getitem__)
    others = whole_median([time for rank, time in times.items() if rank != slowest])
    return Straggler(slowest, times[slowest], times[slowest] - others, steps, partial)


def straggler_sentence(slowest: Straggler | None, unit: str | None, partial: bool) -> str:
    if slowest is None and partial:
        return _UNKNOWN
    if slowest is None:
        return "No rank spent longer than the others outside collectives."
    time, excess = slowest.outside_collectives_ns, slowest.excess_ns
    over = counted(slowest.steps, "steady step") if slowest.steps else "its trace"
    who = f"{_UNKNOWN} The slowest of those read" if partial else "The straggler"
    return (
        f"{who} is rank {slowest.rank}: over {over} it spent {format_time(time, unit)} "
        f"outside collectives, {format_time(excess, unit)} "
        f"({format_share(excess, time - excess)}) more than the others' median."
    )


def whole_median(values: list[int]) -> int:
    return (median_low(values) + median_high(values)) // 2
