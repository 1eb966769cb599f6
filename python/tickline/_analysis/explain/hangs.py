"""Where each rank of an unfinished job is, and which rank the others are waiting for."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tickline._analysis.collectives import host_collectives
from tickline._analysis.communication.progress import Progress, progress_of
from tickline._analysis.explain.diagnosis import Diagnosis
from tickline._analysis.explain.lines import lines_during
from tickline._analysis.explain.wording import brief
from tickline._analysis.intervals import interval
from tickline._analysis.lines.report import Line
from tickline._analysis.names import NO_SPAN
from tickline._analysis.run import Run
from tickline._model.kinds import Extra
from tickline._text.phrases import listed
from tickline._text.units import format_rounded

# A wait is a hang once it has lasted this long, and this many times as long as any steady step.
_LEAST_WAIT_NS, _STEP_FACTOR = 1_000_000_000, 3
_FRAMES_SHOWN = 4


class Collective(NamedTuple):
    name: str
    start_ns: int
    end_ns: int
    is_open: bool


class Position(NamedTuple):
    """Where one rank was when its recording ended. Times are Unix times, where those are known."""

    stack: tuple[str, ...]  # the spans that were open on its main thread, outermost first
    since_ns: int  # its last event on that thread
    end_ns: int
    last_collective: Collective | None  # of those that run on the host
    launched: Progress | None  # its collectives on a device, or None if some were not recorded
    patience_ns: int
    is_live: bool
    was_killed: bool
    lines: Sequence[Line]  # where its main thread was last seen

    @property
    def still_ns(self) -> int:
        return self.end_ns - self.since_ns


@dataclass(frozen=True)
class Place:
    """Ranks that are in the same spans. `for_ns` is how long all of them have been there."""

    ranks: Sequence[int]
    stack: Sequence[str]
    collective: str | None
    for_ns: int

    def __str__(self) -> str:
        frames = list(map(brief, self.stack[-_FRAMES_SHOWN:])) or [NO_SPAN]
        if len(self.stack) > _FRAMES_SHOWN:
            frames.insert(0, "...")
        return " > ".join([*frames, *filter(None, [self.collective])])


def position_of(run: Run) -> Position:
    timeline, spans, lacks = run.outline, run.spans, run.lacks
    origin = timeline.origin_ns or 0
    end = origin + run.end_of_job
    is_open = spans.extra(Extra.CLIPPED).dense(len(spans)) > 0
    on_thread = spans.track == run.main_thread
    last_event = np.where(is_open, spans.start, spans.end())[on_thread]

    last = None
    if len(rows := run.rows(host_collectives(timeline))):
        # Of several that are open, the oldest is the one that holds up the rest.
        opened = rows[is_open[rows]]
        row = (
            opened[np.argmin(spans.start[opened])]
            if len(opened)
            else rows[np.argmax(spans.end(rows))]
        )
        ended = end if len(opened) else origin + int(spans.start[row] + spans.duration[row])
        last = Collective(
            run.names[spans.label[row]], origin + int(spans.start[row]), ended, bool(len(opened))
        )
    longest_step = (
        int(run.steps.total_ns[~run.steps.is_warm_up].max())
        if run.steady_steps > 1 and run.steps
        else 0
    )
    since = origin + int(last_event.max()) if len(last_event) else end
    return Position(
        stack=tuple(run.names[label] for label in spans.label[is_open & on_thread].tolist()),
        since_ns=since,
        end_ns=end,
        last_collective=last,
        launched=None if lacks.spans else progress_of(timeline, run.landmarks.tree),
        patience_ns=max(_LEAST_WAIT_NS, _STEP_FACTOR * longest_step),
        is_live=lacks.is_live,
        was_killed=lacks.was_killed,
        lines=lines_during(
            run, np.array([run.main_thread]), interval(since - origin, end - origin)
        )[:1],
    )


def places_of(positions: Mapping[int, Position]) -> list[Place]:
    """The largest group comes first. Ranks that ended cleanly are in no place."""
    end = max(position.end_ns for position in positions.values())
    groups = defaultdict(list)
    for rank, position in positions.items():
        waits = position.last_collective
        collective = waits.name if waits and waits.is_open else None
        if position.is_live or position.was_killed or position.stack:
            groups[position.stack, collective].append(rank)
    places = [
        Place(ranks, stack, collective, min(end - positions[rank].since_ns for rank in ranks))
        for (stack, collective), ranks in groups.items()
    ]
    return sorted(places, key=lambda place: (-len(place.ranks), place.ranks))


def hang(positions: Mapping[int, Position], has_steps: bool) -> Iterator[Diagnosis]:
    if len(positions) > 1:
        yield from _on_host(positions) or _on_device(positions)
        return
    (only,) = positions.values()
    # Without steps, a program that does nothing may just be a server with no requests.
    if has_steps and (only.is_live or only.was_killed) and only.still_ns > 3 * only.patience_ns:
        (place,) = places_of(positions)
        stuck = format_rounded(only.still_ns)
        advice = "Look at what that code waits for."
        if place.collective:
            advice = "It waits for another rank. Explain a folder that has all the ranks."
        message = f"The loop made no progress for {stuck}, in {place}."
        yield Diagnosis(
            "hang", stuck, message, advice, only.still_ns, (), only.stack[::-1], lines=only.lines
        )


def _on_host(positions: Mapping[int, Position]) -> list[Diagnosis]:
    """The wait may still be going on, or have ended in a timeout."""
    end = max(position.end_ns for position in positions.values())
    lasts = {
        rank: last._replace(end_ns=end) if last.is_open else last
        for rank, position in positions.items()
        if (last := position.last_collective)
    }
    stuck = {
        rank: last
        for rank, last in lasts.items()
        if last.end_ns - last.start_ns > positions[rank].patience_ns
        # When the whole job was killed, nothing recorded for how long it had been waiting.
        or (last.is_open and positions[rank].was_killed)
    }
    if not stuck:
        return []
    # The ranks that have only just entered a collective count towards its majority too.
    votes = Counter(last.name for rank, last in lasts.items() if last.is_open or rank in stuck)
    name = max((wait.name for wait in stuck.values()), key=votes.__getitem__)
    first = min((x for x in stuck.values() if x.name == name), key=lambda wait: wait.start_ns)
    middle = (first.start_ns + first.end_ns) // 2

    def took_part(last: Collective) -> bool:
        """A rank that came late took part too, however short its wait has been."""
        return last.name == name if last.is_open else not first.is_open and last.end_ns > middle

    present = {rank for rank, last in lasts.items() if took_part(last)}
    waiting = [rank for rank in sorted(present | stuck.keys()) if lasts[rank].name == name]
    absent = [rank for rank in positions if rank not in present and rank not in waiting]
    if not absent:
        return []
    return [_diagnosis(positions, absent, waiting, name, first.end_ns - first.start_ns)]


def _on_device(positions: Mapping[int, Position]) -> list[Diagnosis]:
    """A kernel that never ends leaves no record, so each group's launches are compared."""
    launched = {rank: p.launched for rank, p in positions.items() if p.launched is not None}
    is_stuck = all(
        p.was_killed or (p.is_live and p.still_ns > p.patience_ns) for p in positions.values()
    )
    if not is_stuck or len(launched) < len(positions):
        return []
    lags = [lag for group in _groups(launched) if (lag := _lag_in(group, launched))]
    if not lags:
        return []
    # A rank may be absent from one group only because it waits in another.
    held_up = {rank for lag in lags for rank in lag.waiting}
    lag = min(lags, key=lambda lag: held_up.issuperset(lag.absent))
    absent = [rank for rank in lag.absent if rank not in held_up] or lag.absent
    waited = max(positions[rank].still_ns for rank in lag.waiting)
    return [_diagnosis(positions, absent, lag.waiting, f"collective number {lag.number}", waited)]


class _Lag(NamedTuple):
    number: int  # of the first collective that some of a group's ranks did not launch
    absent: list[int]
    waiting: list[int]


def _groups(launched: Mapping[int, Progress]) -> list[str]:
    return sorted({group for progress in launched.values() for group in progress.reached})


def _lag_in(group: str, launched: Mapping[int, Progress]) -> _Lag | None:
    spans_job = any(group in progress.spans_job for progress in launched.values())
    reached = {
        rank: progress.reached.get(group, 0)
        for rank, progress in launched.items()
        if spans_job or group in progress.reached
    }
    fewest = min(reached.values())
    waiting = [rank for rank in reached if reached[rank] > fewest]
    absent = [rank for rank in reached if reached[rank] == fewest]
    return _Lag(fewest + 1, absent, waiting) if waiting else None


def _diagnosis(
    positions: Mapping[int, Position], absent: list[int], waiting: list[int], name: str, waited: int
) -> Diagnosis:
    """`waited` is the longest wait."""
    culprit = positions[absent[0]]
    message = f"{ranks_named(absent).capitalize()} did not enter {name}, in which "
    advice = (
        "Every rank must call the same collectives in the same order. Look for a branch, an early "
        "exit or a wait that only that rank takes."
    )
    if waited > _LEAST_WAIT_NS or not culprit.was_killed:
        up_to = "up to " if len(waiting) > 1 else ""
        message += f"{ranks_named(waiting)} waited for {up_to}{format_rounded(waited)}."
    else:
        message += f"{ranks_named(waiting)} waited when the job was killed."
        advice = f"The recording does not say for how long, so it may only have been late. {advice}"
    places = [place for place in places_of(positions) if absent[0] in place.ranks]
    if places and (culprit.stack or places[0].collective):
        message += f" Rank {absent[0]} {'is' if culprit.is_live else 'was'} in {places[0]}."
    else:
        message += f" Rank {absent[0]} has no open span, so it may have ended early."
    names = [*culprit.stack[::-1], name]
    return Diagnosis(
        "hang",
        format_rounded(waited),
        message,
        advice,
        waited,
        (),
        names,
        rank=absent[0],
        lines=culprit.lines,
    )


def ranks_named(ranks: Sequence[int]) -> str:
    return f"rank {ranks[0]}" if len(ranks) == 1 else f"ranks {listed(ranks)}"
