"""The HTML report of a folder of ranks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from tickline._analysis import combining
from tickline._analysis.base import Analysis
from tickline._analysis.communication.analysis import Collectives, CollectivesOfJob
from tickline._analysis.explain.analysis import Explain, ExplainJob
from tickline._analysis.queues.analysis import Queues
from tickline._analysis.result import Result, Tables
from tickline._analysis.run import Run
from tickline._analysis.steps.analysis import Steps
from tickline._analysis.summary.analysis import Table
from tickline._io.opening import Opened
from tickline._model.errors import ArgumentError
from tickline._model.lacks import lacks_of
from tickline._model.notes import Note
from tickline._model.stored import StoredTrace
from tickline._ranks.fan_out import ask_ranks
from tickline._ranks.report import OUTSIDE, Rank, RanksReport
from tickline._report.analyses import Analyses
from tickline._report.limits import Limits
from tickline._report.page import Job, write_page
from tickline._report.panels import listings_of
from tickline._report.sections.breakdowns import collectives_panel
from tickline._report.sections.findings import findings_of
from tickline._report.sections.steps import STEP_PARTS
from tickline._report.view import View, view_of
from tickline._text.phrases import counted

_DETAILED_RANKS = 4


class _Details(NamedTuple):
    """What `explain` and `collectives` need of a rank in order to answer for the job."""

    explained: object
    collectives: object


@dataclass(frozen=True, repr=False)
class _Together(Result):
    parts: Sequence[Result]
    notes: Sequence[Note]
    details: _Details
    _main_table = "rows"

    def _tables(self) -> Tables:
        return {key: rows for part in self.parts for key, rows in part._tables().items()}

    def _blocks(self) -> Sequence[str]:
        return list(map(str, self.parts))


class _Overview(Analysis):
    needs_arguments = True

    def answer(self, run: Run) -> Result:
        parts = [analysis.answer(run) for analysis in (Table(), Steps(), Queues())]
        notes = list(dict.fromkeys(note for part in parts for note in part.notes))
        details = _Details(Explain().answer(run)._facts, Collectives().answer(run)._records)
        return _Together(parts, notes, details)

    def combining(self) -> combining.Combining:
        return _OverviewByRank()


class _OverviewByRank(combining.Combining):
    """Ranks are compared by their steps and queues, and by the self time of each name."""

    items_are_spans = True
    measure = "self_ns"

    def details(self, result: Result) -> object:
        return result.details if isinstance(result, _Together) else None

    def figures(self, tables: Tables) -> dict[str, int]:
        queues = Queues().combining().figures(tables)
        wanted = ("starved_ns", "communication_ns")
        return Steps().combining().figures(tables) | {key: queues[key] for key in wanted}

    def items(self, tables: Tables) -> Mapping[str, int]:
        return Table().combining().items(tables)


def write_ranks_report(
    folder: Opened,
    path: str,
    wanted: Sequence[int] = (),
    workers: int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> RanksReport:
    """Every rank is compared, and a few are shown in full, one in memory at a time."""
    report = ask_ranks(folder, _Overview(rows=10), workers=workers, on_progress=on_progress)
    details = [(rank.rank, cast("_Details", rank.details)) for rank in report.ranks]
    explained = combining.Job([(n, x.explained) for n, x in details], report._slowest, report.notes)
    explanation = ExplainJob().answer(explained)
    blamed = report.straggler.rank if report.straggler else None
    detailed = _detailed(report, wanted, blamed)
    files = {folder.name_of(stored.path): stored for stored in folder.traces}
    limits = Limits().shared_by(len(detailed))
    records = explained._replace(details=[(n, x.collectives) for n, x in details])
    collectives = collectives_panel(CollectivesOfJob().answer(records))
    views = []
    for rank in detailed:
        view = _view_of(files[rank.file], limits)
        view.rank, view.title = rank.rank, _title(report, rank, blamed)
        if rank.rank == blamed:  # on its own, a straggler may well look healthy
            view.findings = view.findings._replace(verdict="")
        views.append(view)
    summary = counted(len({rank.rank for rank in report.ranks}), "rank")
    if lacks_of(report.notes).ranks:
        summary += ", and others may be missing"
    if len(detailed) < len(report.ranks):
        summary += f" · {len(detailed)} shown in full; choose others with --rank"
    compared = len({rank.rank for rank in report.ranks if rank.figures[OUTSIDE] > 0})
    findings = findings_of(explanation, report._slowest, compared)
    notes = list(dict.fromkeys([*report.notes, *(collectives.notes if collectives else ())]))
    job = Job(
        summary, findings, listings_of(report), _charts(report.ranks, blamed), collectives, notes
    )
    write_page(path, folder.path, views, job)
    return report


def _view_of(stored: StoredTrace, limits: Limits) -> View:
    return view_of(Analyses(Run(stored.windows(keep_args=True))), limits, with_collectives=False)


def _detailed(report: RanksReport, wanted: Sequence[int], blamed: int | None) -> list[Rank]:
    """The ranks to show in full. By default they are the slowest few, and the fastest."""
    if not wanted:
        ranked = sorted(report.ranks, key=lambda x: (x.rank != blamed, -x.figures[OUTSIDE]))
        return [*ranked[:-1][: _DETAILED_RANKS - 1], ranked[-1]]
    numbers = [rank.rank for rank in report.ranks]
    if missing := [number for number in wanted if number not in numbers]:
        raise ArgumentError(
            f"the folder has no rank {missing[0]}; its ranks run from {numbers[0]} to {numbers[-1]}"
        )
    return [report.ranks[numbers.index(number)] for number in dict.fromkeys(wanted)]


def _title(report: RanksReport, rank: Rank, blamed: int | None) -> str:
    title = f"Rank {rank.rank}"
    if sum(other.rank == rank.rank for other in report.ranks) > 1:
        title += f", {rank.file}"
    if rank.rank == blamed:
        title += " (slowest of those read)" if lacks_of(report.notes).ranks else " (straggler)"
    return title


def _charts(ranks: Sequence[Rank], blamed: int | None) -> list[dict[str, object]]:
    """The time outside collectives and, if there are steps, what the steady ones were spent on."""

    def chart(parts: Mapping[str, str]) -> dict[str, object]:
        return {
            "labels": [str(rank.rank) for rank in ranks],
            "parts": {title: [rank.figures[key] for rank in ranks] for title, key in parts.items()},
        }

    slow = [at for at, rank in enumerate(ranks) if rank.rank == blamed]
    outside = chart({"Outside collectives": OUTSIDE}) | {"slow": slow}
    in_steps = chart(STEP_PARTS) | {"title": "In steady steps"}
    return [outside, in_steps] if any(x.figures["steps"] for x in ranks) else [outside]
