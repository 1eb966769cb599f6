"""Adds up the records of collectives, by rank, kind and size."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tickline import _kernels
from tickline._analysis.combinations import combinations
from tickline._analysis.communication.kinds import bus_factor
from tickline._analysis.communication.pairing import UNPAIRED, Pairing
from tickline._analysis.communication.records import NO_RANK, Records
from tickline._analysis.communication.report import CollectiveTotal, RankTotal


def collective_totals(records: Records, pairing: Pairing) -> list[CollectiveTotal]:
    """By rank, and then with the longest first."""
    numbers: dict[tuple[str, int | None, int | None, float | None], int] = {}
    keys = (
        (x.kind, x.size, x.members, bus_factor(x.kind, x.members, x.is_even))
        for x in records.descriptions
    )
    of_description = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
    row, cases = combinations(records.rank, of_description[records.described])
    is_paired = pairing.wait != UNPAIRED
    columns = (
        np.ones(len(row), np.int64),
        records.duration,
        is_paired,
        pairing.wait * is_paired,
        (records.duration - pairing.wait) * is_paired,
        pairing.caused > 0,
        pairing.caused,
    )
    sums = (_kernels.sum_by(row, x.astype(np.int64), len(cases)).tolist() for x in columns)
    sorts, totals = list(numbers), []
    for (rank, sort), count, time, paired, wait, transfer, last, caused in zip(
        cases, *sums, strict=True
    ):
        kind, size, members, factor = sorts[sort]
        calls, moving_ns = (paired, transfer) if paired else (count, time)
        rate = calls * size / moving_ns if size and moving_ns else None
        totals.append(
            CollectiveTotal(
                name=kind,
                rank=None if rank == NO_RANK else rank,
                size_bytes=size,
                group_size=members,
                count=count,
                bytes=None if size is None else count * size,
                total_ns=time,
                paired=paired,
                wait_ns=wait if paired else None,
                transfer_ns=transfer if paired else None,
                algorithm_gb_per_s=rate,
                bus_gb_per_s=None if rate is None or factor is None else rate * factor,
                came_last=last,
                caused_wait_ns=caused,
            )
        )
    return sorted(totals, key=lambda total: (total.rank or 0, -total.total_ns))


def rank_totals(totals: Sequence[CollectiveTotal]) -> list[RankTotal]:
    by_rank: dict[int | None, list[CollectiveTotal]] = defaultdict(list)
    for total in totals:
        by_rank[total.rank].append(total)
    return [
        RankTotal(
            rank,
            sum(row.count for row in rows),
            sum(row.total_ns for row in rows),
            paired := sum(row.paired for row in rows),
            sum(row.wait_ns or 0 for row in rows) if paired else None,
            sum(row.came_last for row in rows),
            sum(row.caused_wait_ns for row in rows),
        )
        for rank, rows in by_rank.items()
    ]
