"""A device that sits idle, and why."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tickline._analysis.explain.blame import blame, by_code, caller_of, time_by_code
from tickline._analysis.explain.diagnosis import (
    Diagnosis,
    Evidence,
    Remedy,
    largest,
    mostly_in,
    where,
)
from tickline._analysis.explain.lines import lines_during
from tickline._analysis.explain.wording import brief
from tickline._analysis.intervals import union_of, union_of_rows, unsorted_union
from tickline._analysis.lines.report import Line
from tickline._analysis.queues.consumers import Consumer
from tickline._analysis.queues.syncs import blocking_calls, drains
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._model.columns import Int64s
from tickline._text.phrases import counted, percent

_SHARE = 0.1  # of the steady time
_MOST_DEVICES = 2
# The host is bound by launching if the device starves in many gaps that are each this short.
_SHORT_GAP_NS, _MANY_GAPS = 1_000_000, 20


def idle_devices(run: Run) -> Iterator[Diagnosis]:
    calls = blocking_calls(run.outline)
    for device in sorted(run.devices, key=lambda each: -each.gaps.idle_ns)[:_MOST_DEVICES]:
        idle = _IdleDevice(run, device)
        yield from list(idle.diagnoses(calls)) or idle.hardly_used()


class _IdleDevice:
    def __init__(self, run: Run, device: Consumer) -> None:
        self._run, self._gaps = run, device.gaps
        name = str(device.queues[0].device_name)
        self._name = name[:1].upper() + name[1:]
        busy = device.gaps.busy
        # Without steps, the time before a device's first task and after its last does not count.
        self._window = run.steady if run.steps else union_of(busy.start[:1], busy.end[-1:])
        self._length = run.steady_ns if run.steps else self._window.length
        self._of = "the steady steps" if run.steps else "the time from its first task to its last"
        self._threads = np.unique(device.tasks.launch_track[device.tasks.matched]).astype(np.int64)

    def diagnoses(self, calls: Int64s) -> Iterator[Diagnosis]:
        run, gaps = self._run, self._gaps
        starved = (self._window - run.loading).overlap(gaps.start, gaps.fed)
        starved = self._less_overhead(starved)
        draining, gap = drains(run.spans, calls, gaps)
        # Had the host not waited, it would have been that far ahead, and no further.
        after_sync = np.minimum(starved[gap], run.spans.duration[calls[draining]])
        yield from self._synchronisation(calls[draining], after_sync)
        starved[gap] -= after_sync
        is_short = (gaps.fed - gaps.start <= _SHORT_GAP_NS) & (starved > 0)
        if is_short.sum() < _MANY_GAPS:
            is_short[:] = False
        yield from self._launch_bound(np.where(is_short, starved, 0))
        yield from self._starved(np.where(is_short, 0, starved))
        yield from self._stalled()

    def _less_overhead(self, starved: Int64s) -> Int64s:
        """What recording operators added to a step, the device spent waiting for the host."""
        detail = self._run.detail
        if not detail.overhead_ns:
            return starved
        is_detailed = detail.periods.covers(self._gaps.fed)
        kept = max(1 - detail.overhead_ns / max(starved[is_detailed].sum(), 1), 0)
        return np.where(is_detailed, starved * kept, starved).astype(np.int64)

    def hardly_used(self) -> Iterator[Diagnosis]:
        """A step with only a task or two has no gaps to blame, however long the device is idle."""
        run, busy = self._run, self._gaps.busy.shared_with(self._window)
        idle = self._window - (self._gaps.busy | run.loading)
        if busy < _SHARE * self._length < idle.length:
            evidence = largest(time_by_code(run, run.main_threads, idle))
            share = percent(busy, self._length)
            yield Diagnosis(
                "queue_starved",
                f"{share} busy",
                f"{self._name} was busy for only {share} of {self._of}, while the host was "
                f"{where(evidence)}.",
                "Move more of the work to the device, or make the host's part faster.",
                idle.length,
                evidence,
                lines=lines_during(run, run.main_threads, idle),
            )

    def _share(self, time: int) -> str | None:
        if time and time >= _SHARE * self._length:
            return percent(time, self._length)
        return None

    def _host_work(self, starved: Int64s) -> Change:
        """The periods in which the launching threads let the device starve for this long."""
        gaps, chosen = self._gaps, starved > 0
        start = gaps.fed[chosen] - starved[chosen]
        return Change(gaps.launch_track[chosen], start, gaps.fed[chosen])

    def _blame(self, work: Change) -> list[Evidence]:
        return largest(blame(self._run, work.track.astype(np.int32), work.start, work.end))

    def _lines(self, work: Change) -> list[Line]:
        return lines_during(self._run, self._threads, unsorted_union(work.start, work.end))

    def _synchronisation(self, calls: Int64s, starved: Int64s) -> Iterator[Diagnosis]:
        run, cost = self._run, int(starved.sum())
        if share := self._share(cost):
            evidence = largest(by_code(run, starved, calls))
            # Only a call that was made while operators were recorded has one around it.
            is_seen = run.is_detailed(run.spans.track[calls], run.spans.start[calls]) & (
                starved > 0
            )
            named = is_seen if is_seen.any() else slice(None)
            made_by = by_code(run, starved[named], calls[named], lambda x: x.charged_operator)
            call = made_by.most_common(1)[0][0]
            times = counted(int((starved > 0).sum()), "time")
            yield Diagnosis(
                "synchronisation",
                share,
                f"{self._name} ran dry {times} while the host waited for it in {brief(call)}, and "
                f"then starved for {share} of {self._of}{mostly_in(evidence)}.",
                "Keep values on the device and read them less often: .item(), .cpu(), printing a "
                "tensor and copying from unpinned memory all wait for the device.",
                cost,
                evidence,
                [call],
                remedy=Remedy(
                    "Not waiting there", Change.of_spans(run.spans, calls, ends_waits=True)
                ),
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
                "Launch fewer, larger tasks: use a larger batch, torch.compile, CUDA graphs or a "
                "fused optimizer.",
                cost,
                evidence,
                remedy=Remedy("Closing those gaps", work),
                lines=self._lines(work),
            )

    def _starved(self, starved: Int64s) -> Iterator[Diagnosis]:
        if share := self._share(cost := int(starved.sum())):
            evidence = self._blame(work := self._host_work(starved))
            yield Diagnosis(
                "queue_starved",
                share,
                f"{self._name} was starved for {share} of {self._of}{mostly_in(evidence)}.",
                "Move that work off the launching thread, or do it after launching the device's "
                "next work, so that the two overlap.",
                cost,
                evidence,
                remedy=Remedy("That", work),
                lines=self._lines(work),
            )

    def _stalled(self) -> Iterator[Diagnosis]:
        run, gaps = self._run, self._gaps
        stalls = union_of(gaps.fed[gaps.is_stall], gaps.end[gaps.is_stall]) & self._window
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


CHECKS = (idle_devices,)
