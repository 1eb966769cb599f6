"""Writes a trace, or a part of it, in the format that the file's suffix names."""

import warnings

import numpy as np

from tickline._analysis.queues.depth import depth_of
from tickline._analysis.tasks import find_queues
from tickline._io.event_details import Series
from tickline._io.formats import CHROME, Format, export_format
from tickline._io.output import check_writable
from tickline._model.errors import TicklineWarning
from tickline._model.lazy import import_named
from tickline._model.paths import StrPath
from tickline._model.trace import Timeline, Trace, timeline_of
from tickline._transform.cut import WHOLE, Cut, apply_cut

# Some hundreds of megabytes of JSON, which is where a viewer in a browser runs out of memory.
_EVENTS_A_VIEWER_HOLDS = 3_000_000


def check_output(path: StrPath) -> Format:
    """Raise now, before any slow work, if an export to `path` would fail."""
    chosen = export_format(path)
    check_writable(path)
    if chosen.check:
        import_named(chosen.check)()
    return chosen


def write_export(
    timeline: Timeline, path: StrPath, chosen: Format, cut: Cut = WHOLE
) -> tuple[Timeline, str | None]:
    """Returns the part that was written, and a warning if that is too large for a viewer."""
    part = apply_cut(timeline, cut)
    # Depth comes from the whole trace, since a task that was cut away still waited in its queue.
    depths = _depth_series(timeline) if chosen.is_for_viewer else []
    if cut.is_in_time:
        depths = [_between(series, *part.extent(overlays=False)) for series in depths]
    written = import_named(chosen.writer)(part, depths, path)
    return written, _size_warning(written) if chosen.is_for_viewer else None


def export_chrome_trace(trace: Trace, path: StrPath) -> None:
    """Write JSON whatever the suffix, as torch.profiler's method of this name does."""
    _, warning = write_export(timeline_of(trace), path, CHROME)
    if warning:
        warnings.warn(warning, TicklineWarning, stacklevel=3)


def _depth_series(timeline: Timeline) -> list[Series]:
    depths = ((queue, depth_of(queue.tasks)) for queue in find_queues(timeline))
    return [Series(queue.name, queue.process, depth.times, depth.depths) for queue, depth in depths]


def _between(series: Series, start: int, end: int) -> Series:
    """The part of a series in a window. It begins with the value that held at `start`."""
    first, last = np.searchsorted(series.times, [start, end], side="right")
    kept = slice(max(first - 1, 0), last)
    return series._replace(times=np.maximum(series.times[kept], start), values=series.values[kept])


def _size_warning(timeline: Timeline) -> str | None:
    events = len(timeline.spans) + len(timeline.marks) + len(timeline.overlays)
    if events <= _EVENTS_A_VIEWER_HOLDS:
        return None
    return (
        f"the export has {events:,} events, which may be more than a viewer can open; "
        "`tickline export` and tickline.export can keep one step, a window or the longer spans"
    )
