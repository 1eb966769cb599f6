"""Time in which a device only moved data: communication and copies with no compute beside them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tickline._analysis.backward import backward_labels
from tickline._analysis.copies import copy_labels, small_copies
from tickline._analysis.devices.kernels import (
    Trait,
    communication_kernels,
    compute_kernels,
    with_trait,
)
from tickline._analysis.explain.bar import SHARE
from tickline._analysis.explain.blame import by_code, by_name
from tickline._analysis.explain.checks.transfers import (
    ASK_ALL_RANKS,
    NO_SYNC,
    SEND_LESS,
    accumulating,
)
from tickline._analysis.explain.diagnosis import Diagnosis, Remedy, Room, largest, mostly_in
from tickline._analysis.intervals import union_of_rows
from tickline._analysis.names import labels_matching
from tickline._analysis.queues.syncs import waits_of
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._analysis.tasks import Tasks
from tickline._model.columns import Int64s, Mask
from tickline._model.kinds import Kind
from tickline._text.phrases import percent
from tickline._text.units import format_rounded

# DDP's buckets of 25 MB come to some dozens a step, each of which takes 0.2 ms or more.
_MANY_COLLECTIVES, _BRIEF_COLLECTIVE_NS = 50, 100_000
_DDP = re.compile(r"^DistributedDataParallel\.forward$")

_SERVER_SEND_LESS = (
    f"Split the model over fewer GPUs, or only over those with the fastest links.{ASK_ALL_RANKS}"
)
_ON_OWN_STREAM = (
    "copy with non_blocking=True on a stream of its own, so that copies overlap compute"
)
_COPY_LESS = "Copy less: keep the data on the device, or send it in a smaller type."


class _Exposed(NamedTuple):
    """Some tasks of the device that spent longest on them with no compute beside them."""

    cost: int
    rows: Int64s
    times: Int64s  # how much of each was exposed
    free_compute_ns: int  # what they could still run beside
    change: Change  # it hides them on every device, since one that kept them would hold all back

    def room(self, advice: str) -> Room:
        free = format_rounded(self.free_compute_ns)
        return Room(self.free_compute_ns, f"There is only {free} of compute to overlap. {advice}")


def _beside_no_compute(run: Run, labels: Mask) -> _Exposed | None:
    spans = run.spans
    computes = compute_kernels(run.head)
    found = []
    for device in run.devices:
        rows = device.tasks.row
        chosen = rows[labels[spans.label[rows]]]
        compute = union_of_rows(spans, rows[computes[spans.label[rows]]])
        moving = union_of_rows(spans, chosen)
        exposed = (moving - compute) & run.steady
        times = exposed.overlap(spans.start[chosen], spans.end(chosen))
        free = (compute - moving).shared_with(run.steady)
        change = Change.during(np.unique(spans.track[chosen]), exposed)
        found.append(_Exposed(exposed.length, chosen, times, free, change))
    worst = max(found, key=lambda exposed: exposed.cost)
    if worst.cost <= SHARE * run.steady_ns:
        return None
    return worst._replace(change=Change.of_all([exposed.change for exposed in found]))


def exposed_communication(run: Run) -> Iterator[Diagnosis]:
    if not (exposed := _beside_no_compute(run, communication_kernels(run.head))):
        return
    share = percent(exposed.cost, run.steady_ns)
    less = f"Send less or less often, as with gradient accumulation or compression.{ASK_ALL_RANKS}"
    yield Diagnosis(
        "exposed_communication",
        share,
        f"Communication with no compute beside it took {share} of {run.steady_name}.",
        _SERVER_SEND_LESS if run.phase else SEND_LESS,
        exposed.cost,
        largest(by_name(run, exposed.times, exposed.rows)),
        remedy=None
        if run.phase
        else Remedy("Overlapping it", exposed.change, room=exposed.room(less)),
    )


def copying(run: Run) -> Iterator[Diagnosis]:
    if not (exposed := _beside_no_compute(run, run.head.labels_of(Kind.DEVICE_COPY))):
        return
    evidence = largest(by_name(run, exposed.times, exposed.rows))
    tasks, launcher, _ = run.landmarks.tree.launched
    chosen = np.isin(tasks, exposed.rows) & (launcher >= 0)
    askers = by_code(run, run.spans.duration[tasks[chosen]], launcher[chosen])
    (advice, otherwise), remedy = _advice_on_copies(run, exposed), None
    if otherwise:
        waits = Change.of_spans(run.spans, waits_of(run.outline, launcher[chosen]))
        change = Change.of_all([exposed.change, waits])._replace(ends_waits=True)
        remedy = Remedy("Overlapping them", change, room=exposed.room(otherwise))
    share = percent(exposed.cost, run.steady_ns)
    yield Diagnosis(
        "copies",
        share,
        f"Copies with no compute beside them took {share} of {run.steady_name}"
        f"{mostly_in(evidence)}.",
        advice,
        exposed.cost,
        evidence,
        [name for name, _ in askers.most_common(1)],
        remedy=remedy,
    )


def _advice_on_copies(run: Run, exposed: _Exposed) -> tuple[str, str | None]:
    """The advice and, for copies that can overlap compute, the advice if that gains too little."""
    label = run.spans.label[exposed.rows]

    def are_mostly(is_chosen: Mask) -> bool:
        return bool(2 * exposed.times[is_chosen].sum() > exposed.times.sum())

    def say(word: str) -> Mask:
        return labels_matching(run.head, re.compile(word), Kind.DEVICE_COPY)[label]

    if run.lacks.collectives:
        return "This device's collectives are made of copies too. Send or copy less.", None
    if are_mostly(small_copies(run.outline, exposed.rows)):
        return "These copies are small. Keep the values on the device, or copy them together.", None
    if are_mostly(copy_labels(run.head, "DtoD")[label]):
        return "They are within the device. Use views in place of clone, contiguous and cat.", None
    if are_mostly(say("Pinned") | copy_labels(run.head, "PtoP")[label]):
        return f"Copy less, or {_ON_OWN_STREAM}.", _COPY_LESS
    pin = "Pin the host's memory, with pin_memory=True"
    if not are_mostly(say("Pageable")):
        pin = "If the host's memory is not pinned, pin it"
    return f"{pin}, and {_ON_OWN_STREAM}.", f"{pin}, which makes a copy faster. {_COPY_LESS}"


def frequent_collectives(run: Run) -> Iterator[Diagnosis]:
    """Gradients that are reduced one by one, or after passes that no update follows."""
    if run.steps is None or not backward_labels(run.head).any():
        return
    tasks = max(run.devices, key=lambda device: len(device.tasks)).tasks
    reduces = communication_kernels(run.head) & ~with_trait(run.head, Trait.SENDS)
    tasks = tasks.where(reduces[run.spans.label[tasks.row]] & run.steady.covers(tasks.start))
    if len(tasks):
        yield from list(_in_every_pass(run, tasks)) or _one_by_one(run, tasks)


def _in_every_pass(run: Run, tasks: Tasks) -> Iterator[Diagnosis]:
    """Without DDP, the collectives of a pass may be those of a sharded model, which it needs."""
    if not labels_matching(run.head, _DDP, Kind.SCOPE, Kind.OPERATOR).any():
        return
    needless, passes = accumulating(run)
    rows = tasks.row[needless.covers(tasks.launch)]
    if not len(rows) or not (exposed := _beside_no_compute(run, communication_kernels(run.head))):
        return
    times = exposed.times * np.isin(exposed.rows, rows)
    share = percent(cost := int(times.sum()), run.steady_ns)
    yield Diagnosis(
        "frequent_collectives",
        share,
        f"The ranks reduce in each of the {passes} backward passes of a step. In all but the last, "
        f"that took {share} of {run.steady_name} with no compute beside it.",
        NO_SYNC,
        cost,
        largest(by_name(run, times, exposed.rows)),
    )


def _one_by_one(run: Run, tasks: Tasks) -> Iterator[Diagnosis]:
    """The same bytes must still be sent, so the trace does not say how much would be saved."""
    times, each = tasks.end - tasks.start, len(tasks) // run.steady_steps
    if each < _MANY_COLLECTIVES or (median := float(np.median(times))) > _BRIEF_COLLECTIVE_NS:
        return
    share = percent(cost := int(times.sum()), run.steady_ns)
    yield Diagnosis(
        "frequent_collectives",
        share,
        f"The ranks meet in {each:,} collectives a step, with a median of "
        f"{format_rounded(median)}. Those took {share} of {run.steady_name}.",
        "Reduce gradients in buckets and not one by one: use DistributedDataParallel, or raise its "
        "bucket_cap_mb. With FSDP, wrap larger units.",
        cost,
        largest(by_name(run, times, tasks.row)),
    )


CHECKS = (frequent_collectives, exposed_communication, copying)
