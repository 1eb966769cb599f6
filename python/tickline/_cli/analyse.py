"""The command of each analysis in _analysis/registry.py."""

from __future__ import annotations

import argparse
import sys
from contextlib import nullcontext
from dataclasses import fields, replace

from tickline._analysis.base import Analysis
from tickline._analysis.result import Result
from tickline._analysis.run import Run
from tickline._cli.printing import show, show_json, tell_notes
from tickline._cli.progress import ProgressBar
from tickline._io.opening import Opened, open_path
from tickline._model.errors import ArgumentError
from tickline._text.spreadsheet import to_csv
from tickline._text.terminal import width_of

TRACE_HELP = "a trace file, a capture folder or a folder of ranks"


class AnalysisCommand:
    def __init__(self, kind: type[Analysis]) -> None:
        self._kind = kind

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("trace", metavar="TRACE", help=TRACE_HELP)
        add("--raw", action="store_true", help="keep names as written, and fold or hide no span")
        add_graphs_option(parser)
        form = parser.add_mutually_exclusive_group()
        form.add_argument("--json", action="store_true", help="print every row as JSON")
        form.add_argument("--csv", action="store_true", help="print the main table's rows as CSV")
        add = parser.add_mutually_exclusive_group().add_argument
        add(
            "--workers",
            type=positive_count,
            metavar="N",
            help="analyse N ranks at a time (default: one for each core)",
        )
        add("--scheduler", metavar="ADDRESS", help="analyse ranks on this Dask cluster")
        self._kind.add_options(parser)

    def execute(self, arguments: argparse.Namespace) -> int:
        options = {field.name for field in fields(self._kind)} & vars(arguments).keys()
        analysis = self._kind(**{name: getattr(arguments, name) for name in options})
        opened = open_path(arguments.trace).with_graphs(arguments.graphs)
        with ProgressBar() as bar:
            ask = _ask_ranks if opened.has_ranks and analysis.combining() else _ask_together
            result = ask(opened, analysis, arguments, bar)
        if arguments.json:
            show_json(result.to_dict())
        elif arguments.csv:
            show(to_csv(result.to_dict()[result._main_table]), end="")
            tell_notes(result.notes)
        else:
            show(analysis.render(result, width_of(sys.stdout)).rstrip("\n"))
        return 0


def _ask_together(
    opened: Opened, analysis: Analysis, arguments: argparse.Namespace, bar: ProgressBar
) -> Result:
    if arguments.scheduler is not None and opened.has_ranks:
        raise ArgumentError("--scheduler cannot be used here, since the ranks are read together")
    if arguments.scheduler is not None:
        raise ArgumentError(
            f"--scheduler shares out the ranks of a folder, and {opened.path!r} is not one"
        )
    analysis = replace(analysis, is_printed=not (arguments.json or arguments.csv))
    progress = bar.for_file(opened.path)
    return analysis.answer(
        Run(opened.windows(keep_args=analysis.needs_arguments, on_progress=progress))
    )


def _ask_ranks(
    opened: Opened, analysis: Analysis, arguments: argparse.Namespace, bar: ProgressBar
) -> Result:
    # Imported here, so that the answer for one file does not wait for multiprocessing to load.
    from tickline._ranks.cluster import connect
    from tickline._ranks.fan_out import ask_ranks, combined

    with nullcontext() if arguments.scheduler is None else connect(arguments.scheduler) as client:
        report = ask_ranks(
            opened,
            analysis,
            client=client,
            workers=arguments.workers,
            on_progress=lambda done, total: bar.update("Analysing ranks", done, total),
        )
    return combined(report)


def add_graphs_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--graphs",
        metavar="FILE",
        help="a trace or folder of graph capture, which has the operators behind replayed graphs",
    )


def positive_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
