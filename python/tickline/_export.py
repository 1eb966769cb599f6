"""Writes a trace in the format that its suffix names."""

import os
import warnings
from collections.abc import Sequence

import numpy as np

from tickline._analysis.cut import Cut, apply_cut
from tickline._analysis.merge import merge
from tickline._export_whole import depth_series, too_large_to_view
from tickline._formats.chrome_header import rank_in
from tickline._formats.chrome_writer import write_chrome_trace
from tickline._formats.output import check_writable, write_whole
from tickline._formats.perfetto_writer import without_foreign, write_perfetto_trace
from tickline._formats.rank_folder import assign_ranks
from tickline._formats.series import Series
from tickline._model.errors import ArgumentError, TicklineWarning
from tickline._model.paths import StrPath
from tickline._model.trace import Timeline, Trace, timeline_of
from tickline._report.extra import check_extra
from tickline._text.units import parse_time

_SUFFIXES = (".json", ".json.gz", ".pftrace", ".pftrace.gz", ".html")


def export(
    trace: Trace | Sequence[Trace],
    path: StrPath,
    *,
    step: int | None = None,
    start: str | None = None,
    end: str | None = None,
    min_duration: str | None = None,
) -> None:
    """Write `trace` to `path`: `.json` is Chrome's format, `.pftrace` Perfetto's, `.html` a report.

    `.json.gz` and `.pftrace.gz` are compressed.
    Several traces are merged onto one clock. The keywords keep one step, a window or the longer
    spans. A time has a unit, as in "1.5s" or "20us", and counts from the first event.
    """
    check_output(path)
    times = (None if time is None else parse_time(str(time)) for time in (start, end, min_duration))
    cut = Cut(step, *times)
    if message := size_warning(write_export(_as_one(trace), path, cut), path):
        warnings.warn(message, TicklineWarning, stacklevel=2)


def check_output(path: StrPath) -> None:
    if not _ends_in(path, *_SUFFIXES):
        raise ArgumentError(
            f"cannot tell the format of {os.fspath(path)!r}: "
            f"end it in {', '.join(_SUFFIXES[:-1])} or {_SUFFIXES[-1]}"
        )
    check_writable(path)
    if is_report(path):
        check_extra()


def is_report(path: StrPath) -> bool:
    return _ends_in(path, ".html")


def _ends_in(path: StrPath, *suffixes: str) -> bool:
    return os.fspath(path).lower().endswith(suffixes)


def write_export(timeline: Timeline, path: StrPath, cut: Cut) -> Timeline:
    """Returns the part that was written."""
    part = apply_cut(timeline, cut)
    if is_report(path):
        from tickline._report.page import write_report

        write_report(part, path)
        return part
    # Depth comes from the whole trace, since a task that was cut away still waited in its queue.
    depths = depth_series(timeline)
    if cut.is_in_time:
        depths = [_between(series, *part.extent(overlays=False)) for series in depths]
    write = write_chrome_trace
    if _ends_in(path, ".pftrace", ".pftrace.gz"):
        part, write = without_foreign(part), write_perfetto_trace
    with write_whole(path) as file:
        write(part, depths, file)
    return part


def size_warning(timeline: Timeline, path: StrPath) -> str | None:
    return None if is_report(path) else too_large_to_view(timeline)


def _as_one(traces: Trace | Sequence[Trace]) -> Timeline:
    if not isinstance(traces, list | tuple):
        return timeline_of(traces)  # type: ignore[arg-type]
    parts = list(map(timeline_of, traces))
    if not parts:
        raise ArgumentError("there is no trace to export: the list is empty")
    if len(parts) == 1:
        return parts[0]
    names = [f"trace {index}" for index in range(len(parts))]
    return merge(parts, names, *assign_ranks(names, [rank_in(part.metadata) for part in parts]))


def _between(series: Series, start: int, end: int) -> Series:
    """The value in force at `start` is carried up to it."""
    first, last = np.searchsorted(series.times, [start, end], side="right")
    kept = slice(max(first - 1, 0), last)
    return series._replace(times=np.maximum(series.times[kept], start), values=series.values[kept])
