"""`tickline collectives` and `tickline.collectives`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tickline._analysis.base import Analysis
from tickline._analysis.combining import Combining, Job
from tickline._analysis.communication.groups import Groups
from tickline._analysis.communication.kinds import NEEDS_EVERY_RANK
from tickline._analysis.communication.pairing import UNPAIRED, pair
from tickline._analysis.communication.records import NO_RANK, Records, find_records
from tickline._analysis.communication.report import CollectiveReport
from tickline._analysis.communication.totals import collective_totals, rank_totals
from tickline._analysis.result import Result
from tickline._analysis.run import Run
from tickline._analysis.straggler import Straggler, slowest_of_run
from tickline._analysis.tasks import group_rows
from tickline._model.notes import Note, make_note, merge_notes

if TYPE_CHECKING:
    from argparse import ArgumentParser

# What these say of one rank may not hold once the ranks are taken together, so they are made anew.
_NOTES_ON_THE_JOB = (
    *("collectives_of_one_rank", "collectives_one_sided", "collectives_unmatched"),
    *("collectives_lack_ranks", "collective_clocks_differ", "collectives_unsized"),
    *("group_size_unknown", "group_size_assumed", "collectives_overlap"),
    "rank_without_steps",
)


class Collectives(Analysis):
    @classmethod
    def add_options(cls, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--rows", type=int, default=30, metavar="N", help="-1 shows all (default: %(default)s)"
        )

    @property
    def needs_arguments(self) -> bool:
        return True

    def answer(self, run: Run) -> CollectiveReport:
        records, notes = find_records(run)
        has_ranks = len(np.unique(records.rank)) > 1
        slowest = slowest_of_run(run, run.lacks.ranks) if has_ranks else None
        return _report(records, slowest, [*run.notes, *notes])

    def render(self, result: Result, width: int | None) -> str:
        assert isinstance(result, CollectiveReport)
        return replace(result, _row_limit=self.rows)._text(width)

    def combining(self) -> Combining:
        return CollectivesOfJob()


class CollectivesOfJob(Combining):
    def details(self, result: Result) -> object:
        assert isinstance(result, CollectiveReport)
        return result._records

    def answer(self, job: Job) -> CollectiveReport:
        notes = [note for note in job.notes if note.code not in _NOTES_ON_THE_JOB]
        return _report(_joined(job.details), job.slowest, notes)


def _joined(ranks: Sequence[tuple[int, Records]]) -> Records:
    parts = [part for _, part in ranks]
    firsts = np.cumsum([0, *(len(part.descriptions) for part in parts)])
    origin_ns = min(part.origin_ns for part in parts)
    return Records(
        np.concatenate([np.where(part.rank == NO_RANK, rank, part.rank) for rank, part in ranks]),
        np.concatenate([part.start + (part.origin_ns - origin_ns) for part in parts]),
        np.concatenate([part.duration for part in parts]),
        np.concatenate([part.id for part in parts]),
        np.concatenate([part.described + firsts[at] for at, part in enumerate(parts)]),
        np.concatenate([part.is_start_up for part in parts]),
        [description for part in parts for description in part.descriptions],
        origin_ns,
        Groups.of_ranks([part.groups for part in parts]),
    )


def _report(found: Records, slowest: Straggler | None, notes: Iterable[Note]) -> CollectiveReport:
    records = found._replace(descriptions=list(map(found.groups.completed, found.descriptions)))
    pairing = pair(records)
    totals = collective_totals(records, pairing)
    overlap = make_note("collectives_overlap", _overlapping(records))
    all_notes = merge_notes([*notes, *_size_notes(found, records), *pairing.notes, overlap])
    steady = pairing._replace(wait=pairing.wait.copy(), caused=pairing.caused * ~found.is_start_up)
    steady.wait[found.is_start_up] = UNPAIRED
    steady_ranks = rank_totals(collective_totals(records, steady))
    return CollectiveReport(totals, rank_totals(totals), all_notes, found, steady_ranks, slowest)


def _overlapping(records: Records) -> int:
    """How many records began while an earlier one of their rank was still running."""
    count = 0
    for _, rows in group_rows(records.rank):
        start = records.start[rows]
        order = np.argsort(start, kind="stable")
        ended = np.maximum.accumulate((start + records.duration[rows])[order])
        count += int((start[order][1:] < ended[:-1]).sum())
    return count


def _size_notes(found: Records, completed: Records) -> Iterable[Note]:
    counts = np.bincount(found.described, minlength=len(found.descriptions)).tolist()
    is_certain = found.groups.is_listed or (found.groups.world_size or 0) <= 2
    for given, known, count in zip(found.descriptions, completed.descriptions, counts, strict=True):
        if given.size is None:
            yield make_note("collectives_unsized", count)
        if known.members is None and known.kind in NEEDS_EVERY_RANK:
            yield make_note("group_size_unknown", count)
        elif known.members != given.members and not is_certain:
            yield make_note("group_size_assumed", count)
