"""What the commands that analyse a trace have in common."""

from __future__ import annotations

import argparse
import io
import json
import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext

from tickline._analysis.result import Result
from tickline._cli.progress import ProgressBar
from tickline._load import is_rank_folder
from tickline._model.errors import ArgumentError
from tickline._model.notes import Note
from tickline._ranks.questions import Question
from tickline._text.grid import note_lines
from tickline._text.spreadsheet import to_csv


def add_common_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "trace", metavar="TRACE", help="a trace file, a capture folder or a folder of ranks"
    )
    parser.add_argument(
        "--raw", action="store_true", help="fold, hide, demangle and group no names"
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print every row as JSON")
    form.add_argument("--csv", action="store_true", help="print the main table's rows as CSV")
    place = parser.add_mutually_exclusive_group()
    place.add_argument(
        "--workers",
        type=positive_count,
        metavar="N",
        help="analyse N ranks at a time (default: one a core)",
    )
    place.add_argument("--scheduler", metavar="ADDRESS", help="analyse ranks on this Dask cluster")


def ask(
    arguments: argparse.Namespace, question: Question, render: Callable[[Result], str] = str
) -> int:
    """Answer the question and print the answer in the form that was asked for."""
    with ProgressBar() as bar:
        answer = _ask_folder if is_rank_folder(arguments.trace) else _ask_file
        result = answer(arguments, question, bar)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments.json:
        print(json.dumps(result.to_dict(), allow_nan=False))
    elif arguments.csv:
        sys.stdout.write(to_csv(result.to_dict()[result._main_table]))
        print_notes(result.notes)
    else:
        print(render(result).rstrip("\n"))
    return 0


def print_notes(notes: Iterable[Note]) -> None:
    for line in note_lines(notes):
        print(line, file=sys.stderr)


def _ask_file(arguments: argparse.Namespace, question: Question, bar: ProgressBar) -> Result:
    path = arguments.trace
    if arguments.scheduler is not None:
        raise ArgumentError(
            f"--scheduler shares out the ranks of a folder, and {path!r} is not one"
        )
    return question.answer_path(path, bar.for_file(path))


def _ask_folder(arguments: argparse.Namespace, question: Question, bar: ProgressBar) -> Result:
    # Imported here, so that the answer for one file does not wait for multiprocessing to load.
    from tickline._ranks.cluster import connect
    from tickline._ranks.folder import ask_ranks

    with nullcontext() if arguments.scheduler is None else connect(arguments.scheduler) as client:
        return ask_ranks(
            arguments.trace,
            question,
            client=client,
            workers=arguments.workers,
            on_progress=lambda done, total: bar.update("Analysing ranks", done, total),
        )


def positive_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
