"""`tickline export`"""

import argparse
import sys

from tickline._analysis.cut import Cut
from tickline._cli.asking import print_notes
from tickline._cli.progress import ProgressBar
from tickline._export import check_output, size_warning, write_export
from tickline._load import read_merged
from tickline._model.errors import ArgumentError
from tickline._text.cells import printable
from tickline._text.units import parse_time


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A time has a unit, as in 1.5s or 20us, and counts from the first event."
    add = parser.add_argument
    add("traces", nargs="+", metavar="TRACE", help="files or folders of ranks; several are merged")
    add(
        "-o", "--output", required=True, metavar="FILE", help="a .json[.gz], .pftrace or .html file"
    )
    add("--step", type=int, metavar="N", help="keep this step and the device work it launched")
    add("--from", type=_time, dest="start", metavar="T", help="keep what ends after this time")
    add("--to", type=_time, dest="end", metavar="T", help="keep what starts before this time")
    add("--min-duration", type=_time, metavar="T", help="keep the spans that last this long")


def execute(arguments: argparse.Namespace) -> int:
    check_output(arguments.output)
    cut = Cut(arguments.step, arguments.start, arguments.end, arguments.min_duration)
    with ProgressBar() as bar:
        whole = read_merged(arguments.traces, bar.for_file)
    part = write_export(whole, arguments.output, cut)
    share = f"{len(part.spans):,}" + (f" of {len(whole.spans):,}" if cut != Cut() else "")
    print(printable(f"Wrote {share} spans to {arguments.output}"), file=sys.stderr)
    print_notes(part.notes)
    if warning := size_warning(part, arguments.output):
        print(f"Warning: {warning}", file=sys.stderr)
    return 0


def _time(text: str) -> int:
    try:
        return parse_time(text)
    except ArgumentError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
