"""How far one rank has got through the collectives of each group, by those that it launched."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tickline._analysis.collectives import collective_launches
from tickline._analysis.communication import descriptions as described
from tickline._analysis.communication.groups import Groups
from tickline._analysis.communication.kinds import CALLED_BY_EVERY_RANK, kind_of
from tickline._analysis.communication.naming import record_labels
from tickline._analysis.tensors import distinct_arguments
from tickline._analysis.tree import Tree
from tickline._model.trace import Timeline, rows_labelled

WHOLE_JOB = ""


class Progress(NamedTuple):
    """`reached` has a number for each group, which is equal on ranks that have got equally far."""

    reached: dict[str, int]
    spans_job: set[str]  # the groups that have every rank


def progress_of(timeline: Timeline, tree: Tree) -> Progress:
    """Sends and receives are left out, and so are collectives whose group is unknown."""
    spans, progress = timeline.spans, Progress({}, set())
    launches = rows_labelled(spans, collective_launches(timeline))
    if not len(launches):
        return progress
    given, sets = distinct_arguments(timeline, tree.nearest(launches, record_labels(timeline)))
    stated = [described.from_stated(x) if described.is_stated(x) else None for x in sets]
    sizes = (x.members for x in stated if x and x.kind in CALLED_BY_EVERY_RANK)
    groups = Groups.of(timeline.metadata, sizes, {True: 0, False: 0})
    counts = {
        label: kind_of(timeline.labels[label].name) in CALLED_BY_EVERY_RANK
        for label in np.unique(spans.label[launches]).tolist()
    }
    for label, at in zip(spans.label[launches].tolist(), given.tolist(), strict=True):
        record = stated[at]
        group = record.group if record else None
        if not counts[label] or (group is None and groups.may_be_split):
            continue
        if group is None or (record and record.members and record.members == groups.world_size):
            progress.spans_job.add(group or WHOLE_JOB)
        # The group's own count also holds if the ranks began to record at different times.
        number: Any = sets[at].get("Seq")
        before = progress.reached.get(group or WHOLE_JOB, 0)
        is_numbered = group is not None and type(number) is int and number >= 0
        progress.reached[group or WHOLE_JOB] = max(before, number) if is_numbered else before + 1
    return progress
