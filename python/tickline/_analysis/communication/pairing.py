"""Pairs each rank's record of a collective with the other ranks', or refuses to."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tickline._analysis.combinations import combinations
from tickline._analysis.communication.arrivals import arrivals, meets_other_calls
from tickline._analysis.communication.descriptions import NO_ID, Description
from tickline._analysis.communication.kinds import NEEDS_EVERY_RANK
from tickline._analysis.communication.records import Records
from tickline._analysis.tasks import group_rows
from tickline._model.columns import Int64s
from tickline._model.notes import Note, make_note

UNPAIRED = -1
# If more of the collectives than this did not run together, their order cannot be trusted.
_MOST_MISFITS = 0.1


class Pairing(NamedTuple):
    """Columns over the records."""

    wait: Int64s  # or UNPAIRED
    caused: Int64s  # for the rank that came last, the sum of the others' waits; else 0
    notes: list[Note]


def pair(records: Records) -> Pairing:
    descriptions, count = records.descriptions, len(records.rank)
    pairing = Pairing(np.full(count, UNPAIRED), np.zeros(count, np.int64), [])
    # A group that is not named is told from another only by its size.
    group = _numbered(records, ((x.on_device, x.group, x.members) for x in descriptions))
    waits = np.array([x.kind in NEEDS_EVERY_RANK for x in descriptions], bool)[records.described]
    # Each rank may send a different amount in an all-to-all.
    sort = _numbered(records, ((x.kind, x.kind != "all_to_all" and x.size) for x in descriptions))
    candidates = np.flatnonzero(waits)
    for _, chosen in group_rows(group[candidates]):
        rows = candidates[chosen]
        pairing.notes.extend(_pair_group(records, rows, sort, pairing))
    pairing.notes.append(make_note("collectives_one_sided", int((~waits).sum())))
    return pairing


def _numbered(records: Records, keys: Iterable[Hashable]) -> Int64s:
    """A number for each record, given a key for each description."""
    numbers: dict[Hashable, int] = {}
    of_description = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
    return of_description[records.described]


def _pair_group(records: Records, rows: Int64s, sort: Int64s, into: Pairing) -> Sequence[Note]:
    def unmatched(cause: str, count: int = len(rows)) -> Note:
        return make_note("collectives_unmatched", count, cause=cause)

    description = records.descriptions[records.described[rows[0]]]
    ranks = len(np.unique(records.rank[rows]))
    if ranks < 2:
        return [make_note("collectives_of_one_rank", len(rows))]
    has_ids = description.group is not None and _has_ids(records, rows)
    place = records.id[rows] if has_ids else _places_in_order(records, rows, sort)
    table = _complete(records, rows, sort, place, ranks)
    if not table.size or (table.size < len(rows) and not has_ids):
        return [unmatched("the ranks have different numbers or sizes of them")]
    if _may_be_of_several_groups(records, description, ranks):
        return [unmatched("they may be of different process groups, and do not say which")]

    start, duration = records.start[table], records.duration[table]
    found = arrivals(start, duration, description.on_device)
    if not has_ids and (
        (~found.fits).mean() > _MOST_MISFITS or meets_other_calls(start, duration, found.moved)
    ):
        return [unmatched("those that are alike in kind, size and order did not run together")]
    table, wait, last = table[:, found.fits], found.wait[:, found.fits], found.last[found.fits]
    into.wait[table] = wait
    into.caused[table[last, np.arange(len(last))]] = wait.sum(axis=0)
    is_partial = ranks < (description.members or 0)
    return [
        unmatched("some rank has no record that ran with them", len(rows) - table.size),
        make_note("collectives_lack_ranks", table.size * is_partial),
        make_note("collective_clocks_differ", table.size * bool(found.moved.any())),
    ]


def _may_be_of_several_groups(records: Records, description: Description, ranks: int) -> bool:
    if ranks > (description.members or ranks):
        return True
    is_whole_job = description.members is not None and (
        description.members == records.groups.world_size
    )
    return description.group is None and not is_whole_job and records.groups.may_be_split


def _has_ids(records: Records, rows: Int64s) -> bool:
    ids = records.id[rows]
    return bool((ids != NO_ID).all()) and len(combinations(records.rank[rows], ids)[1]) == len(rows)


def _places_in_order(records: Records, rows: Int64s, sort: Int64s) -> Int64s:
    """How many of its kind and size came before each record on its rank.

    Kinds and sizes are counted apart because gloo's threads may start two collectives in either
    order.
    """
    series, _ = combinations(records.rank[rows], sort[rows])
    order = np.lexsort((records.start[rows], series))
    place = np.empty(len(rows), np.int64)
    place[order] = np.arange(len(rows)) - np.searchsorted(series[order], series[order])
    return place


def _complete(records: Records, rows: Int64s, sort: Int64s, place: Int64s, ranks: int) -> Int64s:
    """The records of the collectives that every rank has, as a row for each rank."""
    collective, _ = combinations(sort[rows], place)
    kept = np.bincount(collective)[collective] == ranks
    rows, collective = rows[kept], collective[kept]
    table: Int64s = rows[np.lexsort((collective, records.rank[rows]))].reshape(ranks, -1)
    return table
