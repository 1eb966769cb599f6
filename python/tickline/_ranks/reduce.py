"""From each rank's answer to the job's."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median_high, median_low

from tickline._formats.rank_folder import assign_ranks, unreadable_note
from tickline._model.errors import ReadError
from tickline._model.notes import Note
from tickline._ranks.questions import Question
from tickline._ranks.report import OUTSIDE, Rank, RanksReport, Spread, Straggler
from tickline._ranks.worker import Answer, Failure, Outcome


def reduce_ranks(folder: str, question: Question, outcomes: Sequence[Outcome]) -> RanksReport:
    """`outcomes` are in the order of their files."""
    answers = [outcome for outcome in outcomes if isinstance(outcome, Answer)]
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    if not answers:
        raise ReadError(f"no file in {folder!r} could be analysed: {failures[0].error}")
    numbers, rank_notes = assign_ranks([a.file for a in answers], [a.stated_rank for a in answers])
    numbered = sorted(zip(numbers, answers, strict=True), key=lambda pair: pair[0])
    shared = _shared_steps(numbered)
    ranks = [
        Rank(
            number,
            os.path.basename(answer.file),
            question.figures(answer.tables) | {OUTSIDE: _outside_ns(answer, shared)},
            answer.tables,
            answer.notes,
        )
        for number, answer in numbered
    ]
    return RanksReport(
        question=question,
        ranks=ranks,
        spread=[
            _spread(key, [(r.rank, r.figures[key]) for r in ranks]) for key in ranks[0].figures
        ],
        items=_item_spreads(question, ranks),
        straggler=_straggler(ranks, shared),
        failed=[failure for failure in failures if not failure.is_other_json],
        folder_notes=[
            *(unreadable_note(*failure) for failure in failures),
            *rank_notes,
            *_comparison_notes(numbered, shared),
        ],
    )


def _steps_by_rank(numbered: Sequence[tuple[int, Answer]]) -> list[set[int]]:
    steps: dict[int, set[int]] = defaultdict(set)
    for number, answer in numbered:
        steps[number] |= answer.outside_by_step.keys()
    return list(steps.values())


def _shared_steps(numbered: Sequence[tuple[int, Answer]]) -> set[int]:
    """A rank that recorded more steps is not for that reason slower."""
    marked = [steps for steps in _steps_by_rank(numbered) if steps]
    return set.intersection(*marked) if marked else set()


def _outside_ns(answer: Answer, shared: set[int]) -> int:
    return sum(answer.outside_by_step[step] for step in shared) if shared else answer.outside_ns


def _comparison_notes(numbered: Sequence[tuple[int, Answer]], shared: set[int]) -> list[Note]:
    stepless = sum(not steps for steps in _steps_by_rank(numbered))
    if shared and stepless:
        message = "ranks that mark no step have no time outside collectives to compare"
        return [Note("rank_without_steps", stepless, message)]
    return []


def _spread(name: str, values: Sequence[tuple[int, int]]) -> Spread:
    """Of pairs of a rank and its value."""
    low_rank, low = min(values, key=lambda pair: pair[1])
    high_rank, high = max(values, key=lambda pair: pair[1])
    return Spread(name, low, _median([value for _, value in values]), high, low_rank, high_rank)


def _median(values: list[int]) -> int:
    return (median_low(values) + median_high(values)) // 2


def _item_spreads(question: Question, ranks: Sequence[Rank]) -> list[Spread]:
    by_rank: dict[int, Counter[str]] = defaultdict(Counter)
    for rank in ranks:
        by_rank[rank.rank].update(question.items(rank.tables))
    names = dict.fromkeys(name for items in by_rank.values() for name in items)
    if not question.absent_is_zero:
        return [_spread(n, [(r, x[n]) for r, x in by_rank.items() if n in x]) for n in names]
    spreads = [_spread(n, [(r, items.get(n, 0)) for r, items in by_rank.items()]) for n in names]
    return sorted(spreads, key=lambda spread: -spread.max)


def _straggler(ranks: Sequence[Rank], shared: set[int]) -> Straggler | None:
    """Ranks in lockstep take equal time, which all but the slowest fill with collectives."""
    outside = _sum_by_rank(ranks)
    if len(set(outside.values())) < 2:
        return None
    slowest = max(outside, key=outside.__getitem__)
    others = _median([time for rank, time in outside.items() if rank != slowest])
    return Straggler(slowest, outside[slowest], outside[slowest] - others, len(shared))


def _sum_by_rank(ranks: Sequence[Rank]) -> Counter[int]:
    sums: Counter[int] = Counter()
    for rank in ranks:
        sums[rank.rank] += rank.figures[OUTSIDE]
    return +sums
