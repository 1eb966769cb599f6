"""The work on one rank, wherever it runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tickline._analysis.base import Analysis
from tickline._analysis.collectives import collectives
from tickline._analysis.intervals import union_of_rows
from tickline._analysis.names import partial_names
from tickline._analysis.result import Tables
from tickline._analysis.steps.split import outside_collectives, split_steps
from tickline._model.errors import NotATraceError, TicklineError
from tickline._model.metadata import rank_in, world_size_in
from tickline._model.notes import Note
from tickline._model.stored import StoredTrace
from tickline._model.trace import Timeline, rows_labelled


class Answer(NamedTuple):
    file: str
    stated_rank: int | None
    tables: Tables
    main_table: str
    notes: Sequence[Note]
    outside_by_step: Counter[int]  # the time outside collectives in each steady step
    outside_ns: int  # the same over the whole trace
    details: object  # for an analysis that combines ranks in a way of its own
    partial_items: frozenset[str]  # the items that this rank recorded only in part
    world_size: int | None


class Failure(NamedTuple):
    file: str
    error: str
    is_other_json: bool = False

    @classmethod
    def of(cls, file: str, cause: str) -> Failure:
        return cls(file, f"cannot analyse {file!r}: {cause}")


Outcome = Answer | Failure


def analyse_rank(stored: StoredTrace, analysis: Analysis) -> Outcome:
    """This never raises, so that the other ranks are answered even if one is bad."""
    try:
        return _answer(stored, analysis)
    except TicklineError as error:
        return Failure(stored.path, str(error), isinstance(error, NotATraceError))
    except Exception as error:
        return Failure.of(stored.path, repr(error))


def _answer(stored: StoredTrace, analysis: Analysis) -> Answer:
    result, timeline = analysis.answer_stored(stored)
    partial = partial_names(timeline, raw=analysis.raw)
    return Answer(
        file=stored.path,
        stated_rank=rank_in(timeline.metadata),
        tables=result._tables(),
        main_table=result._main_table,
        notes=result.notes,
        outside_by_step=outside_collectives(split_steps(timeline)),
        outside_ns=_outside_ns(timeline),
        details=analysis.details(result),
        partial_items=partial if analysis.items_are_spans else frozenset(),
        world_size=world_size_in(timeline.metadata),
    )


def _outside_ns(timeline: Timeline) -> int:
    spans = timeline.spans
    length = int(spans.end().max() - spans.start.min()) if len(spans) else 0
    return length - union_of_rows(spans, rows_labelled(spans, collectives(timeline))).length
