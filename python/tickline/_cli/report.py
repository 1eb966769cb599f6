"""`tickline report`"""

import argparse
import sys
from functools import partial

from tickline._cli.asking import positive_count, print_notes
from tickline._cli.progress import ProgressBar
from tickline._formats.output import check_writable
from tickline._load import is_rank_folder, read_timeline
from tickline._model.errors import ArgumentError
from tickline._report.extra import check_extra
from tickline._report.page import write_report
from tickline._text.cells import printable

_MOST_RANKS = 8  # they share the page's size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("trace", metavar="TRACE", help="a trace file, a capture folder or a folder of ranks")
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


def execute(arguments: argparse.Namespace) -> int:
    source, output = arguments.trace, arguments.output
    if not output.lower().endswith(".html"):
        raise ArgumentError(f"a report is a web page, so end {output!r} in .html")
    if len(set(arguments.rank)) > _MOST_RANKS:
        raise ArgumentError(f"a page shows at most {_MOST_RANKS} ranks in full; name fewer")
    check_writable(output)
    check_extra()
    with ProgressBar() as bar:
        if is_rank_folder(source):
            # Imported here, so that the report of one file does not wait for multiprocessing.
            from tickline._ranks.overview import write_ranks_report

            progress = partial(bar.update, "Analysing ranks")
            ranks = write_ranks_report(source, output, arguments.rank, arguments.workers, progress)
            notes = ranks.notes
        elif arguments.rank:
            raise ArgumentError(f"--rank picks from a folder of ranks, and {source!r} is not one")
        else:
            timeline = read_timeline(source, keep_args=False, on_progress=bar.for_file(source))
            write_report(timeline, output, source)
            notes = timeline.notes
    print(printable(f"Wrote {output}"), file=sys.stderr)
    print_notes(notes)
    return 0
