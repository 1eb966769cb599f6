"""A summary laid out as torch.profiler lays out its table."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tickline._analysis.names import has_partial_rows
from tickline._analysis.summary.rows import Row
from tickline._analysis.summary.sorting import sorted_rows
from tickline._model.errors import TicklineWarning
from tickline._model.metadata import has_estimated_calls
from tickline._model.notes import Note
from tickline._model.trace import Timeline
from tickline._text.cells import display_width, pad, printable, room_for_marks, shorten_all
from tickline._text.grid import Grid, Prose, note_lines
from tickline._text.phrases import listed
from tickline._text.units import TIME_UNITS, format_bytes_as_torch, format_share, format_time

_ALWAYS_SHOWN = ("count", "total_ns", "self_ns", "device_ns")
_NUMBER_WIDTH = 12
_GUTTER = "  "
_LEAST_NAME_WIDTH = 28
# These follow from the other columns, so a narrow terminal leaves them out, in this order.
_DERIVED_COLUMNS = ("CPU total %", "CUDA time avg", "CPU time avg", "Self CUDA %", "Self CPU %")
NOTHING_RECORDED = "No spans were recorded."


class TableContext(NamedTuple):
    """What a table says beyond its rows."""

    notes: Sequence[Note] = ()
    optional_costs: Sequence[str] = ()
    steps: Sequence[int] = ()
    has_partial_rows: bool = False
    has_estimated_calls: bool = False
    overall: Overall | None = None  # if the summary has only the rows that are printed

    @classmethod
    def of(cls, timeline: Timeline, costs: Iterable[str]) -> TableContext:
        steps = timeline.metadata.get("profiled_steps")
        return cls(
            timeline.notes,
            [name for name in costs if name not in _ALWAYS_SHOWN],
            steps if isinstance(steps, list) and all(type(s) is int for s in steps) else (),
            has_partial_rows(timeline),
            has_estimated_calls(timeline.metadata),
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
    terminal_width: int | None = None  # where torch's layout is wider, a compact one is used

    @classmethod
    def of_command(
        cls, rows: int, time_unit: str | None, width: int | None, name_width: int = 55
    ) -> Layout:
        return cls(None, rows, 75, name_width, 80, None, False, time_unit, width)


class Overall(NamedTuple):
    """What the totals and the choice of columns take from all rows, whether shown or not."""

    rows: int
    host_ns: int
    device_ns: int
    has_device_time: bool
    has_device_memory: bool
    fewest_flops: int
    widest_name: int
    has_overloads: bool = False
    widest_shapes: int | None = None  # None where no row has any
    widest_frame: int | None = None

    @classmethod
    def of(cls, rows: Sequence[Row]) -> Overall:
        has_shapes = any(row.input_shapes for row in rows)
        frames = [frame for row in rows for frame in row.stack]
        return cls(
            rows=len(rows),
            host_ns=sum(row.self_ns for row in rows if row.side == "host"),
            device_ns=sum(row.self_device_ns for row in rows if row.side == "device"),
            has_device_time=any(row.self_device_ns > 0 for row in rows),
            has_device_memory=any(row.self_device_memory_usage > 0 for row in rows),
            fewest_flops=min((row.flops for row in rows if row.flops > 0), default=0),
            widest_name=widest([row._shown_name for row in rows]),
            has_overloads=any(row.overload_name for row in rows),
            widest_shapes=widest([str(row.input_shapes) for row in rows]) if has_shapes else None,
            widest_frame=widest(frames) if frames else None,
        )


class _Column(NamedTuple):
    title: str
    cell: Callable[[Row], str]
    width: int = _NUMBER_WIDTH
    left: bool = False


def render_table(rows: Sequence[Row], context: TableContext, layout: Layout) -> str:
    shown = sorted_rows(rows, layout.sort_by)
    if layout.top_level_only:
        shown = [row for row in shown if row.cpu_parent is None]
    if layout.row_limit >= 0:
        shown = shown[: layout.row_limit]
    overall = context.overall or (Overall.of(rows) if rows else None)
    unit = _checked_unit(layout.time_unit)
    if overall is None:
        lines = note_lines(context.notes)
        if not any(note.code == "empty" for note in context.notes):
            lines.insert(0, NOTHING_RECORDED)
        return _join([Prose(lines).fitted(layout.terminal_width)])

    host_ns, device_ns, on_device = overall.host_ns, overall.device_ns, overall.has_device_time
    columns = [
        *_name_columns(overall, shown, layout.max_name_width),
        *_host_columns(host_ns, unit, "thread_ns" in context.optional_costs),
        *(_coroutine_columns(unit) if "elapsed_ns" in context.optional_costs else ()),
        *(_device_columns(device_ns, unit) if on_device else ()),
        *(_memory_columns(overall) if "cpu_memory_usage" in context.optional_costs else ()),
        _Column("# of Calls", lambda row: str(row.count)),
        *_shape_columns(overall.widest_shapes, layout.max_shapes_width),
        *_flop_columns(overall.fewest_flops),
    ]
    if context.has_estimated_calls:
        columns = list(map(_with_uncounted_calls, columns))
    footer = [f"Self CPU time total: {format_time(host_ns, unit)}"]
    if on_device:
        footer.append(f"Self CUDA time total: {format_time(device_ns, unit)}")
    if context.steps:
        footer.append(f"Steps: {listed(context.steps)}")
    frame_width = overall.widest_frame
    stack_width = 0 if frame_width is None else _fit(frame_width, layout.max_src_width)
    body = _body(columns, shown, stack_width, layout)
    width = layout.terminal_width
    if width is not None and display_width(body[0]) > width:
        body = [_compact(columns, shown, width).fitted(width)]
    return _join([*body, Prose([*footer, *note_lines(context.notes)]).fitted(width)])


def _compact(columns: list[_Column], rows: list[Row], width: int) -> Grid:
    """The same cells without their padding, and without derived columns if room is still short."""
    others = columns[1:]
    for dropped in _DERIVED_COLUMNS:
        needed = sum(max(len(x.title), *(len(x.cell(row)) for row in rows), 0) + 2 for x in others)
        if width - needed < _LEAST_NAME_WIDTH:
            others = [column for column in others if column.title != dropped]
    cells = [[row._shown_name, *(column.cell(row) for column in others)] for row in rows]
    return Grid("", ["Name", *(column.title for column in others)], cells)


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


def widest(texts: Sequence[str]) -> int:
    """The columns that the widest of these takes in a terminal."""
    joined = "".join(texts)
    if joined.isascii() and joined.isprintable():
        return max(map(len, texts))
    return max(display_width(printable(text)) for text in texts)


def _fit(width: int, limit: int | None) -> int:
    return width + 4 if limit is None else min(width + 4, limit)


def _name_columns(overall: Overall, shown: Sequence[Row], limit: int | None) -> list[_Column]:
    texts = [name for row in shown for name in (row._shown_name, row.overload_name)]
    if limit is not None:
        limit = room_for_marks(texts, limit)
    width, names = _fit(overall.widest_name, limit), shorten_all(texts, limit)
    columns = [_Column("Name", lambda row: names[row._shown_name], width)]
    if overall.has_overloads:
        columns.append(_Column("Overload Name", lambda row: names[row.overload_name], width))
    return columns


def _with_uncounted_calls(column: _Column) -> _Column:
    """A time that is estimated from samples includes calls that were never counted."""

    def cell(row: Row) -> str:
        if row.is_partial and row.is_python_function and column.title.endswith("time avg"):
            return "--"
        return column.cell(row) + "+" * (row.is_partial and column.title == "# of Calls")

    return column._replace(cell=cell)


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


def _coroutine_columns(unit: str | None) -> list[_Column]:
    return [_Column("Start to end", lambda row: format_time(row.elapsed_ns, unit))]


def _device_columns(whole: int, unit: str | None) -> list[_Column]:
    return [
        _Column("Self CUDA", lambda row: format_time(row.self_device_ns, unit)),
        _Column("Self CUDA %", lambda row: format_share(row.self_device_ns, whole)),
        _Column("CUDA total", lambda row: format_time(row.device_ns, unit)),
        _Column("CUDA time avg", lambda row: format_time(row.device_ns / (row.count or 1), unit)),
    ]


def _memory_columns(overall: Overall) -> list[_Column]:
    columns = [
        _Column("CPU Mem", lambda row: format_bytes_as_torch(row.cpu_memory_usage)),
        _Column("Self CPU Mem", lambda row: format_bytes_as_torch(row.self_cpu_memory_usage)),
    ]
    if overall.has_device_memory:
        columns += [
            _Column("CUDA Mem", lambda row: format_bytes_as_torch(row.device_memory_usage)),
            _Column(
                "Self CUDA Mem", lambda row: format_bytes_as_torch(row.self_device_memory_usage)
            ),
        ]
    return columns


def _shape_columns(widest_shapes: int | None, limit: int | None) -> list[_Column]:
    if widest_shapes is None:
        return []
    width = _fit(widest_shapes, limit)
    return [_Column("Input Shapes", lambda row: str(row.input_shapes)[:width], width)]


def _flop_columns(fewest: int) -> list[_Column]:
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
