"""The table of rates, for one trace or for the ranks of a job together."""

from collections import defaultdict
from collections.abc import Sequence

from tickline._analysis.result import Record
from tickline._analysis.summary.groupings import spell_shapes
from tickline._text.grid import Grid
from tickline._text.phrases import percent
from tickline._text.units import format_bytes, format_time

_HEADERS = ["Operator and shapes", "Calls", "Time", "FLOPs", "Bytes", "FLOP/s", "GB/s"]
_UNKNOWN = "-"


def spell_operator(name: str, shapes: Sequence[Sequence[int]]) -> str:
    return f"{name} {spell_shapes(shapes)}".rstrip()


def rate_blocks(
    rows: Sequence[Record],
    coverage: Sequence[Record],
    limit: int,
    unit: str | None,
    *,
    keeps_order: bool = False,
) -> list[Grid | str]:
    """`rows` and `coverage` are the JSON records of one rank or of many."""
    alike: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for row in rows:
        if row["flops"] is not None:
            alike[spell_operator(row["name"], row["shapes"]), str(row["shapes"])].append(row)
    if not alike:
        return []
    groups = list(alike.items())
    if not keeps_order:
        groups.sort(key=lambda group: (-_sum(group[1], "timed_ns"), -_sum(group[1], "flops")))
    peaks = ", ".join(sorted({entry["peak"] for entry in coverage if entry["peak"]}))
    headers = [*_HEADERS, "Roofline", "Bound"] if peaks else _HEADERS
    cells = [[name, *_cells(parts, unit)][: len(headers)] for (name, _), parts in groups]
    title = "Work and rates" + (", over all ranks" if len(coverage) > 1 else "")
    sentence = _coverage_sentence(coverage, unit)
    if peaks:
        sentence += f" The roofline is that of {peaks}."
    return [Grid(title, headers, cells).top(limit), sentence]


def _cells(rows: Sequence[Record], unit: str | None) -> list[str]:
    timed = [row for row in rows if row["timed_ns"]]
    time = _sum(timed, "timed_ns")

    def mean(key: str) -> float:
        return float(sum(row[key] * row["timed_ns"] for row in timed) / time)

    work = [_with_prefix(_sum(rows, "flops")), format_bytes(_sum(rows, "bytes"))]
    calls = f"{_sum(rows, 'counted_calls'):,}"
    if not timed:
        return [calls, _UNKNOWN, *work, *[_UNKNOWN] * 4]
    rates = [_with_prefix(mean("flops_per_s")), f"{mean('gb_per_s'):,.1f}"]
    bounds = {row["bound"] for row in timed}
    roofline = [_UNKNOWN, _UNKNOWN]
    if None not in bounds:
        bound = "both" if len(bounds) > 1 else bounds.pop()
        roofline = [percent(mean("roofline_share"), 1), bound]
    return [calls, format_time(time, unit), *work, *rates, *roofline]


def _coverage_sentence(coverage: Sequence[Record], unit: str | None) -> str:
    on_device = [entry for entry in coverage if entry["side"] == "device"]
    covered, total = (_sum(on_device or coverage, key) for key in ("covered_ns", "total_ns"))
    if not total:
        return "There are no rates, because the trace does not hold the time of this work."
    whole = "the device's time" if on_device else "the operators' time on the host"
    times = f"{format_time(covered, unit)} of {format_time(total, unit)}"
    return f"The rates cover {percent(covered, total)} of {whole} ({times})."


def _sum(rows: Sequence[Record], key: str) -> int:
    return sum(row[key] or 0 for row in rows)


def _with_prefix(number: float) -> str:
    for power, prefix in ((15, "P"), (12, "T"), (9, "G"), (6, "M"), (3, "k")):
        if number >= 10**power:
            return f"{number / 10**power:.1f}{prefix}"
    return f"{number:.0f}"
