"""A summary laid out as torch.profiler lays out its table."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

from tickline._analysis.costs import SpanCosts
from tickline._analysis.rows import COST_NAMES, Row
from tickline._model.errors import SortKeyError, TicklineWarning
from tickline._model.notes import Note
from tickline._text.cells import display_width, pad, printable, shorten_all
from tickline._text.grid import note_lines
from tickline._text.units import TIME_UNITS, format_bytes, format_share, format_time

SORT_KEYS = (
    "self_cpu_time_total",
    "cpu_time_total",
    "cpu_time",
    "self_device_time_total",
    "device_time_total",
    "device_time",
    "self_cpu_memory_usage",
    "cpu_memory_usage",
    "self_device_memory_usage",
    "device_memory_usage",
    "self_thread_ns",
    "thread_ns",
    "count",
    "flops",
    "key",
)
_OTHER_SORT_KEYS = (*COST_NAMES, "input_shapes", "overload_name", "stack", "node_id", "scope")
_ALWAYS_SHOWN = ("count", "total_ns", "self_ns", "device_ns")
_NUMBER_WIDTH = 12
_GUTTER = "  "
_NOTHING_RECORDED = "No spans were recorded."


class TableContext(NamedTuple):
    """What a table says beyond its rows."""

    notes: Sequence[Note] = ()
    optional_costs: Sequence[str] = ()
    steps: Sequence[int] = ()

    @classmethod
    def of(cls, costs: SpanCosts) -> TableContext:
        steps = costs.timeline.metadata.get("profiled_steps")
        return cls(
            costs.timeline.notes,
            [name for name in costs.columns if name not in _ALWAYS_SHOWN],
            steps if isinstance(steps, list) and all(type(s) is int for s in steps) else (),
        )


class Layout(NamedTuple):
    """The arguments of `table()`."""

    sort_by: str | None
    row_limit: int
    max_src_width: int | None
    max_name_width: int | None
    max_shapes_width: int | None
    header: str | None
    top_level_only: bool
    time_unit: str | None


class _Column(NamedTuple):
    title: str
    cell: Callable[[Row], str]
    width: int = _NUMBER_WIDTH
    left: bool = False


def sorted_rows(rows: Sequence[Row], sort_by: str | None) -> list[Row]:
    """Largest first. As in torch, a key may name a kind of device in place of `device`."""
    if sort_by is None:
        return list(rows)
    key = str(sort_by)
    for device in ("cuda", "xpu", "privateuse1"):
        key = key.replace(device, "device")
    if key not in SORT_KEYS + _OTHER_SORT_KEYS:
        raise SortKeyError(f"cannot sort by {sort_by!r}; use one of: {', '.join(SORT_KEYS)}")
    return sorted(rows, key=attrgetter(key), reverse=True)


def render_table(rows: Sequence[Row], context: TableContext, layout: Layout) -> str:
    shown = sorted_rows(rows, layout.sort_by)
    unit = _checked_unit(layout.time_unit)
    if not rows:
        explained = any(note.code == "empty" for note in context.notes)
        return _join([_NOTHING_RECORDED] * (not explained) + note_lines(context.notes))
    if layout.top_level_only:
        shown = [row for row in shown if row.cpu_parent is None]
    if layout.row_limit >= 0:
        shown = shown[: layout.row_limit]

    host_ns = sum(row.self_ns for row in rows if row.side == "host")
    device_ns = sum(row.self_device_ns for row in rows if row.side == "device")
    on_device = any(row.self_device_ns > 0 for row in rows)
    columns = [
        *_name_columns(rows, shown, layout.max_name_width),
        *_host_columns(host_ns, unit, "thread_ns" in context.optional_costs),
        *(_device_columns(device_ns, unit) if on_device else ()),
        *(_memory_columns(rows) if "cpu_memory_usage" in context.optional_costs else ()),
        _Column("# of Calls", lambda row: str(row.count)),
        *_shape_columns(rows, layout.max_shapes_width),
        *_flop_columns(rows),
    ]
    footer = [f"Self CPU time total: {format_time(host_ns, unit)}"]
    if on_device:
        footer.append(f"Self CUDA time total: {format_time(device_ns, unit)}")
    if context.steps:
        footer.append(f"Steps: {_ranges(context.steps)}")
    body = _body(columns, shown, _stack_width(rows, layout.max_src_width), layout)
    return _join([*body, *footer, *note_lines(context.notes)])


def _join(lines: Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _checked_unit(unit: str | None) -> str | None:
    if unit is None or unit in TIME_UNITS:
        return unit
    message = f"time_unit must be 's', 'ms' or 'us', not {unit!r}; picking a unit for each value"
    warnings.warn(message, TicklineWarning, stacklevel=4)
    return None


def _body(columns: list[_Column], rows: list[Row], stack_width: int, layout: Layout) -> list[str]:
    def frame(text: str) -> str:
        text = printable(text)
        return text if len(text) <= stack_width else "..." + text[3 - stack_width :]

    def line(cells: Sequence[str]) -> str:
        return "".join(
            pad(cell, column.width, left=column.left) + _GUTTER
            for cell, column in zip(cells, columns, strict=True)
        )

    if stack_width:
        source = _Column(
            "Source Location", lambda r: frame("".join(r.stack[:1])), stack_width, True
        )
        columns = [*columns, source]
    rule = line(["-" * column.width for column in columns])
    lines = []
    banners = [layout.header, "Top-level events only" if layout.top_level_only else None]
    for banner in banners:
        if banner is not None:
            lines += ["=" * (len(rule) - len(_GUTTER)), banner]
    lines += [rule, line([column.title for column in columns]), rule]
    for row in rows:
        lines.append(line([column.cell(row) for column in columns]))
        if stack_width:
            blanks = [""] * (len(columns) - 1)
            lines += [line([*blanks, frame(entry)]) for entry in (*row.stack[1:], "")]
    return [*lines, rule]


def _fit(texts: Sequence[str], limit: int | None) -> int:
    width = max(display_width(printable(text)) for text in texts) + 4
    return width if limit is None else min(width, limit)


def _name_columns(rows: Sequence[Row], shown: Sequence[Row], limit: int | None) -> list[_Column]:
    width = _fit([row.key for row in rows], limit)
    names = shorten_all((name for row in shown for name in (row.key, row.overload_name)), limit)
    columns = [_Column("Name", lambda row: names[row.key], width)]
    if any(row.overload_name for row in rows):
        columns.append(_Column("Overload Name", lambda row: names[row.overload_name], width))
    return columns


def _host_columns(whole: int, unit: str | None, thread_time: bool) -> list[_Column]:
    def own(row: Row) -> int:
        return row.self_ns if row.side == "host" else 0

    def total(row: Row) -> int:
        return row.total_ns if row.side == "host" else 0

    columns = [
        _Column("Self CPU %", lambda row: format_share(own(row), whole)),
        _Column("Self CPU", lambda row: format_time(own(row), unit)),
        _Column("CPU total %", lambda r: "0" if r.is_async else format_share(total(r), whole)),
        _Column("CPU total", lambda row: format_time(total(row), unit)),
        _Column("CPU time avg", lambda row: format_time(total(row) / (row.count or 1), unit)),
    ]
    if thread_time:
        columns += [
            _Column("Self on-CPU", lambda row: format_time(row.self_thread_ns, unit)),
            _Column("On-CPU total", lambda row: format_time(row.thread_ns, unit)),
        ]
    return columns


def _device_columns(whole: int, unit: str | None) -> list[_Column]:
    return [
        _Column("Self CUDA", lambda row: format_time(row.self_device_ns, unit)),
        _Column("Self CUDA %", lambda row: format_share(row.self_device_ns, whole)),
        _Column("CUDA total", lambda row: format_time(row.device_ns, unit)),
        _Column("CUDA time avg", lambda row: format_time(row.device_ns / (row.count or 1), unit)),
    ]


def _memory_columns(rows: Sequence[Row]) -> list[_Column]:
    columns = [
        _Column("CPU Mem", lambda row: format_bytes(row.cpu_memory_usage)),
        _Column("Self CPU Mem", lambda row: format_bytes(row.self_cpu_memory_usage)),
    ]
    if any(row.self_device_memory_usage > 0 for row in rows):
        columns += [
            _Column("CUDA Mem", lambda row: format_bytes(row.device_memory_usage)),
            _Column("Self CUDA Mem", lambda row: format_bytes(row.self_device_memory_usage)),
        ]
    return columns


def _shape_columns(rows: Sequence[Row], limit: int | None) -> list[_Column]:
    if not any(row.input_shapes for row in rows):
        return []
    width = _fit([str(row.input_shapes) for row in rows], limit)
    return [_Column("Input Shapes", lambda row: str(row.input_shapes)[:width], width)]


def _flop_columns(rows: Sequence[Row]) -> list[_Column]:
    fewest = min((row.flops for row in rows if row.flops > 0), default=0)
    if not fewest:
        return []
    prefixes = ("", "K", "M", "G", "T", "P")
    power = min(int(math.log10(fewest) / 3), len(prefixes) - 1)
    return [
        _Column(
            f"Total {prefixes[power]}FLOPs",
            lambda row: f"{row.flops / 1000**power:.3f}" if row.flops > 0 else "--",
        )
    ]


def _stack_width(rows: Sequence[Row], limit: int | None) -> int:
    frames = [frame for row in rows for frame in row.stack]
    return _fit(frames, limit) if frames else 0


def _ranges(numbers: Sequence[int]) -> str:
    """[1, 2, 3, 7] reads as 1-3, 7."""
    members = set(numbers)
    firsts = sorted(number for number in members if number - 1 not in members)
    lasts = sorted(number for number in members if number + 1 not in members)
    return ", ".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
