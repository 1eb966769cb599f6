"""`tickline diff`"""

import argparse
import sys

from tickline._analysis.diff.report import diff, diff_text
from tickline._cli.printing import show, show_json
from tickline._cli.progress import ProgressBar
from tickline._io.opening import open_path, read_merged
from tickline._model.trace import Trace
from tickline._text.terminal import width_of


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
        baseline, candidate = (Trace(read_merged([open_path(x)], bar.for_file)) for x in paths)
    if arguments.json:
        show_json(diff(baseline, candidate).to_dict())
    else:
        show(diff_text(baseline, candidate, arguments.rows, width_of(sys.stdout)))
    return 0
