"""`tickline export`"""

import argparse

from tickline._cli.analyse import add_graphs_option
from tickline._cli.printing import tell, tell_notes
from tickline._cli.progress import ProgressBar
from tickline._io.export import check_output, write_export
from tickline._io.formats import export_suffixes
from tickline._io.opening import open_path, read_merged
from tickline._model.errors import ArgumentError
from tickline._text.units import parse_time
from tickline._transform.cut import WHOLE, Cut


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A time has a unit, as in 1.5s or 20us, and counts from the first event."
    add = parser.add_argument
    add("traces", nargs="+", metavar="TRACE", help="files or folders of ranks; several are merged")
    add("-o", "--output", required=True, metavar="FILE", help=f"ends in {export_suffixes()}")
    add("--step", type=int, metavar="N", help="keep this step and the device work it launched")
    add("--from", type=_time, dest="start", metavar="T", help="keep what ends after this time")
    add("--to", type=_time, dest="end", metavar="T", help="keep what starts before this time")
    add("--min-duration", type=_time, metavar="T", help="keep the spans that last this long")
    add_graphs_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    chosen = check_output(arguments.output)
    cut = Cut(arguments.step, arguments.start, arguments.end, arguments.min_duration)
    with ProgressBar() as bar:
        inputs = [open_path(path).with_graphs(arguments.graphs) for path in arguments.traces]
        whole = read_merged(inputs, bar.for_file)
    part, warning = write_export(whole, arguments.output, chosen, cut)
    out_of = "" if cut == WHOLE else f" of {len(whole.spans):,}"
    tell(f"Wrote {len(part.spans):,}{out_of} spans to {arguments.output}")
    tell_notes(part.notes, warning)
    return 0


def _time(text: str) -> int:
    try:
        return parse_time(text)
    except ArgumentError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
