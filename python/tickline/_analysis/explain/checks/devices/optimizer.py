"""An optimizer that launches kernels for one tensor at a time."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tickline._analysis.backward import backward_passes
from tickline._analysis.devices.kernels import Trait, with_trait
from tickline._analysis.explain.bar import SHARE, least_cost
from tickline._analysis.explain.blame import by_name
from tickline._analysis.explain.checks.torch.optimizer import CAN_FUSE
from tickline._analysis.explain.diagnosis import Diagnosis, Evidence, Remedy
from tickline._analysis.explain.lines import lines_during
from tickline._analysis.explain.wording import brief
from tickline._analysis.intervals import union_of, union_of_rows
from tickline._analysis.names import optimizer_step_labels
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._text.phrases import percent

# A fused or foreach optimizer launches some dozens of kernels for a model of any size.
_MANY_KERNELS = 100


def optimizer(run: Run) -> Iterator[Diagnosis]:
    spans, steady = run.spans, run.steady_on_host
    rows = run.rows(optimizer_step_labels(run.head))
    # An update that is given a closure launches the model's kernels too.
    nodes = np.sort(spans.start[backward_passes(run.outline)[0]])
    has_closure = nodes.searchsorted(spans.start[rows]) < nodes.searchsorted(spans.end(rows))
    if not len(rows := rows[steady.covers(spans.start[rows]) & ~has_closure]):
        return
    updates, device = union_of_rows(spans, rows), max(run.devices, key=lambda x: len(x.tasks))
    tasks = device.tasks.where(updates.covers(device.tasks.launch))
    each = len(tasks) // len(updates.start)
    if (
        each < _MANY_KERNELS
        or with_trait(run.head, Trait.MANY_TENSORS)[spans.label[tasks.row]].any()
    ):
        return
    on_host = (updates - run.waiting.on_device(run.main_threads)).length
    kernels = union_of(tasks.start, tasks.end)
    # A host that runs ahead has time to spare.
    is_ahead = run.main_loop is not None and run.main_loop.on_device is not None
    if max(0 if is_ahead else on_host, kernels.length) < SHARE * run.steady_ns:
        return
    name = by_name(run, spans.duration[rows], rows).most_common(1)[0][0]
    advice = "Pass fused=True or foreach=True to the optimizer."
    if not CAN_FUSE.search(name):
        advice = "Pass foreach=True if the optimizer takes it, or wrap its step in torch.compile."
    share, on_device = percent(on_host, run.steady_ns), percent(kernels.length, run.steady_ns)
    idle = (updates - device.gaps.busy).length
    yield Diagnosis(
        "optimizer",
        share,
        f"{brief(name)} updates one tensor at a time, with {each:,} kernels. That took {share} of "
        f"{run.steady_name} on the host, and {on_device} on the device.",
        advice,
        max(idle + kernels.length, int(np.ceil(least_cost(run)))),
        [Evidence(name, on_host, on_host)],
        remedy=Remedy(
            "Launching them all at once",
            Change.of_spans(spans, rows),
            otherwise=f"{advice} Little of the host's part is gained while the device has other "
            "work queued.",
        ),
        lines=lines_during(run, run.main_threads, updates, on_host),
    )


CHECKS = (optimizer,)
