"""A whole trace as Chrome JSON, which a profile writes without loading what cuts and merges."""

import warnings

from tickline._analysis.depth import depth_of
from tickline._analysis.tasks import find_queues
from tickline._formats.chrome_writer import write_chrome_trace
from tickline._formats.output import write_whole
from tickline._formats.series import Series
from tickline._model.errors import TicklineWarning
from tickline._model.paths import StrPath
from tickline._model.trace import Timeline, Trace, timeline_of

# Some hundreds of megabytes of JSON, which is where a viewer in a browser runs out of memory.
_EVENTS_A_VIEWER_HOLDS = 3_000_000


def export_chrome_trace(trace: Trace, path: StrPath) -> None:
    """Whatever the suffix, as torch.profiler's method of this name does."""
    timeline = timeline_of(trace)
    with write_whole(path) as file:
        write_chrome_trace(timeline, depth_series(timeline), file)
    if message := too_large_to_view(timeline):
        warnings.warn(message, TicklineWarning, stacklevel=3)


def depth_series(timeline: Timeline) -> list[Series]:
    depths = ((queue, depth_of(queue.tasks)) for queue in find_queues(timeline))
    return [Series(queue.name, queue.process, depth.times, depth.depths) for queue, depth in depths]


def too_large_to_view(timeline: Timeline) -> str | None:
    events = len(timeline.spans) + len(timeline.marks) + len(timeline.overlays)
    if events <= _EVENTS_A_VIEWER_HOLDS:
        return None
    return (
        f"the export has {events:,} events, which may be more than a viewer can open; "
        "`tickline export` and tickline.export can keep one step, a window or the longer spans"
    )
