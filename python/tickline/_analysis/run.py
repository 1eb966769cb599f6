"""One run of a program: the facts that follow from its trace, each worked out once and on demand.

Every analysis takes a Run. Facts about the whole come from its outline. Whatever needs every event
is added up over its slices, and a small trace is both its own outline and its only slice.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tickline._analysis.intervals import Union, interval, union_of_rows, unsorted_union
from tickline._analysis.names import (
    NO_SPAN,
    compile_labels,
    data_wait_labels,
    optimizer_step_labels,
    row_names,
    sum_by_name,
)
from tickline._analysis.slices import Slice
from tickline._analysis.steps.bounds import StepBounds, find_steps
from tickline._model.columns import ABSENT, Events, Int32s, Int64s, Mask
from tickline._model.kinds import DEVICE_KINDS, Extra, Kind
from tickline._model.lacks import Lacks, lacks_of
from tickline._model.launches import device_links, unstamped_rows
from tickline._model.metadata import integer_in, lost_stretches_in
from tickline._model.notes import Note
from tickline._model.samples import Samples
from tickline._model.trace import Timeline, Trace, rows_labelled, timeline_of
from tickline._model.windows import EARLIEST, LATEST, InMemory, Windows

if TYPE_CHECKING:
    from tickline._analysis.idleness import Idleness
    from tickline._analysis.memory.allocations import Ledger
    from tickline._analysis.outline import Census
    from tickline._analysis.queues.consumers import Consumer
    from tickline._analysis.states import Waiting
    from tickline._analysis.steps.split import StepTimes

_Value = TypeVar("_Value")
_Key = TypeVar("_Key")
Measure = Callable[["Run", Slice], _Value]
# Samples reach a little beyond a program, into its start and stop. If they reach further than this
# share of its spans' time, it also ran in code that was not traced.
_UNTRACED_SHARE = 0.05


class Run:
    def __init__(
        self, windows: Windows, tracks: Mask | None = None, job: Run | None = None
    ) -> None:
        """With `tracks`, it is that part of `job`."""
        self._windows, self._tracks, self._job = windows, tracks, job
        self._measured: dict[object, list[Any]] = {}
        self.head = windows.head  # its labels, tracks, samples and metadata
        self.slice_count = len(windows.cuts) + 1
        self.is_sliced = self.slice_count > 1

    @classmethod
    def of(cls, trace: Trace | Timeline) -> Run:
        return cls(InMemory(trace if isinstance(trace, Timeline) else timeline_of(trace)))

    def only(self, tracks: Mask) -> Run:
        return Run(self._windows, tracks, self)

    def by_rank(self) -> dict[int | None, Run]:
        """The parts that have spans. Processes with no rank are left out if there are several."""
        of_track = [track.process.rank for track in self.head.tracks]
        present = {of_track[track] for track in np.flatnonzero(self.census.spans).tolist()}
        if len(ranks := sorted(rank for rank in present if rank is not None)) < 2:
            return {next(iter(ranks), None): self} if present else {}
        return {rank: self.only(np.array([x == rank for x in of_track], bool)) for rank in ranks}

    @property
    def notes(self) -> Sequence[Note]:
        """Read these last, since a live recording may lose more of itself while it is read."""
        return self._windows.head.notes

    @cached_property
    def lacks(self) -> Lacks:
        return lacks_of(self.head.notes)

    @property
    def names(self) -> list[str]:
        return row_names(self.head)

    @property
    def is_users(self) -> Mask:
        return self.landmarks.is_users

    @cached_property
    def samples(self) -> Samples:
        samples = self.head.samples
        return samples if self._tracks is None else samples.take(self._tracks[samples.track])

    # Reading it in slices.

    def windows(self, during: Union | None = None) -> Iterator[Slice]:
        """As `slices`, but a device task is in every one in which it ran."""
        return self._slices(self._windows.cuts, during, by_launch=False)

    def slices(self, during: Union | None = None) -> Iterator[Slice]:
        """Its slices in order, or those that overlap `during`."""
        return self._slices(self._windows.cuts, during, by_launch=True)

    def slices_of_steps(self, steps: StepBounds | None = None) -> Iterator[Slice]:
        """As `slices`, but cut between steps, so that a slice has both passes of each.

        The steps are by default those of the main process.
        """
        cuts = self._windows.cuts
        if cuts and (steps := steps or self.main_loop):
            updates = rows_labelled(self.spans, optimizer_step_labels(self.head))
            updates = updates[self.head.tracks_of(steps.source)[self.spans.track[updates]]]
            cuts = _moved(
                cuts, np.union1d(steps.start, steps.end), np.sort(self.spans.end(updates))
            )
        return self._slices(cuts, None, by_launch=True)

    def _slices(
        self, cuts: Sequence[int], during: Union | None, *, by_launch: bool
    ) -> Iterator[Slice]:
        if not self.is_sliced:
            yield self.landmarks
            return
        from tickline._analysis.background import in_background

        windows = [
            (start, end)
            for start, end in pairwise([EARLIEST, *cuts, LATEST])
            if during is None or ((during.start < end) & (during.end >= start)).any()
        ]
        # Decoding runs outside the GIL, so the next window is read while this one is analysed.
        reads = (in_background(partial(self._read, *window)) for window in windows)
        reading = next(reads, None)
        for start, end in windows:
            assert reading is not None
            read, reading = reading.result(), next(reads, None)
            yield Slice(self._by_launch(read, start, end) if by_launch else read, start, end, self)
            del read

    def _read(self, start: int, end: int) -> Timeline:
        return self._windows.between(start, end, self._tracks)

    def between(self, start: int, end: int) -> Timeline:
        """The events that overlap a window, and the device tasks that were launched in it."""
        return self._by_launch(self._read(start, end), start, end)

    def _by_launch(self, part: Timeline, start: int, end: int) -> Timeline:
        on_device = self.head.labels_of(*DEVICE_KINDS)
        if not self.is_sliced or not on_device.any():
            return part
        rows, launched = self._launches
        tasks = self.spans.take(rows[(start <= launched) & (launched < end)])
        host = part.spans.where(~on_device[part.spans.label])
        return part.replace(spans=Events.concatenate([host, tasks.with_extra(Extra.ARGS, ABSENT)]))

    @cached_property
    def _launches(self) -> tuple[Int64s, Int64s]:
        """Each device task's row, and when it was launched or, if that is not known, began."""
        links = device_links(self.outline)
        return links.tasks, self.spans.start[np.where(links.matched, links.launches, links.tasks)]

    def measure(self, *measures: Measure[Any]) -> None:
        """Apply these to every slice in one pass, and keep what they return for `measured`."""
        if not (measures := tuple(x for x in measures if x not in self._measured)):
            return
        found: list[list[Any]] = [[] for _ in measures]
        for part in self.slices_of_steps():
            for values, measure in zip(found, measures, strict=True):
                values.append(measure(self, part))
            del part
        self._measured |= zip(measures, found, strict=True)

    def measured(self, measure: Measure[_Value]) -> list[_Value]:
        self.measure(measure)
        return self._measured[measure]

    def add_up(
        self, measure: Callable[[Slice], Counter[_Key]], during: Union | None = None
    ) -> Counter[_Key]:
        return summed(map(measure, self.slices(during)))

    # Its outline.

    @cached_property
    def _outlined(self) -> tuple[Timeline, Census]:
        from tickline._analysis.outline import outline_of

        return outline_of(self.head, self.windows())

    @cached_property
    def landmarks(self) -> Slice:
        return Slice(self._outlined[0] if self.is_sliced else self._read(EARLIEST, LATEST))

    @property
    def outline(self) -> Timeline:
        return self.landmarks.timeline

    @property
    def spans(self) -> Events:
        """Those of the outline. The rows that a Run gives and takes are rows of these."""
        return self.landmarks.spans

    @cached_property
    def census(self) -> Census:
        from tickline._analysis.outline import Census

        return self._outlined[1] if self.is_sliced else Census.of(self.landmarks)

    def rows(self, labels: Mask) -> Int64s:
        """The main process's spans with these labels, which must be ones that an outline keeps."""
        rows = rows_labelled(self.spans, labels)
        return rows[self.own_tracks[self.spans.track[rows]]]

    def spans_labelled(self, labels: Mask) -> Events:
        """All spans with these labels, without their extras."""

        def pick(part: Slice) -> Events:
            spans = part.spans
            return Events(spans.start, spans.duration, spans.label, spans.track).take(
                part.rows(labels)
            )

        return Events.concatenate(list(map(pick, self.slices()))).in_timeline_order()

    @cached_property
    def lifetimes(self) -> tuple[Int64s, Int64s]:
        """For each track, the start of its first span and the end of its last."""
        first, last = (np.full(len(self.head.tracks), edge) for edge in (LATEST, EARLIEST))
        if len(spans := self.spans):
            firsts = np.flatnonzero(np.diff(spans.track, prepend=-1))
            first[spans.track[firsts]] = spans.start[firsts]
            last[spans.track[firsts]] = np.maximum.reduceat(spans.end(), firsts)
        return first, last

    # Its steps.

    @cached_property
    def loops(self) -> list[StepBounds]:
        """The steps of each process that has any."""
        return list(find_steps(self.outline, self.windows))

    @cached_property
    def main_loop(self) -> StepBounds | None:
        return max(self.loops, key=lambda loop: (loop.end - loop.start).sum(), default=None)

    @cached_property
    def stepping_processes(self) -> list[StepTimes]:
        from tickline._analysis.steps.split import split_steps

        return split_steps(self)

    @property
    def steps(self) -> StepTimes | None:
        """Those of the main process."""
        found = (x for x in self.stepping_processes if x.bounds.source == self.main_process)
        return next(found, None)

    @property
    def steady_steps(self) -> int:
        return 0 if self.steps is None else int((~self.steps.is_warm_up).sum())

    # Its threads and processes.

    @cached_property
    def main_thread_of(self) -> dict[int, int]:
        """For each process: its stepping thread, or else its first, or else its busiest one."""
        tracks, counts = self.head.tracks, self.census.spans
        is_thread = counts > 0
        is_thread[self.outline.marks.track] = True
        is_thread[self.spans.track[self.head.rows_of(self.spans, *DEVICE_KINDS)]] = False
        stepping = {int(loop.track[0]) for loop in self.loops}

        def merit(index: int) -> tuple[bool, bool, bool, int]:
            track = tracks[index]
            return not track.is_task, index in stepping, track.is_first_thread, int(counts[index])

        threads = sorted(np.flatnonzero(is_thread).tolist(), key=merit)
        return dict(sorted({tracks[index].process.source: index for index in threads}.items()))

    @cached_property
    def main_process(self) -> int:
        return self.main_loop.source if self.main_loop else min(self.main_thread_of, default=0)

    @property
    def main_thread(self) -> int:
        """-1 if there is only a device's work."""
        return self.main_thread_of.get(self.main_process, -1)

    @cached_property
    def own_tracks(self) -> Mask:
        """Those of the main process."""
        return self.head.tracks_of(self.main_process)

    @cached_property
    def main_threads(self) -> Int64s:
        """The stepping thread and autograd's or, without steps, every track of the main process."""
        if self.main_loop is None:
            return np.flatnonzero(self.own_tracks)
        return self.waiting.threads_of(self.main_thread)

    @cached_property
    def waiting(self) -> Waiting:
        from tickline._analysis.states import Waiting

        return Waiting(self)

    @cached_property
    def idleness(self) -> Idleness:
        from tickline._analysis.idleness import Idleness

        return Idleness(self)

    @cached_property
    def in_collectives(self) -> Union:
        """When the main threads were waiting for a collective that runs on the host."""
        return self.waiting.on_collective(self.main_threads)

    @cached_property
    def consumers(self) -> list[Consumer]:
        from tickline._analysis.queues.consumers import find_consumers
        from tickline._analysis.tasks import find_queues

        return find_consumers(find_queues(self.outline))

    @cached_property
    def devices(self) -> list[Consumer]:
        return [each for each in self.consumers if not each.on_host and each.gaps.busy.length]

    @cached_property
    def ledgers(self) -> list[Ledger]:
        """Each process's allocations on each device."""
        from tickline._analysis.memory.allocations import read_ledgers

        return read_ledgers(self, {x.source: x.end[~x.is_warm_up] for x in self.loops})

    # Its time.

    def _lost(self, threads: Iterable[int]) -> Union:
        places = {(self.head.tracks[x].process.pid, self.head.tracks[x].tid) for x in threads}
        lost = [x[2:] for x in lost_stretches_in(self.head.metadata) if x[:2] in places]
        start, end = np.array(lost, np.int64).reshape(-1, 2).T - (self.head.origin_ns or 0)
        return unsorted_union(start, end)

    @cached_property
    def unrecorded(self) -> Union:
        """When the main thread's spans were dropped, or have been overwritten."""
        return self._lost([self.main_thread] if self.main_thread >= 0 else [])

    @cached_property
    def recorded(self) -> Union:
        """From the first span's start to the last one's end. There must be a span."""
        start, end = self.spans.start, self.spans.end()
        if len(unstamped := unstamped_rows(self.outline)):
            start, end = np.delete(start, unstamped), np.delete(end, unstamped)
        return interval(int(start.min()), int(end.max()))

    @cached_property
    def whole(self) -> Union:
        """From its start to its end, whether or not all of that was recorded."""
        known = self.recorded | self._lost(np.flatnonzero(self.census.spans).tolist())
        sampled = unsorted_union(self.samples.start, self.samples.end())
        if (sampled - known).length > _UNTRACED_SHARE * known.length:
            known |= sampled
        end = max(int(known.end[-1]), self._ended if self.lacks.was_killed else EARLIEST)
        return interval(int(known.start[0]), end)

    @property
    def _ended(self) -> int:
        """When its launcher or supervisor saw it end, if it did not stop its own recording."""
        unix_ns = integer_in(self.head.metadata.get("ended_unix_ns"))
        return unix_ns - (self.head.origin_ns or 0) if unix_ns else EARLIEST

    @property
    def end_of_job(self) -> int:
        """A rank that has stopped recording was still there while the others went on."""
        return max(int((self._job or self).whole.end[0]), self._ended)

    @cached_property
    def importing(self) -> Union:
        return union_of_rows(self.spans, self.rows(self.head.labels_of(Kind.IMPORT)))

    @cached_property
    def compiles(self) -> Int64s:
        """torch.compile's compilations, in time order."""
        rows = self.rows(compile_labels(self.head))
        return rows[np.argsort(self.spans.start[rows], kind="stable")]

    @cached_property
    def working(self) -> Union:
        """The recorded time without imports and the first compilation, which are not its work.

        A program that does all its work while it is being imported is taken whole.
        """
        known = self.recorded - self.unrecorded
        working = known - (self.importing | union_of_rows(self.spans, self.compiles[:1]))
        return working if working.length > known.length // 100 else known

    @cached_property
    def steady(self) -> Union:
        """What shares are taken of: the steady steps or, without steps, the working time."""
        if (loop := self.main_loop) is None:
            return self.working
        return unsorted_union(loop.start[~loop.is_warm_up], loop.end[~loop.is_warm_up])

    @property
    def steady_name(self) -> str:
        return "the run" if self.main_loop is None else "the steady steps"

    @cached_property
    def fetches(self) -> Int64s:
        """The DataLoader's fetches on the stepping thread."""
        rows, loop = self.rows(data_wait_labels(self.head)), self.main_loop
        return rows[np.isin(self.spans.track[rows], loop.track if loop else [])]

    @cached_property
    def loading(self) -> Union:
        return union_of_rows(self.spans, self.fetches)

    # Where its time went.

    def by_name(self, times: Int64s, rows: Int64s) -> Counter[str]:
        return sum_by_name(self.spans.label[rows], times, self.names)

    def by_code(
        self,
        times: Int64s,
        rows: Int64s,
        owners: Callable[[Slice], Int32s] = lambda part: part.responsible,
    ) -> Counter[str]:
        """Add up a time for each of these spans by the user's code that it began in.

        `owners` gives another span for each than the user's, or -1 for the span itself.
        """
        track, start = self.spans.track[rows], self.spans.start[rows]

        def measure(part: Slice) -> Counter[str]:
            own = part.holds(start)
            span = part.tree.innermost_at(track[own], start[own])
            owner = np.append(owners(part), np.int32(-1))[span]
            label = np.where(owner >= 0, part.spans.label[owner], self.spans.label[rows[own]])
            return sum_by_name(label, times[own], self.names)

        return self.add_up(measure, unsorted_union(start, start))

    def time_by_code(self, tracks: Int64s, during: Union) -> Counter[str]:
        """The user's code that these tracks were in."""
        return self.add_up(lambda part: part.by_code(part.self_time(tracks, during)), during)

    def blame(self, track: Int32s, start: Int64s, end: Int64s) -> Counter[str]:
        """The user's code that each of these tracks was in during its own interval."""
        blamed = self.add_up(
            lambda part: part.by_code(part.tree.charge(track, start, end)),
            unsorted_union(start, end),
        )
        blamed[NO_SPAN] += int((end - start).sum()) - blamed.total()
        return +blamed

    def caller_of(self, name: str) -> list[str]:
        """The user's code that called spans of this name for longest, if there is any."""
        is_named = np.array([each == name for each in self.names], bool)

        def measure(part: Slice) -> Counter[str]:
            rows = part.rows(is_named)
            rows = rows[part.tree.parent[rows] >= 0]
            callers = part.responsible[part.tree.parent[rows]]
            is_users = part.is_users[part.spans.label[callers]]
            return part.by_name(part.spans.duration[rows[is_users]], callers[is_users])

        return [caller for caller, _ in self.add_up(measure).most_common(2) if caller != name][:1]


def summed(parts: Iterable[Counter[_Key]]) -> Counter[_Key]:
    total: Counter[_Key] = Counter()
    for part in parts:
        total.update(part)
    return total


def _moved(cuts: Sequence[int], *choices: Int64s) -> list[int]:
    """Move each cut back to one of these sorted times, preferring those of the first choice.

    A step that covers more than two slices is still cut, so that memory stays bounded.
    """
    moved = []
    for earliest, cut, latest in zip([EARLIEST, *cuts], cuts, [*cuts[1:], LATEST], strict=False):
        for times in choices:
            at = np.searchsorted(times, cut, "right")
            if at and times[at - 1] > earliest:
                moved.append(int(times[at - 1]))
                break
            if at and at < len(times) and times[at] <= latest:
                break  # the next cut moves to the end of this step
        else:
            moved.append(cut)
    return moved
