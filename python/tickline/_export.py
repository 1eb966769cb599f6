"""Writes a trace in the format that its suffix names."""

import os

from tickline._analysis.depth import depth_of
from tickline._analysis.tasks import find_queues
from tickline._formats.chrome_writer import write_chrome_trace
from tickline._formats.output import StrPath, check_writable, write_whole
from tickline._formats.series import Series
from tickline._model.errors import ArgumentError
from tickline._model.trace import Timeline, Trace, timeline_of

_SUFFIXES = (".json", ".json.gz")


def export(trace: Trace, path: StrPath) -> None:
    """Write `trace` to `path`: `.json` and `.json.gz` mean Chrome trace JSON."""
    check_output(path)
    export_chrome_trace(trace, path)


def check_output(path: StrPath) -> None:
    if not os.fspath(path).lower().endswith(_SUFFIXES):
        raise ArgumentError(
            f"cannot tell the format of {os.fspath(path)!r}: end it in {' or '.join(_SUFFIXES)}"
        )
    check_writable(path)


def export_chrome_trace(trace: Trace, path: StrPath) -> None:
    """Whatever the suffix, as torch.profiler's method of this name does."""
    timeline = timeline_of(trace)
    with write_whole(path) as file:
        write_chrome_trace(timeline, _depth_series(timeline), file)


def _depth_series(timeline: Timeline) -> list[Series]:
    depths = ((queue, depth_of(queue.tasks)) for queue in find_queues(timeline))
    return [Series(queue.name, queue.process, depth.times, depth.depths) for queue, depth in depths]
