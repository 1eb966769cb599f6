"""Asks one question of every rank in a folder."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tickline._load import rank_paths
from tickline._model.notes import merge_notes
from tickline._ranks.cluster import run_on_cluster
from tickline._ranks.local import run_locally
from tickline._ranks.questions import Question
from tickline._ranks.reduce import reduce_ranks
from tickline._ranks.report import RanksReport


def ask_ranks(
    folder: str,
    question: Question,
    *,
    client: Any = None,
    workers: int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> RanksReport:
    """`on_progress` is told how many files are done, and of how many."""
    files, left_out = rank_paths(folder)
    if client is None:
        outcomes = run_locally(files, question, workers)
    else:
        outcomes = run_on_cluster(files, question, client)
    by_file = {}
    for outcome in outcomes:
        by_file[outcome.file] = outcome
        if on_progress:
            on_progress(len(by_file), len(files))
    report = reduce_ranks(folder, question, [by_file[file] for file in files])
    return replace(report, folder_notes=merge_notes([*left_out, *report.folder_notes]))
