"""A collective ends on each rank only after it has begun on all of them."""

from __future__ import annotations

import re

import numpy as np

from tickline._analysis.collectives import collectives
from tickline._analysis.names import labels_matching
from tickline._analysis.replay.graph import GraphBuilder
from tickline._analysis.tasks import group_rows
from tickline._model.columns import Int64s
from tickline._model.kinds import Kind
from tickline._model.trace import rows_labelled

_ONE_WAY = re.compile(r"broadcast|:(send|recv|reduce|gather|scatter)$", re.IGNORECASE)
# The records of one collective end together, to within this time and this share of the shorter.
_APART_NS, _APART_SHARE = 5_000_000, 0.5


def add_meetings(builder: GraphBuilder) -> int:
    """Records are paired by name and by their ends. Returns how many were left with no partner."""
    chains = builder.chains
    timeline, spans = chains.timeline, chains.timeline.spans
    labels = collectives(timeline)
    rows = rows_labelled(spans, labels)
    total = len(rows)
    rows = rows[~labels_matching(timeline, _ONE_WAY, *Kind)[spans.label[rows]]]
    rows = rows[~chains.is_left_out[rows]]
    ranks = [-1 if track.process.rank is None else track.process.rank for track in timeline.tracks]
    names: dict[str, int] = {}
    name = np.array([names.setdefault(label.name, len(names)) for label in timeline.labels])
    for _, alike in group_rows(name[spans.label[rows]]):
        chosen = rows[alike][np.argsort(spans.end(rows[alike]), kind="stable")]
        by_rank = [chosen[at] for _, at in group_rows(np.array(ranks)[spans.track[chosen]])]
        # Ranks may meet in smaller groups, so each in turn leads those that are still unpaired.
        for at, leading in enumerate(by_rank):
            members, meetings = [leading], [np.arange(len(leading))]
            for other in range(at + 1, len(by_rank)):
                own, partner = _partners(builder, leading, by_rank[other])
                members.append(by_rank[other][partner])
                meetings.append(own)
                by_rank[other] = np.delete(by_rank[other], partner)
            total -= _meet(builder, np.concatenate(members), np.concatenate(meetings))
    return total


def _partners(builder: GraphBuilder, one: Int64s, other: Int64s) -> tuple[Int64s, Int64s]:
    """The positions of the records that are each other's nearest by their ends, and overlap."""
    spans = builder.chains.timeline.spans
    if not len(one) or not len(other):
        return one[:0], other[:0]

    def nearest(rows: Int64s, among: Int64s) -> Int64s:
        ends = spans.end(among)
        return np.searchsorted(ends[:-1] + np.diff(ends) // 2, spans.end(rows))

    partner = nearest(one, other)
    paired = other[partner]
    is_kept = nearest(paired, one) == np.arange(len(one))
    first_end = np.minimum(spans.end(one), spans.end(paired))
    shared = first_end - np.maximum(spans.start[one], spans.start[paired])
    apart = np.abs(spans.end(one) - spans.end(paired))
    is_kept &= (shared >= 0) & (apart <= _APART_NS + _APART_SHARE * shared)
    return np.flatnonzero(is_kept), partner[is_kept]


def _meet(builder: GraphBuilder, rows: Int64s, meeting: Int64s) -> int:
    chains = builder.chains
    has_partner = np.bincount(meeting)[meeting] > 1
    rows = rows[has_partner]
    distinct, meeting = np.unique(meeting[has_partner], return_inverse=True)
    start, end = chains.start_of(rows), chains.end_of(rows)
    all_there = builder.gather(start, meeting, len(distinct))
    builder.wait("between ranks", all_there[meeting], start, end, inferred=True)
    return len(rows)
