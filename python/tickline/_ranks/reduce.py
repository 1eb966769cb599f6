"""Combines the ranks' answers into one for the job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress

from tickline._analysis.base import Analysis
from tickline._analysis.combining import Combining
from tickline._analysis.result import Tables
from tickline._analysis.straggler import (
    Basis,
    Pace,
    slowest_rank,
    whole_median,
)
from tickline._analysis.whole_job import with_missing_ranks
from tickline._io.opening import Opened
from tickline._io.rank_numbers import assign_ranks, unreadable_note
from tickline._model.errors import ReadError
from tickline._model.lacks import lacks_of
from tickline._model.notes import make_note, merge_notes
from tickline._ranks.report import OUTSIDE, Rank, RanksReport, Spread
from tickline._ranks.worker import Answer, Failure, Outcome


def reduce_ranks(folder: Opened, analysis: Analysis, outcomes: Sequence[Outcome]) -> RanksReport:
    """`outcomes` are in the order of their files."""
    answers = [outcome for outcome in outcomes if isinstance(outcome, Answer)]
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    if not answers:
        raise ReadError(f"no file in {folder.path!r} could be analysed: {failures[0].error}")
    belongs, skipped = folder.of_one_run(
        [answer.file for answer in answers], [answer.stated_rank for answer in answers]
    )
    answers = list(compress(answers, belongs))
    numbers, rank_notes = assign_ranks(
        [folder.name_of(answer.file) for answer in answers],
        [answer.stated_rank for answer in answers],
    )
    numbered = sorted(zip(numbers, answers, strict=True), key=lambda pair: pair[0])
    paces = Pace.by_rank((number, answer.pace) for number, answer in numbered)
    basis, combining = Basis.of(paces.values()), analysis.combining()
    assert combining is not None
    ranks = [
        Rank(
            number,
            folder.name_of(answer.file),
            combining.figures(answer.tables) | {OUTSIDE: sum(basis.times(answer.pace))},
            answer.tables,
            answer.notes,
            answer.details,
        )
        for number, answer in numbered
    ]
    notes = [
        *folder.notes,
        *skipped,
        *(unreadable_note(folder.name_of(x.file), x.error, x.is_other_json) for x in failures),
        *rank_notes,
        make_note("rank_without_steps", basis.steps and sum(not x.by_step for x in paces.values())),
    ]
    notes = with_missing_ranks(merge_notes(notes), numbers, (x.world_size for x in answers))
    return RanksReport(
        _combining=combining,
        ranks=ranks,
        spread=[
            _spread(key, [(r.rank, r.figures[key]) for r in ranks]) for key in ranks[0].figures
        ],
        items=_item_spreads(combining, ranks),
        _slowest=slowest_rank(paces, lacks_of(notes).ranks),
        failed=[failure for failure in failures if not failure.is_other_json],
        folder_notes=tuple(notes),
        _main_table=answers[0].main_table,
        row_limit=analysis.rows,
        time_unit=analysis.time_unit,
        _partial_items=frozenset().union(*(answer.partial_items for answer in answers)),
    )


def _spread(name: str, values: Sequence[tuple[int, int]]) -> Spread:
    """`values` are pairs of a rank and its value."""
    low_rank, low = min(values, key=lambda pair: pair[1])
    high_rank, high = max(values, key=lambda pair: pair[1])
    return Spread(
        name, low, whole_median([value for _, value in values]), high, low_rank, high_rank
    )


def _items_by_rank(combining: Combining, ranks: Sequence[Rank]) -> dict[int, Mapping[str, int]]:
    """Several files of one rank, such as its cycles, are taken together."""
    joined: dict[int, Tables] = defaultdict(lambda: defaultdict(list))
    for rank in ranks:
        for name, rows in rank.tables.items():
            joined[rank.rank][name] += rows
    return {number: combining.items(tables) for number, tables in joined.items()}


def _item_spreads(combining: Combining, ranks: Sequence[Rank]) -> list[Spread]:
    by_rank = _items_by_rank(combining, ranks)
    spreads = {}
    for name in dict.fromkeys(name for items in by_rank.values() for name in items):
        values = [
            (rank, items.get(name, 0))
            for rank, items in by_rank.items()
            if combining.absent_is_zero or name in items
        ]
        spreads[name] = _spread(name, values)
    order = combining.order_items({name: spread.max for name, spread in spreads.items()})
    return [spreads[name] for name in order]
