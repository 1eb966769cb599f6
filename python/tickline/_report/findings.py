"""The few things to know first, in plain words."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tickline._analysis.collectives import communication_kernels
from tickline._analysis.consumers import Consumer
from tickline._analysis.queues import NO_SPAN, blame_for, sum_by_name
from tickline._analysis.tree import Tree
from tickline._model.columns import Int64s
from tickline._model.kinds import COPY_KINDS, CPU_DEVICE
from tickline._model.trace import rows_labelled
from tickline._report.facts import Facts
from tickline._report.wording import counted, percent, shown
from tickline._text.units import format_bytes, format_time

_MOST_FINDINGS = 6
_MOST_CONSUMERS = 2
_MOST_EVIDENCE = 3
_WORTH_SAYING = 0.05  # of the time
_NAME_IN_SENTENCE = 64
_CPP_FUNCTION = re.compile(r"(?:void )?([\w:]*\w)[<(].*\)$")


class Evidence(NamedTuple):
    name: str
    ns: int
    whole_ns: int
    is_span: bool = True


class Finding(NamedTuple):
    figure: str
    sentence: str
    detail: str
    evidence: Sequence[Evidence]
    is_problem: bool = True


def find(facts: Facts) -> list[Finding]:
    """Problems first, and then where the time went."""
    problems = [
        *_idle(facts),
        *_data_wait(facts),
        *_backlog(facts),
        *_exposed_communication(facts),
        *_drains(facts),
        *_copying(facts),
    ]
    heaviest = [*_heaviest(facts, "device"), *_heaviest(facts, "host")]
    return [*problems[: _MOST_FINDINGS - len(heaviest)], *heaviest]


def _top(pairs: Iterable[tuple[str, int]], whole: int, spans: bool = True) -> list[Evidence]:
    ranked = sorted(pairs, key=lambda pair: -pair[1])[:_MOST_EVIDENCE]
    return [Evidence(name, ns, whole, spans and name != NO_SPAN) for name, ns in ranked if ns]


def _brief(name: str) -> str:
    """A kernel's types would fill the sentence, and the list below it has them."""
    kernel = (
        _CPP_FUNCTION.match(name.replace("(anonymous namespace)::", ""))
        if len(name) > _NAME_IN_SENTENCE
        else None
    )
    return shown(kernel[1] if kernel else name, _NAME_IN_SENTENCE)


def _device(name: str) -> str:
    return name[:1].upper() + name[1:]


def _idle(facts: Facts) -> Iterator[Finding]:
    consumers = [c for c in facts.consumers if c.gaps.busy.length]
    consumers.sort(key=lambda consumer: (consumer.on_host, -consumer.gaps.starved_ns))
    for consumer in consumers[:_MOST_CONSUMERS]:
        gaps, queue = consumer.gaps, consumer.queues[0]
        window = gaps.busy.length + gaps.idle_ns
        who = _device(queue.device_name or f"the queue {_brief(queue.name)}")
        if gaps.starved_ns >= _WORTH_SAYING * window:
            alone = gaps.starved_ns == sum(blame.starved_ns for blame in facts.queues.blame)
            yield _starved(who, window, gaps.starved_ns, _blame_of(facts, consumer, alone))
        elif not consumer.on_host:
            busy = percent(gaps.busy.length, window)
            causes = {
                "starved": gaps.starved_ns,
                "launch latency": gaps.latency_ns,
                "launch not in the trace": gaps.unknown_ns,
            }
            detail = f"It was idle for {format_time(gaps.idle_ns)} of {format_time(window)}."
            evidence = _top(causes.items(), gaps.idle_ns, spans=False)
            yield Finding(busy, f"{who} was busy {busy} of the time.", detail, evidence, False)


def _blame_of(facts: Facts, consumer: Consumer, alone: bool) -> list[tuple[str, int]]:
    """The queue analysis pools the blame of all that starved, and a finding is about one."""
    blame, costs = facts.queues.blame, facts.costs
    if not alone:
        tree = Tree(facts.timeline) if costs.hidden.any() else costs.tree
        blame = blame_for(facts.timeline, tree, [consumer.gaps], costs.names)
    return [(row.name, row.starved_ns) for row in blame]


def _starved(who: str, window: int, starved: int, blame: list[tuple[str, int]]) -> Finding:
    evidence = _top(blame, starved)
    first = evidence[0]
    place = f"in {_brief(first.name)}" if first.is_span else "outside any span"
    if 2 * first.ns > starved:
        cause = f"mostly {place}"
    else:
        cause = f"the largest part ({percent(first.ns, starved)}) {place}"
    share = percent(starved, window)
    detail = (
        f"For {format_time(starved)} of the {format_time(window)} from its first task to its "
        "last, it had nothing to run. The launching thread was then in:"
    )
    return Finding(share, f"{who} was starved {share} of the time, {cause}.", detail, evidence)


def _data_wait(facts: Facts) -> Iterator[Finding]:
    steps = facts.steps.steps
    waited, total = sum(s.data_wait_ns for s in steps), sum(s.total_ns for s in steps)
    if waited and waited >= _WORTH_SAYING * total:
        share = percent(waited, total)
        detail = (
            f"Over {counted(len(steps), 'step')}, {format_time(waited)} of {format_time(total)} "
            "went to the DataLoader while no device was busy. The longest waits:"
        )
        waits = (
            (f"step {s.step}" + f" of rank {s.rank}" * (s.rank is not None), s.data_wait_ns)
            for s in steps
        )
        sentence = f"Waiting for data took {share} of the step time."
        yield Finding(share, sentence, detail, _top(waits, waited, spans=False))


def _backlog(facts: Facts) -> Iterator[Finding]:
    """Only on the host: a deep queue is what keeps a device busy."""
    found = (queue for consumer in facts.consumers for queue in consumer.queues)
    pairs = zip(facts.queues.queues, found, strict=True)
    deep = [
        (stats, queue.tasks) for stats, queue in pairs if queue.on_host and stats.mean_depth >= 1
    ]
    if not deep:
        return
    queue, tasks = max(deep, key=lambda pair: pair[0].mean_depth)
    sentence = f"The queue {_brief(queue.name)} backed up to {counted(queue.max_depth, 'task')}."
    detail = (
        f"Its {counted(queue.tasks, 'task')} waited {format_time(queue.mean_wait_ns)} on average "
        f"for {counted(queue.workers or 0, 'worker')}, and {format_time(queue.max_wait_ns)} at "
        "most. The workers ran:"
    )
    ran = _time_by_name(facts, tasks.row)
    yield Finding(f"{queue.max_depth:,}", sentence, detail, _top(ran.items(), ran.total()))


def _exposed_communication(facts: Facts) -> Iterator[Finding]:
    device = max(
        facts.queues.devices, key=lambda d: d.communication_ns - d.overlap_ns, default=None
    )
    if device is None:
        return
    exposed, window = device.communication_ns - device.overlap_ns, device.busy_ns + device.idle_ns
    if exposed and exposed >= _WORTH_SAYING * window:
        share = percent(exposed, window)
        sentence = (
            f"{_device(device.name)} spent {share} of the time communicating with no compute "
            "beside it."
        )
        detail = (
            f"That is {format_time(exposed)} of its {format_time(device.communication_ns)} of "
            "communication. The trace's communication kernels:"
        )
        timeline = facts.timeline
        ran = _time_by_name(facts, rows_labelled(timeline.spans, communication_kernels(timeline)))
        yield Finding(share, sentence, detail, _top(ran.items(), ran.total()))


def _drains(facts: Facts) -> Iterator[Finding]:
    syncs = facts.queues.syncs
    after = sum(sync.starved_ns for sync in syncs)
    window = sum(d.busy_ns + d.idle_ns for d in facts.queues.devices if d.device != CPU_DEVICE)
    if after and after >= _WORTH_SAYING * window:
        drains = sum(sync.drains for sync in syncs)
        sentence = f"Synchronising calls drained a device {counted(drains, 'time')}."
        detail = f"It then starved for {format_time(after)}. The calls were made from:"
        callers: Counter[str] = Counter()
        for sync in syncs:
            callers[sync.inside or sync.name] += sync.starved_ns
        yield Finding(f"{drains:,}", sentence, detail, _top(callers.items(), after))


def _copying(facts: Facts) -> Iterator[Finding]:
    copies = facts.copies.copies
    spent = sum(copy.total_ns for copy in copies)
    if spent and spent >= _WORTH_SAYING * (facts.window[1] - facts.window[0]):
        most = max(copies, key=lambda copy: copy.total_ns)
        sentence = f"Copies took {format_time(spent)}, led by {_brief(most.kind)}."
        detail = f"That direction moved {format_bytes(most.bytes)}"
        detail += "." if most.gb_per_s is None else f" at {most.gb_per_s:.2f} GB/s."
        ran = _time_by_name(facts, facts.timeline.rows_of(facts.timeline.spans, *COPY_KINDS))
        yield Finding(format_time(spent), sentence, detail, _top(ran.items(), spent))


def _heaviest(facts: Facts, side: str) -> Iterator[Finding]:
    times = [(row.key, row.self_ns) for row in facts.rows if row.side == side]
    whole = sum(ns for _, ns in times)
    if evidence := _top(times, whole):
        share = percent(evidence[0].ns, whole)
        what = "device time" if side == "device" else "the host's self time"
        over = "streams" if side == "device" else "threads, waiting included"
        sentence = f"{_brief(evidence[0].name)} took {share} of {what}."
        detail = f"Of {format_time(whole)}, summed over {over}:"
        yield Finding(share, sentence, detail, evidence, is_problem=False)


def _time_by_name(facts: Facts, rows: Int64s) -> Counter[str]:
    spans = facts.timeline.spans
    return sum_by_name(spans.label[rows], spans.duration[rows], facts.costs.names)
