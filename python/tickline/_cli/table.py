"""`tickline table`"""

import argparse
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

from tickline._analysis.result import Result
from tickline._analysis.summary import Summary
from tickline._analysis.torch_table import sorted_rows
from tickline._cli.asking import add_common_arguments, ask
from tickline._ranks.questions import TableQuestion
from tickline._text.units import TIME_UNITS

if TYPE_CHECKING:
    from tickline._ranks.report import RanksReport


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_common_arguments(parser)
    parser.add_argument(
        "--sort-by",
        default="self_cpu_time_total",
        metavar="KEY",
        help="one of torch.profiler's keys, such as device_time_total (default: %(default)s)",
    )
    parser.add_argument("--time-unit", choices=TIME_UNITS, help="one unit for every time")
    parser.add_argument(
        "--rows", type=int, default=30, metavar="N", help="-1 shows all (default: %(default)s)"
    )


def execute(arguments: argparse.Namespace) -> int:
    sorted_rows([], arguments.sort_by)  # a bad key fails now, not after a long load
    question = TableQuestion(arguments.raw, arguments.sort_by)
    return ask(arguments, question, partial(_render, arguments.rows, arguments.time_unit))


def _render(rows: int, time_unit: str | None, result: Result) -> str:
    if not isinstance(result, Summary):
        return str(replace(cast("RanksReport", result), row_limit=rows, time_unit=time_unit))
    table = result.table(row_limit=rows, time_unit=time_unit)
    if 0 <= rows < len(result):
        table += f"Showing {rows:,} of {len(result):,} rows; --rows -1 shows all."
    return table
