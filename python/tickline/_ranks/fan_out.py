"""Asks one question of every rank in a folder."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tickline._analysis.base import Analysis
from tickline._analysis.combining import Job
from tickline._analysis.result import Result
from tickline._io.opening import Opened
from tickline._ranks.cluster import run_on_cluster
from tickline._ranks.local import run_locally
from tickline._ranks.reduce import reduce_ranks
from tickline._ranks.report import RanksReport


def combined(report: RanksReport) -> Result:
    """The job's answer: the report itself, unless its analysis combines ranks in its own way."""
    details = [(rank.rank, rank.details) for rank in report.ranks]
    own = report._combining.answer(Job(details, report._slowest, report.notes))
    return report if own is None else own


def ask_ranks(
    folder: Opened,
    analysis: Analysis,
    *,
    client: Any = None,
    workers: int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> RanksReport:
    """`on_progress` is told how many files are done, and how many there are."""
    files = [stored.path for stored in folder.traces]
    if client is None:
        outcomes = run_locally(folder.traces, analysis, workers)
    else:
        outcomes = run_on_cluster(folder.traces, analysis, client)
    by_file = {}
    for outcome in outcomes:
        by_file[outcome.file] = outcome
        if on_progress:
            on_progress(len(by_file), len(files))
    return reduce_ranks(folder, analysis, [by_file[file] for file in files])
