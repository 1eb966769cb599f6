"""`tickline diff`"""

import argparse
import io
import json
import sys
from dataclasses import replace

from tickline._analysis.diff import diff
from tickline._cli.progress import ProgressBar
from tickline._load import read_merged
from tickline._model.trace import Trace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", metavar="A", help="the trace from before the change")
    parser.add_argument("candidate", metavar="B", help="the trace from after it")
    parser.add_argument(
        "--rows", type=int, default=30, metavar="N", help="-1 shows all (default: %(default)s)"
    )
    parser.add_argument("--json", action="store_true", help="print every row as JSON")


def execute(arguments: argparse.Namespace) -> int:
    with ProgressBar() as bar:
        paths = arguments.baseline, arguments.candidate
        result = diff(*(Trace(read_merged([path], bar.for_file)) for path in paths))
    result = replace(result, row_limit=arguments.rows)
    show(json.dumps(result.to_dict(), allow_nan=False) if arguments.json else str(result))
    return 0


def show(text: str) -> None:
    """Print, even names that the terminal's encoding lacks."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    print(text, flush=True)
