"""One run of a program: the facts that follow from its trace, each worked out once and on demand.

Every analysis takes a Run. Facts about the whole come from its outline. Whatever needs every event
is added up over its slices, and a small trace is both its own outline and its only slice.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tickline._analysis.intervals import Union, interval, union_of_rows, unsorted_union
from tickline._analysis.kept import kept_stretches
from tickline._analysis.names import (
    compile_labels,
    data_wait_labels,
    optimizer_step_labels,
    row_names,
)
from tickline._analysis.sliced_run import SlicedRun
from tickline._analysis.slices import Slice
from tickline._analysis.steps.batches import PHASES
from tickline._analysis.steps.bounds import StepBounds, find_steps
from tickline._model.columns import NO_ROWS, Events, Int32s, Int64s, Mask
from tickline._model.kinds import DEVICE_KINDS, Extra, Kind
from tickline._model.lacks import Lacks, lacks_of
from tickline._model.launches import unstamped_rows
from tickline._model.metadata import integer_in, lost_stretches_in
from tickline._model.samples import Samples, ThreadState
from tickline._model.trace import Timeline, Trace, rows_labelled, timeline_of
from tickline._model.windows import EARLIEST, LATEST, InMemory, Windows

if TYPE_CHECKING:
    from tickline._analysis.detail import Detail
    from tickline._analysis.devices.first_use import FirstUse
    from tickline._analysis.idleness import Idleness
    from tickline._analysis.memory.allocations import Ledger
    from tickline._analysis.queues.consumers import Consumer
    from tickline._analysis.requests.units import Requests
    from tickline._analysis.states import Waiting
    from tickline._analysis.steps.split import StepTimes
    from tickline._analysis.threads.activity import Activity
    from tickline._analysis.threads.cores import Cores

_Value = TypeVar("_Value")
Measure = Callable[["Run", Slice], _Value]
# Samples reach a little beyond a program, into its start and stop. If they reach further than this
# share of its spans' time, it also ran in code that was not traced.
_UNTRACED_SHARE = 0.05
# `attach` closes the spans that it finds open, so there one that lasts this long never ended.
_THROUGHOUT_SHARE = 0.95
# A program is a server if requests are in progress for this share of the time for which it runs
# between them. With a handler that does nothing, that is over a quarter.
_SERVING_SHARE = 0.05


class Run(SlicedRun):
    def __init__(
        self, windows: Windows, tracks: Mask | None = None, job: Run | None = None
    ) -> None:
        """With `tracks`, it is that part of `job`."""
        super().__init__(windows, tracks)
        self._job = job
        # `by_phase` sets these on each run that it makes: its phase, and the run of all phases.
        self.phase: str | None = None
        self.all_phases: Run | None = None
        self._measured: dict[object, list[Any]] = {}
        self._details: dict[int, Detail] = {}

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

    @cached_property
    def by_phase(self) -> dict[str, Run]:
        """A model server's run, once for each phase of its steps. Any other run has none."""
        found: dict[str, Run] = {}
        if (loop := self.main_loop) is None:
            return found
        for phase in PHASES:
            if (chosen := np.array([x.phase == phase for x in loop.batches], bool)).any():
                # These do not depend on which steps are looked at.
                shared = "landmarks", "census", "consumers", "first_use"
                found[phase] = own = Run(self._windows, self._tracks, self._job)
                vars(own).update({name: getattr(self, name) for name in shared})
                own.loops, own.phase, own.all_phases = [loop.where(chosen)], phase, self
        return found

    @cached_property
    def lacks(self) -> Lacks:
        return lacks_of(self.head.notes)

    @property
    def names(self) -> list[str]:
        return row_names(self.head)

    @property
    def is_users(self) -> Mask:
        return self.landmarks.is_users

    def rows(self, labels: Mask) -> Int64s:
        """The main process's spans with these labels, which must be ones that an outline keeps."""
        rows = rows_labelled(self.spans, labels)
        return rows[self.own_tracks[self.spans.track[rows]]]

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
    def serves_model(self) -> bool:
        return bool(self.main_loop and self.main_loop.batches)

    @property
    def steady_steps(self) -> int:
        return 0 if self.steps is None else int((~self.steps.is_warm_up).sum())

    def detail_of(self, source: int) -> Detail:
        from tickline._analysis.detail import Detail

        if source not in self._details:
            self._details[source] = Detail(self, source)
        return self._details[source]

    @property
    def detail(self) -> Detail:
        """When the main process's operators were recorded, and what that cost."""
        return self.detail_of(self.main_process)

    def is_detailed(self, tracks: Int32s, times: Int64s) -> Mask:
        """Whether the process of each track had its operators recorded at each time."""
        found = np.ones(len(times), bool)
        sources = self.head.track_sources()[tracks] if self.lacks.operators else NO_ROWS
        for source in np.unique(sources).tolist():
            if (stretches := self.detail_of(source).stretches) is not None:
                found[sources == source] = stretches.covers(times[sources == source])
        return found

    def slices_of_steps(self, steps: StepBounds | None = None) -> Iterator[Slice]:
        """As `slices`, but cut between steps, so that a slice has both passes of each.

        The steps are by default those of the main process.
        """
        if not self.is_sliced or not (steps := steps or self.main_loop):
            return self.slices()
        updates = rows_labelled(self.spans, optimizer_step_labels(self.head))
        updates = updates[self.head.tracks_of(steps.source)[self.spans.track[updates]]]
        bounds = np.union1d(steps.start, steps.end)
        return self.slices_cut_at(bounds, np.sort(self.spans.end(updates)))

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

    # Its requests.

    @cached_property
    def requests(self) -> Requests | None:
        """None unless it is of a server that began any."""
        if not self.head.labels_of(Kind.REQUEST).any():
            return None
        from tickline._analysis.requests.units import Requests

        return Requests(self)

    @cached_property
    def served(self) -> Requests | None:
        """Its requests, if they are its work. A job may also answer a few, as for its metrics."""
        if not (requests := self.requests) or self.loops:
            return None
        samples, busy = self.samples, requests.in_progress
        period = requests.period if len(requests) > 1 else self.recorded - self.importing
        ran = samples.take(samples.state == ThreadState.RUNNING)
        other_ns = (period - busy).overlap(ran.start, ran.end()).sum()
        return requests if busy.length >= _SERVING_SHARE * other_ns else None

    @cached_property
    def samples(self) -> Samples:
        """In a server's, the frames that started it do not count as the user's."""
        samples = self.as_sampled
        if not len(samples) or not self.head.labels_of(Kind.TURN).any():
            return samples
        from tickline._analysis.requests.outer_frames import without_outer_frames

        return without_outer_frames(samples, self.outline)

    @property
    def is_from_start(self) -> bool:
        """Whether the recording may have the first of its steps and requests."""
        return not (self.lacks.spans or "threads_at_start" in self.head.metadata)

    # Its threads and processes.

    @cached_property
    def main_thread_of(self) -> dict[int, int]:
        """For each process: its stepping thread, or else its first, or else its busiest one."""
        tracks, counts = self.head.tracks, self.census.spans
        is_thread = counts > 0
        is_thread[self.outline.marks.track] = True
        overlays = self.outline.overlays
        is_thread[overlays.track[self.head.rows_of(overlays, Kind.TURN)]] = True
        if not counts.any():
            is_thread[self.samples.track] = True
        is_thread[self.spans.track[self.head.rows_of(self.spans, *DEVICE_KINDS)]] = False
        stepping = {int(loop.track[0]) for loop in self.loops}

        def merit(index: int) -> tuple[bool, bool, bool, int]:
            track = tracks[index]
            return not track.is_task, index in stepping, track.is_first_thread, int(counts[index])

        threads = sorted(np.flatnonzero(is_thread).tolist(), key=merit)
        return dict(sorted({tracks[index].process.source: index for index in threads}.items()))

    @cached_property
    def main_process(self) -> int:
        if self.requests and not self.loops:
            return int(np.bincount(self.requests.source).argmax())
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
    def activity(self) -> Activity:
        from tickline._analysis.threads.activity import Activity

        return Activity(self)

    @cached_property
    def cores(self) -> Cores | None:
        from tickline._analysis.threads.cores import find_cores

        return find_cores(self)

    def never_end(self, spans: Events) -> Mask:
        is_open: Mask = spans.extra(Extra.CLIPPED).dense(len(spans)) > 0
        if "threads_at_start" in self.head.metadata:
            is_open |= spans.duration > _THROUGHOUT_SHARE * self.recorded.length
        return is_open

    @cached_property
    def background_threads(self) -> Mask:
        """The threads that never end, and for which the program therefore does not wait."""
        never_ends = np.zeros(len(self.head.tracks), bool)
        never_ends[self.spans.track[self.never_end(self.spans)]] = True
        never_ends[list(self.main_thread_of.values())] = False
        return never_ends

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
        """When the main thread's spans were dropped, have been overwritten, or were not kept."""
        lost = self._lost([self.main_thread] if self.main_thread >= 0 else [])
        kept = kept_stretches(self.head)
        return lost if kept is None else lost | (self.recorded - kept)

    @cached_property
    def recorded(self) -> Union:
        """From the first span's start to the last one's end. Without spans, the samples serve."""
        events = self.spans if len(self.spans) else self.samples
        start, end = events.start, events.end()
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
    def first_use(self) -> FirstUse:
        from tickline._analysis.devices.first_use import find_first_use

        return find_first_use(self)

    @cached_property
    def working(self) -> Union:
        """The recorded time without imports, the first compilation and a device's first use.

        A program that does all its work while it is being imported is taken whole. A server
        works while a request is in progress.
        """
        if self.served:
            return self.served.in_progress
        known = self.recorded - self.unrecorded
        working = known - (self.importing | union_of_rows(self.spans, self.compiles[:1]))
        return self._lasting(working if working.length > known.length // 100 else known)

    def _lasting(self, periods: Union) -> Union:
        once = self.first_use.periods
        lasting = periods - once if once.length else periods
        return lasting if lasting.length else periods

    @cached_property
    def steady(self) -> Union:
        """What shares are taken of: the steady steps or, without steps, the working time."""
        steps = self.steady_of(self.main_process)
        return self.working if steps is None else steps

    def steady_of(self, source: int) -> Union | None:
        """The steady steps of one process, or None if it has no steps."""
        found = (x.steady_time for x in self.loops if x.source == source)
        return next(map(self._lasting, found), None)

    @cached_property
    def steady_on_host(self) -> Union:
        """When the host launched the work of `steady`, which may be well before that."""
        if (loop := self.main_loop) is None:
            return self.working
        steady = ~loop.is_warm_up
        return self._lasting(unsorted_union(loop.start[steady], loop.end[steady]))

    @cached_property
    def steady_ns(self) -> int:
        """The length of `steady`, less what recording operators was measured to add."""
        return self.steady.length - self.detail.overhead_ns

    @property
    def steady_name(self) -> str:
        if self.serves_model:
            return f"the {self.phase} steps" if self.phase else "the steps"
        return self.working_name if self.main_loop is None else "the steady steps"

    @property
    def working_name(self) -> str:
        if self.served:
            return "the time in which requests were in progress"
        left_out = self.importing.length - self.importing.shared_with(self.working)
        is_notable = left_out > _UNTRACED_SHARE * self.recorded.length
        if self.first_use.periods.length > _UNTRACED_SHARE * self.recorded.length:
            return "the run less its start-up"
        return "the run less its imports" if is_notable else "the run"

    @cached_property
    def fetches(self) -> Int64s:
        """The DataLoader's fetches on the stepping thread."""
        rows, loop = self.rows(data_wait_labels(self.head)), self.main_loop
        return rows[np.isin(self.spans.track[rows], loop.track if loop else [])]

    @cached_property
    def loading(self) -> Union:
        return union_of_rows(self.spans, self.fetches)
