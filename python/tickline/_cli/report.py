"""`tickline report`"""

import argparse
from functools import partial

from tickline._cli.analyse import TRACE_HELP, add_graphs_option, positive_count
from tickline._cli.printing import tell, tell_notes
from tickline._cli.progress import ProgressBar
from tickline._io.export import check_output
from tickline._io.formats import REPORT
from tickline._io.opening import open_path
from tickline._model.errors import ArgumentError
from tickline._report.page import write_report

_MOST_RANKS = 8  # they share the page's size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("trace", metavar="TRACE", help=TRACE_HELP)
    add("-o", "--output", required=True, metavar="FILE", help="ends in .html")
    add(
        "--rank",
        type=int,
        action="append",
        default=[],
        metavar="N",
        help="show this rank in full; may be repeated (default: the slowest and the fastest)",
    )
    add("--workers", type=positive_count, metavar="N", help="analyse N ranks at a time")
    add_graphs_option(parser)


def execute(arguments: argparse.Namespace) -> int:
    output = arguments.output
    if not output.lower().endswith(REPORT.suffixes):
        raise ArgumentError(f"a report is a web page, so end {output!r} in .html")
    if len(set(arguments.rank)) > _MOST_RANKS:
        raise ArgumentError(f"a page shows at most {_MOST_RANKS} ranks in full; name fewer")
    check_output(output)
    opened = open_path(arguments.trace).with_graphs(arguments.graphs)
    with ProgressBar() as bar:
        if opened.has_ranks:
            # Imported here, so that the report of one file does not wait for multiprocessing.
            from tickline._report.ranks import write_ranks_report

            progress = partial(bar.update, "Analysing ranks")
            ranks = write_ranks_report(opened, output, arguments.rank, arguments.workers, progress)
            notes = ranks.notes
        elif arguments.rank:
            raise ArgumentError(
                f"--rank picks from a folder of ranks, and {opened.path!r} is not one"
            )
        else:
            notes = write_report(opened.traces[0], output, opened.path, bar.for_file(opened.path))
    tell(f"Wrote {output}")
    tell_notes(notes)
    return 0
