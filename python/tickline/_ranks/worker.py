"""The work on one rank, wherever it runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tickline._analysis.collectives import collectives
from tickline._analysis.gaps import union_of_rows
from tickline._analysis.step_split import steps
from tickline._formats.chrome_header import rank_in
from tickline._load import read_timeline
from tickline._model.errors import NotATraceError, TicklineError
from tickline._model.notes import Note
from tickline._model.trace import Timeline, Trace, rows_labelled
from tickline._ranks.questions import Question, Tables


class Answer(NamedTuple):
    file: str
    stated_rank: int | None
    tables: Tables
    notes: Sequence[Note]
    outside_by_step: Counter[int]  # time outside collectives
    outside_ns: int  # the same over the whole trace


class Failure(NamedTuple):
    file: str
    error: str
    is_other_json: bool = False

    @classmethod
    def of(cls, file: str, cause: str) -> Failure:
        return cls(file, f"cannot analyse {file!r}: {cause}")


Outcome = Answer | Failure


def analyse_rank(file: str, question: Question) -> Outcome:
    """Never raises: one bad rank must not cost the answers of the rest."""
    try:
        return _answer(file, question)
    except TicklineError as error:
        return Failure(file, str(error), isinstance(error, NotATraceError))
    except Exception as error:
        return Failure.of(file, repr(error))


def _answer(file: str, question: Question) -> Answer:
    timeline = read_timeline(file, keep_args=False)
    result = question.answer(Trace(timeline))
    by_step: Counter[int] = Counter()
    for step in steps(Trace(timeline)).steps:
        by_step[step.step] += step.total_ns - step.collective_ns
    rank = rank_in(timeline.metadata)
    return Answer(file, rank, result._tables(), result.notes, by_step, _outside_ns(timeline))


def _outside_ns(timeline: Timeline) -> int:
    spans = timeline.spans
    length = int(spans.end().max() - spans.start.min()) if len(spans) else 0
    return length - union_of_rows(spans, rows_labelled(spans, collectives(timeline))).length
