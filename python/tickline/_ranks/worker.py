"""The work on one rank, wherever it runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tickline._analysis.base import Analysis
from tickline._analysis.names import partial_names
from tickline._analysis.result import Tables
from tickline._analysis.run import Run
from tickline._analysis.straggler import Pace
from tickline._model.errors import NotATraceError, TicklineError
from tickline._model.metadata import rank_in, world_size_in
from tickline._model.notes import Note
from tickline._model.stored import StoredTrace


class Answer(NamedTuple):
    file: str
    stated_rank: int | None
    tables: Tables
    main_table: str
    notes: Sequence[Note]
    pace: Pace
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
    run, combining = Run(stored.windows(keep_args=analysis.needs_arguments)), analysis.combining()
    assert combining is not None
    result, partial = analysis.answer(run), partial_names(run.head, raw=analysis.raw)
    return Answer(
        file=stored.path,
        stated_rank=rank_in(run.head.metadata),
        tables=result._tables(),
        main_table=result._main_table,
        notes=result.notes,
        pace=Pace.of(run),
        details=combining.details(result),
        partial_items=partial if combining.items_are_spans else frozenset(),
        world_size=world_size_in(run.head.metadata),
    )
