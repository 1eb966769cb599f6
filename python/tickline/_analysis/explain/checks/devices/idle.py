"""A device that sits idle, and why."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress

import numpy as np

from tickline._analysis.copies import small_copies
from tickline._analysis.explain.bar import SHARE
from tickline._analysis.explain.blame import blame, by_code, caller_of, calls_within
from tickline._analysis.explain.diagnosis import (
    Diagnosis,
    Evidence,
    Remedy,
    Room,
    largest,
    mostly_in,
    where,
)
from tickline._analysis.explain.lines import lines_during
from tickline._analysis.explain.wording import brief
from tickline._analysis.intervals import union_of, union_of_rows, unsorted_union
from tickline._analysis.lines.report import Line
from tickline._analysis.queues.consumers import Consumer
from tickline._analysis.queues.gaps import LONGEST_LATENCY_NS, Gaps
from tickline._analysis.queues.syncs import blocking_calls, drains, waits_of
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._analysis.tasks import kernels_not_recorded
from tickline._model.columns import Int64s, Mask
from tickline._text.phrases import counted, percent

_MOST_DEVICES = 2
# The host is bound by launching if the device starves in many gaps that are each this short.
_SHORT_GAP_NS, _MANY_GAPS = 1_000_000, 20

_LAUNCH_LESS = (
    "Launch fewer, larger tasks: use a larger batch, torch.compile, CUDA graphs or a fused "
    "optimizer."
)
_OVERLAP = (
    "Move that work off the launching thread, or do it after launching the device's next work, so "
    "that the two overlap."
)
_USE_IT = "Move more of the work to the device, or make the host's part faster."
_SERVER_GRAPHS = (
    "Let the server replay graphs for batches of this size: do not enforce eager mode, and raise "
    "the largest size that it captures."
)
_SERVER_OVERLAP = (
    "Let the server prepare a step while the one before it runs: that is async scheduling in vLLM, "
    "and the overlap scheduler in SGLang."
)


def idle_devices(run: Run) -> Iterator[Diagnosis]:
    calls = blocking_calls(run.outline)
    devices = sorted(run.devices, key=lambda each: -each.gaps.idle_ns)
    for device in devices[:_MOST_DEVICES]:
        yield from _IdleDevice(run, device).diagnoses(calls)


def _with_edges(run: Run, device: Consumer) -> Gaps:
    """Its gaps, with those from the first step's start and up to the last step's end.

    An edge has no launching thread if the trace may lack the work that the device did in it.
    """
    gaps, tasks, spans = device.gaps, device.tasks, run.spans
    first, last = int(gaps.busy.start[0]), int(gaps.busy.end[-1])
    start, end = min(int(run.steady.start[0]), first), max(int(run.steady.end[-1]), last)
    lost = spans.start[kernels_not_recorded(run.outline)]
    is_prompt = tasks.matched[0] and first - tasks.launch[0] <= LONGEST_LATENCY_NS
    before = start, start, first, -1
    if is_prompt and not (lost < tasks.launch[0]).any():
        before = start, min(max(int(tasks.launch[0]), start), first), first, tasks.launch_track[0]
    after = last, last, end, -1
    if not (lost > tasks.launch[tasks.matched].max()).any():
        after = last, end, end, run.main_thread
    times = np.column_stack([before[:3], [gaps.start, gaps.fed, gaps.end], after[:3]])
    threads = np.concatenate([before[3:], gaps.launch_track, after[3:]], dtype=np.int32)
    return Gaps(gaps.busy, times[0], times[1], times[2], threads)


class _IdleDevice:
    def __init__(self, run: Run, device: Consumer) -> None:
        self._run, self._device = run, device
        name = str(device.queues[0].device_name)
        self._name = name[:1].upper() + name[1:]
        self._threads = np.unique(device.tasks.launch_track[device.tasks.matched]).astype(np.int64)
        has_edges = run.steps is not None and len(self._threads) > 0 and not run.lacks.edges
        self._gaps = _with_edges(run, device) if has_edges else device.gaps
        self._window, self._length, self._of = run.steady, run.steady_ns, run.steady_name
        if run.steps is None:  # nothing then says that the device was wanted before or after
            busy = device.gaps.busy
            self._window = union_of(busy.start[:1], busy.end[-1:]) - run.first_use.periods
            self._length, self._of = self._window.length, "the time from its first task to its last"

    def diagnoses(self, calls: Int64s) -> Iterator[Diagnosis]:
        run, gaps = self._run, self._gaps
        starved = (self._window - run.loading).overlap(gaps.start, gaps.fed)
        starved = self._less_overhead(starved)
        # Between its steps, a server waits for the tokens and then schedules. That has one remedy.
        is_inside = np.ones(len(starved), bool)
        if run.phase and run.main_loop:
            is_inside = union_of(*run.main_loop.timing[:2]).covers(gaps.start)
        is_short = is_inside & (gaps.fed - gaps.start <= _SHORT_GAP_NS)
        draining, gap = drains(run.spans, calls, gaps)
        after_sync = np.minimum(
            starved * is_inside, self._caused_by(calls[draining], gap, is_short)
        )
        if self._share(int(after_sync.sum())):
            yield self._synchronisation(calls[draining], np.add.reduceat(after_sync, gap))
            starved -= after_sync
        if (is_short & (starved > 0)).sum() < _MANY_GAPS:
            is_short[:] = False
        yield from self._launch_bound(np.where(is_short, starved, 0))
        yield from self._starved(np.where(is_short, 0, starved))
        yield from self._stalled()

    def _caused_by(self, calls: Int64s, gap: Int64s, is_short: Mask) -> Int64s:
        """How much of each gap is due to these calls, each of which drained the device in `gap`.

        Had the host not waited, it would have been that far ahead, and so have closed that much of
        the gaps that follow. A short gap after a wait is the time that it takes to get going again.
        """
        lengths = self._gaps.fed - self._gaps.start
        if not len(calls):
            return np.zeros_like(lengths)
        latest = gap.searchsorted(np.arange(len(lengths)), "right") - 1
        before = lengths.cumsum() - lengths
        lead = self._run.spans.duration[calls][latest] - (before - before[gap[latest]])
        caused: Int64s = np.where(latest >= 0, np.clip(lead, 0, lengths), 0)
        caused[gap[is_short[gap]]] = lengths[gap[is_short[gap]]]
        return caused

    def _less_overhead(self, starved: Int64s) -> Int64s:
        """What recording operators added to a step, the device spent waiting for the host."""
        detail = self._run.detail
        if not detail.overhead_ns:
            return starved
        is_detailed = detail.periods.covers(self._gaps.fed)
        kept = max(1 - detail.overhead_ns / max(starved[is_detailed].sum(), 1), 0)
        return np.where(is_detailed, starved * kept, starved).astype(np.int64)

    def _share(self, time: int) -> str | None:
        if time and time >= SHARE * self._length:
            return percent(time, self._length)
        return None

    def _host_work(self, starved: Int64s) -> Change:
        """The periods in which the launching threads let the device starve for this long."""
        gaps, chosen = self._gaps, (starved > 0) & (self._gaps.launch_track >= 0)
        start = gaps.fed[chosen] - starved[chosen]
        return Change(gaps.launch_track[chosen], start, gaps.fed[chosen])

    def _blame(self, work: Change) -> list[Evidence]:
        return largest(blame(self._run, work.track.astype(np.int32), work.start, work.end))

    def _lines(self, work: Change) -> list[Line]:
        return lines_during(self._run, self._threads, unsorted_union(work.start, work.end))

    def _synchronisation(self, calls: Int64s, starved: Int64s) -> Diagnosis:
        run, cost = self._run, int(starved.sum())
        share, evidence = percent(cost, self._length), largest(by_code(run, starved, calls))
        # Only a call that was made while operators were recorded has one around it.
        is_seen = run.is_detailed(run.spans.track[calls], run.spans.start[calls]) & (starved > 0)
        named = is_seen if is_seen.any() else slice(None)
        made_by = by_code(run, starved[named], calls[named], lambda x: x.charged_operator)
        call = made_by.most_common(1)[0][0]
        times = counted(int((starved > 0).sum()), "time")
        return Diagnosis(
            "synchronisation",
            share,
            f"{self._name} ran dry {times} while the host waited for it in {brief(call)}, and "
            f"then starved for {share} of {self._of}{mostly_in(evidence)}.",
            "Keep values on the device and read them less often: .item(), .cpu(), printing a "
            "tensor and copying from unpinned memory all wait for the device.",
            cost,
            evidence,
            [call],
            remedy=Remedy("Not waiting there", _without_waiting(run, calls)),
            lines=lines_during(run, self._threads, union_of_rows(run.spans, calls), cost),
        )

    def _launch_bound(self, starved: Int64s) -> Iterator[Diagnosis]:
        if share := self._share(cost := int(starved.sum())):
            evidence = self._blame(work := self._host_work(starved))
            yield Diagnosis(
                "launch_bound",
                share,
                f"{self._name} finishes its tasks faster than the host launches them: it starved "
                f"for {share} of {self._of}, in {int((starved > 0).sum()):,} short gaps"
                f"{mostly_in(evidence)}.",
                _SERVER_GRAPHS if self._run.phase else _LAUNCH_LESS,
                cost,
                evidence,
                remedy=Remedy("Closing those gaps", work),
                lines=self._lines(work),
            )

    def _starved(self, starved: Int64s) -> Iterator[Diagnosis]:
        if not (share := self._share(cost := int(starved.sum()))):
            return
        run, work = self._run, self._host_work(starved)
        evidence = self._blame(work)
        callers = [x.name for x in evidence[:1] if x.is_span]
        inner = largest(calls_within(run, work.track.astype(np.int32), work.start, work.end), cost)
        # The user's code says more, unless it only encloses one call of a library's.
        users = set(compress(run.names, run.is_users))
        if inner and 2 * inner[0].ns > cost and inner[0].name not in users:
            evidence = inner
        yield Diagnosis(
            "queue_starved",
            share,
            f"{self._name} was starved for {share} of {self._of}{mostly_in(evidence)}.",
            _SERVER_OVERLAP if run.phase else _OVERLAP,
            cost,
            evidence,
            callers,
            remedy=Remedy(
                "That", work, room=Room(self._gaps.busy.shared_with(self._window), _USE_IT)
            ),
            lines=self._lines(work),
        )

    def _stalled(self) -> Iterator[Diagnosis]:
        """A stream's first task may have waited for work that was launched before the trace."""
        run, gaps = self._run, self._gaps
        firsts = np.concatenate([queue.tasks.start[:1] for queue in self._device.queues])
        is_stall = gaps.is_stall & ~np.isin(gaps.end, firsts)
        stalls = union_of(gaps.fed[is_stall], gaps.end[is_stall]) & self._window
        if share := self._share(stalls.length):
            evidence = largest(
                run.add_up(lambda x: x.by_name(x.self_time(self._threads, stalls)), stalls)
            )
            yield Diagnosis(
                "synchronisation",
                share,
                f"{self._name} had work queued but ran none of it for {share} of {self._of}, while "
                f"the host was {where(evidence)}.",
                "Its streams were waiting for something that the trace does not show, such as "
                "another device, another process, or a graph whose kernels were not recorded.",
                stalls.length,
                evidence,
                caller_of(run, evidence[0].name) if evidence else (),
                lines=lines_during(run, self._threads, stalls),
            )


def _without_waiting(run: Run, calls: Int64s) -> Change:
    """An operator that only copies a few values goes too, from its first wait on.

    What comes before that stays, since using those values on the device takes an operator as well.
    """
    changes = [Change.of_spans(run.spans, waits_of(run.outline, calls))]
    waits = union_of_rows(run.spans, calls)
    for part in run.slices(waits):
        spans, operator, (tasks, launcher, _) = (
            part.spans,
            part.outermost_operator,
            part.tree.launched,
        )
        is_known = (launcher >= 0) & (operator[launcher] >= 0)
        tasks, launcher = tasks[is_known], launcher[is_known]
        is_small = small_copies(part.timeline, tasks)
        reads = launcher[is_small & ~np.isin(operator[launcher], operator[launcher[~is_small]])]
        start, end = spans.start[reads], spans.end(operator[reads])
        did_wait = waits.overlap(start, end) > 0
        changes.append(Change(spans.track[reads[did_wait]], start[did_wait], end[did_wait]))
    return Change.of_all(changes)._replace(ends_waits=True)


CHECKS = (idle_devices,)
