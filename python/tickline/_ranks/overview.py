"""The HTML report of a folder of ranks."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tickline._analysis.queues import queue_depth
from tickline._analysis.result import Result
from tickline._analysis.step_split import steps
from tickline._load import rank_paths, read_timeline
from tickline._model.errors import ArgumentError
from tickline._model.notes import Note
from tickline._model.trace import Trace
from tickline._ranks.folder import ask_ranks
from tickline._ranks.questions import QueueQuestion, StepsQuestion, TableQuestion, Tables
from tickline._ranks.report import OUTSIDE, Rank, RanksReport
from tickline._report.budget import Budget
from tickline._report.findings import Evidence, Finding
from tickline._report.page import Job, write_page
from tickline._report.view import STEP_PARTS, grids_of, view_of
from tickline._report.wording import counted, percent
from tickline._text.units import format_time

_DETAILED_RANKS = 4


@dataclass(frozen=True, repr=False)
class _Together(Result):
    parts: Sequence[Result]
    notes: Sequence[Note]

    def _tables(self) -> Tables:
        return {key: rows for part in self.parts for key, rows in part._tables().items()}

    def _blocks(self) -> Sequence[str]:
        return list(map(str, self.parts))


class _Overview(TableQuestion):
    """Ranks are compared by their steps and queues, and by the self time of each name."""

    def answer(self, trace: Trace) -> _Together:  # type: ignore[override]
        parts = [super().answer(trace), steps(trace), queue_depth(trace)]
        return _Together(parts, list(dict.fromkeys(n for part in parts for n in part.notes)))

    def figures(self, tables: Tables) -> dict[str, int]:
        queues = QueueQuestion().figures(tables)
        wanted = ("starved_ns", "communication_ns")
        return StepsQuestion().figures(tables) | {key: queues[key] for key in wanted}


def write_ranks_report(
    folder: str,
    path: str,
    wanted: Sequence[int] = (),
    workers: int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> RanksReport:
    """Every rank is compared, and a few are shown in full, one in memory at a time."""
    report = ask_ranks(folder, _Overview(), workers=workers, on_progress=on_progress)
    detailed = _detailed(report, wanted)
    files = {os.path.basename(file): file for file in rank_paths(folder)[0]}
    budget = Budget().shared_by(len(detailed))
    views = [
        view_of(read_timeline(files[rank.file], keep_args=False), budget, _title(report, rank))
        for rank in detailed
    ]
    summary = counted(len({rank.rank for rank in report.ranks}), "rank")
    if len(detailed) < len(report.ranks):
        summary += f" · {len(detailed)} shown in full; choose others with --rank"
    grids = grids_of(replace(report, row_limit=10))
    job = Job(summary, _findings(report), grids, _chart(report.ranks), report.notes)
    write_page(path, folder, views, job)
    return report


def _detailed(report: RanksReport, wanted: Sequence[int]) -> list[Rank]:
    """Unless told which: those longest outside collectives, and the shortest to compare with."""
    if not wanted:
        ranked = sorted(report.ranks, key=lambda rank: -rank.figures[OUTSIDE])
        return [*ranked[:-1][: _DETAILED_RANKS - 1], ranked[-1]]
    numbers = [rank.rank for rank in report.ranks]
    if missing := [number for number in wanted if number not in numbers]:
        raise ArgumentError(
            f"the folder has no rank {missing[0]}; its ranks run from {numbers[0]} to {numbers[-1]}"
        )
    return [report.ranks[numbers.index(number)] for number in dict.fromkeys(wanted)]


def _title(report: RanksReport, rank: Rank) -> str:
    repeated = sum(other.rank == rank.rank for other in report.ranks) > 1
    slowest = report.straggler is not None and report.straggler.rank == rank.rank
    return f"Rank {rank.rank}" + f", {rank.file}" * repeated + " (straggler)" * slowest


def _findings(report: RanksReport) -> list[Finding]:
    if (slowest := report.straggler) is None:
        return []
    time, excess = slowest.outside_collectives_ns, slowest.excess_ns
    share = percent(excess, time - excess)
    sentence = (
        f"Rank {slowest.rank} is the straggler: it spent {share} longer outside collectives than "
        "the others' median."
    )
    over = counted(slowest.steps, "step") if slowest.steps else "its trace"
    detail = f"That is {format_time(excess)} more, of {format_time(time)} over {over}."
    beyond = _beyond_the_others(report, slowest.rank)
    if beyond:
        detail += " Where its self time most exceeds the others' mean, over the whole trace:"
    evidence = [Evidence(name, ns, beyond.total()) for name, ns in beyond.most_common(3)]
    return [Finding(share, sentence, detail, evidence)]


def _beyond_the_others(report: RanksReport, slowest: int) -> Counter[str]:
    own: Counter[str] = Counter()
    others: Counter[str] = Counter()
    for rank in report.ranks:
        (own if rank.rank == slowest else others).update(report.question.items(rank.tables))
    count = len({rank.rank for rank in report.ranks}) - 1
    return own - Counter({name: ns // count for name, ns in others.items()})


def _chart(ranks: Sequence[Rank]) -> dict[str, object]:
    stepped = any(rank.figures["steps"] for rank in ranks)
    parts = STEP_PARTS if stepped else {"Outside collectives": OUTSIDE}
    return {
        "labels": [str(rank.rank) for rank in ranks],
        "parts": {title: [rank.figures[key] for rank in ranks] for title, key in parts.items()},
    }
