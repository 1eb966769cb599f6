"""Finds a trace's collectives: kernels on a device, and gloo's and others' spans on the host."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tickline import _kernels
from tickline._analysis.collectives import collective_launches, host_collectives
from tickline._analysis.combinations import combinations
from tickline._analysis.communication import descriptions as described
from tickline._analysis.communication.descriptions import NO_ID, Arguments, Description
from tickline._analysis.communication.groups import Groups
from tickline._analysis.communication.kinds import NEEDS_EVERY_RANK, kind_of_kernel
from tickline._analysis.communication.naming import operator_labels_of_c10d, record_labels
from tickline._analysis.devices.kernels import communication_kernels
from tickline._analysis.names import ANNOTATION_KINDS, labels_matching
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.tasks import group_rows
from tickline._analysis.tensors import distinct_arguments
from tickline._model.columns import NO_ROWS, Int64s, Mask
from tickline._model.kinds import Extra
from tickline._model.launches import unstamped_rows
from tickline._model.metadata import rank_in
from tickline._model.notes import Note, make_note
from tickline._model.trace import Timeline, rows_labelled

NO_RANK = -1

_TELLING_OPERATORS = re.compile(
    f"^({'|'.join([*described.SIZED_BY_GROUP, described.ALL_TO_ALL])})$"
)


class Records(NamedTuple):
    """Columns with a row for each rank's part in each collective."""

    rank: Int64s
    start: Int64s  # counted from `origin_ns`
    duration: Int64s
    id: Int64s  # or NO_ID
    described: Int64s  # an index into `descriptions`
    is_start_up: Mask  # it precedes the steady steps or, without steps, is its process's first
    descriptions: Sequence[Description]
    origin_ns: int
    groups: Groups


class _Found(NamedTuple):
    row: Int64s  # the span, or the first of the kernels
    duration: Int64s
    id: Int64s
    described: Int64s
    descriptions: list[Description]


def find_records(run: Run) -> tuple[Records, list[Note]]:
    timeline = run.outline
    spans = timeline.spans
    telling = rows_labelled(spans, labels_matching(timeline, _TELLING_OPERATORS, *ANNOTATION_KINDS))
    operators = _named_arguments(timeline, telling)[1]
    on_device, without_kernel = _on_device(run.landmarks)
    on_host = _on_host(timeline, operators)
    shifted = on_host._replace(described=on_host.described + len(on_device.descriptions))
    row, duration, ids, index = map(np.concatenate, zip(on_device[:4], shifted[:4], strict=True))
    descriptions = [*on_device.descriptions, *on_host.descriptions]

    is_whole = (spans.extra(Extra.CLIPPED).at(row, 0) == 0) & ~np.isin(
        row, unstamped_rows(timeline)
    )
    row, duration, ids, index = (column[is_whole] for column in (row, duration, ids, index))
    own_rank = rank_in(timeline.metadata)
    stated = [own_rank if x.process.rank is None else x.process.rank for x in timeline.tracks]
    rank = np.array([NO_RANK if x is None else x for x in stated], np.int64)[spans.track[row]]
    sizes = [
        *(described.members_by_shapes(*operator) for operator in operators),
        *(x.members for x in descriptions if x.kind in NEEDS_EVERY_RANK),
    ]
    groups = Groups.of(timeline.metadata, sizes, _lanes(timeline, row, index, descriptions))
    origin_ns = timeline.origin_ns or 0
    columns = rank, spans.start[row], duration, ids, index, _is_start_up(run, row)
    records = Records(*columns, descriptions, origin_ns, groups)
    return records, [
        make_note("collectives_unfinished", int((~is_whole).sum())),
        make_note("collectives_without_kernel", without_kernel),
    ]


def _is_start_up(run: Run, rows: Int64s) -> Mask:
    start, is_start_up = run.spans.start[rows], np.zeros(len(rows), bool)
    steady_from = {x.source: x.start[~x.is_warm_up][0] for x in run.loops}
    sources = run.head.track_sources()
    for source, own in group_rows(sources[run.spans.track[rows]]):
        is_start_up[own] = start[own] < steady_from.get(source, start[own].min() + 1)
    return is_start_up


def _named_arguments(
    timeline: Timeline, rows: Int64s
) -> tuple[Int64s, list[tuple[str, Arguments]]]:
    """The distinct names and arguments of these spans, and which each has. Row -1 has neither."""
    given, sets = distinct_arguments(timeline, rows)
    number, pairs = combinations(np.where(rows >= 0, timeline.spans.label[rows], -1), given)
    named = [("" if label < 0 else timeline.labels[label].name, sets[at]) for label, at in pairs]
    return number.astype(np.int64), list(named)


def _on_host(timeline: Timeline, operators: Sequence[tuple[str, Arguments]]) -> _Found:
    rows = rows_labelled(timeline.spans, host_collectives(timeline))
    number, named = _named_arguments(timeline, rows)
    # Nothing ties gloo's span to the operator that asked for it, on another thread, and only the
    # operator has the splits. So one uneven all-to-all casts doubt on all.
    even = [described.splits_evenly(*x) for x in operators if x[0] == described.ALL_TO_ALL]
    descriptions = [
        described.from_inputs(*one, on_device=False)._replace(is_even=bool(even) and all(even))
        for one in named
    ]
    ids = np.full(len(rows), NO_ID, np.int64)
    return _Found(rows, timeline.spans.duration[rows], ids, number, descriptions)


def _on_device(landmarks: Slice) -> tuple[_Found, int]:
    """Also counts the collectives that were launched but have no kernel in the trace."""
    timeline, spans = landmarks.timeline, landmarks.spans
    launches = collective_launches(timeline)
    is_kernel = communication_kernels(timeline)
    if not is_kernel.any():
        return _Found(NO_ROWS, NO_ROWS, NO_ROWS, NO_ROWS, []), len(rows_labelled(spans, launches))
    tree = landmarks.tree
    tasks, launcher, _ = tree.launched
    communicates = is_kernel[spans.label[tasks]]
    kernels, launcher = tasks[communicates], launcher[communicates]
    around = (record_labels(timeline), launches, operator_labels_of_c10d(timeline))
    record, launch, operator = (tree.nearest(launcher, labels) for labels in around)

    # One collective may take several kernels, and its bytes must count once.
    caller = np.where(launch >= 0, launch, np.where(record >= 0, record, kernels))
    call, calls = combinations(caller, spans.track[kernels])
    first = np.unique(call, return_index=True)[1]
    duration = _kernels.sum_by(call, spans.duration[kernels], len(calls))
    sources = [_named_arguments(timeline, x[first]) for x in (kernels, record, launch, operator)]
    number, cases = combinations(*(numbers for numbers, _ in sources))
    read = [
        _describe(*(named[at] for (_, named), at in zip(sources, case, strict=True)))
        for case in cases
    ]
    # With an id in its arguments every collective is a case of its own, but few differ otherwise.
    numbers: dict[Description, int] = {}
    index = np.array([numbers.setdefault(one, len(numbers)) for one, _ in read], np.int64)
    ids = np.array([found for _, found in read], np.int64)
    only_recorded = record[(record >= 0) & (launch < 0)]
    missing = np.setdiff1d(rows_labelled(spans, launches), launch)
    # A kernel without its launch call is tied to the record, which holds the launching span.
    missing = missing[~np.isin(tree.parent[missing], only_recorded)]
    return _Found(kernels[first], duration, ids[number], index[number], list(numbers)), len(missing)


def _describe(
    kernel: tuple[str, Arguments],
    record: tuple[str, Arguments],
    launch: tuple[str, Arguments],
    operator: tuple[str, Arguments],
) -> tuple[Description, int]:
    """Each is a span's name and arguments, from the kernel outwards to c10d's operator."""
    for _, arguments in (kernel, record, launch):
        if described.is_stated(arguments):
            stated = described.from_stated(arguments)
            # The operator has the splits even where the record has only their sum.
            is_even = stated.is_even or described.splits_evenly(*operator)
            return stated._replace(is_even=is_even), described.id_of(arguments)
    if launch[0]:
        description = described.from_inputs(*launch, on_device=True)
    elif operator[0]:
        description = described.from_operator(*operator)
    else:
        description = Description(kind_of_kernel(kernel[0]), on_device=True)
    members, is_even = described.members_by_shapes(*operator), described.splits_evenly(*operator)
    return description._replace(members=members, is_even=is_even), NO_ID


def _lanes(
    timeline: Timeline, rows: Int64s, index: Int64s, descriptions: Sequence[Description]
) -> dict[bool, int]:
    """The most streams (True) or threads (False) on which one process ran collectives that do not
    name their group.
    """
    unnamed = np.array([x.group is None and x.kind in NEEDS_EVERY_RANK for x in descriptions], bool)
    on_device = np.array([x.on_device for x in descriptions], bool)
    lanes = {}
    for side in (True, False):
        used = np.unique(timeline.spans.track[rows[(unnamed & (on_device == side))[index]]])
        sources = [timeline.tracks[track].process.source for track in used.tolist()]
        lanes[side] = max(map(sources.count, set(sources)), default=0)
    return lanes
