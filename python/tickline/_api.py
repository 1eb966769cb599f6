"""The public functions. Each takes a trace or a path, and imports only the analysis that it needs.

The ranks of a folder are analysed in local processes or, given a `client`, on its Dask cluster.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

from tickline._io.opening import merge_ranks, open_path, read_merged
from tickline._model.errors import ArgumentError, TicklineWarning
from tickline._model.paths import StrPath
from tickline._model.trace import Timeline, Trace, timeline_of
from tickline._text.units import parse_time

if TYPE_CHECKING:
    from tickline._analysis.base import Analysis
    from tickline._analysis.communication.report import CollectiveReport
    from tickline._analysis.copies import CopyReport
    from tickline._analysis.diff.report import Diff
    from tickline._analysis.explain.report import Explanation
    from tickline._analysis.lines.report import LineSummary
    from tickline._analysis.memory.report import MemoryReport
    from tickline._analysis.queues.optimizable import OptimizableEvents
    from tickline._analysis.queues.report import IdleReport, QueueReport
    from tickline._analysis.replay.report import Prediction
    from tickline._analysis.requests.report import RequestReport
    from tickline._analysis.steps.report import StepReport
    from tickline._analysis.summary.totals import Summary
    from tickline._ranks.report import RanksReport


def load(path: StrPath, graphs: StrPath | None = None) -> Trace:
    """Read a Chrome trace, plain or gzipped, an SQLite export of Nsight Systems, or a capture.

    A folder of ranks is merged onto one clock, and so must fit in memory. `graphs` is a trace of
    the capture of the graphs that it replays, and gives their kernels operators and shapes.
    """
    return Trace(read_merged([open_path(path).with_graphs(graphs)]))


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

    `.json.gz` and `.pftrace.gz` are compressed, and `.folded` is for flame-graph tools.
    Several traces are merged onto one clock. The keywords keep one step, a window or the longer
    spans. A time has a unit, as in "1.5s" or "20us", and counts from the first event.
    """
    from tickline._io.export import check_output, write_export
    from tickline._transform.cut import Cut

    chosen = check_output(path)
    times = (None if time is None else parse_time(str(time)) for time in (start, end, min_duration))
    cut = Cut(step, *times)
    _, warning = write_export(_merged(trace), path, chosen, cut)
    if warning:
        warnings.warn(warning, TicklineWarning, stacklevel=2)


@overload
def summarize(  # type: ignore[overload-overlap]
    trace: Trace, raw: bool = ..., *, by: Literal["line"], step: int | None = ...
) -> LineSummary: ...
@overload
def summarize(
    trace: Trace, raw: bool = ..., *, by: str = ..., step: int | None = ..., peak: str | None = ...
) -> Summary: ...
@overload
def summarize(
    trace: StrPath,
    raw: bool = ...,
    *,
    client: Any = ...,
    by: str = ...,
    step: int | None = ...,
    peak: str | None = ...,
) -> Summary | LineSummary | RanksReport: ...
def summarize(
    trace: Trace | StrPath,
    raw: bool = False,
    *,
    client: Any = None,
    by: str = "name",
    step: int | None = None,
    peak: str | None = None,
) -> Any:
    """Count and time the spans of each "name", "module", operator "shape" or "kernel".

    By "class", it adds up a device's work by its kind, such as gemm or attention.
    By "line", it estimates from samples the time of each of the user's lines.
    `raw` turns off torch.profiler's conventions: nothing is folded, hidden, demangled or grouped.
    By line, it gives the innermost lines, even those of libraries.
    `step` counts only what lies in that step. By shape, `peak` gives the roofline: a GPU such as
    "H100-SXM", or rates such as "tflops=989,gb_per_s=3350".
    """
    from tickline._analysis.summary.analysis import Table

    return _ask(trace, Table(raw, by=by, step=step, peak=peak), client)


@overload
def queue_depth(trace: Trace, raw: bool = ...) -> QueueReport: ...
@overload
def queue_depth(
    trace: StrPath, raw: bool = ..., *, client: Any = ...
) -> QueueReport | RanksReport: ...
def queue_depth(trace: Trace | StrPath, raw: bool = False, *, client: Any = None) -> Any:
    """Each queue's depth over time, its peak and mean, its waits and its idle time."""
    from tickline._analysis.queues.analysis import Queues

    return _ask(trace, Queues(raw), client)


@overload
def idle_time(trace: Trace, raw: bool = ...) -> IdleReport: ...
@overload
def idle_time(
    trace: StrPath, raw: bool = ..., *, client: Any = ...
) -> IdleReport | RanksReport: ...
def idle_time(trace: Trace | StrPath, raw: bool = False, *, client: Any = None) -> Any:
    """Why each device or queue sat idle, with the spans that starved it ranked."""
    from tickline._analysis.queues.analysis import IdleTime

    return _ask(trace, IdleTime(raw), client)


@overload
def copies(trace: Trace) -> CopyReport: ...
@overload
def copies(trace: StrPath, *, client: Any = ...) -> CopyReport | RanksReport: ...
def copies(trace: Trace | StrPath, *, client: Any = None) -> Any:
    """Count, bytes and bandwidth of the copies in each direction."""
    from tickline._analysis.copies import Copies

    return _ask(trace, Copies(), client)


def collectives(trace: Trace | StrPath, *, client: Any = None) -> CollectiveReport:
    """The bytes and bandwidth of each kind of collective and, across ranks, who came last."""
    from tickline._analysis.communication.analysis import Collectives

    report: CollectiveReport = _ask(trace, Collectives(), client)
    return report


@overload
def steps(trace: Trace) -> StepReport: ...
@overload
def steps(trace: StrPath, *, client: Any = ...) -> StepReport | RanksReport: ...
def steps(trace: Trace | StrPath, *, client: Any = None) -> Any:
    """Each step's time, split into device work, data wait and host work."""
    from tickline._analysis.steps.analysis import Steps

    return _ask(trace, Steps(), client)


@overload
def memory(trace: Trace) -> MemoryReport: ...
@overload
def memory(trace: StrPath, *, client: Any = ...) -> MemoryReport | RanksReport: ...
def memory(trace: Trace | StrPath, *, client: Any = None) -> Any:
    """Each device's peak of allocated memory, what was live at it, and the growth per step."""
    from tickline._analysis.memory.report import Memory

    return _ask(trace, Memory(), client)


def requests(trace: Trace | StrPath) -> RequestReport:
    """Each route's count, median, 99th percentile and maximum, and what slow requests did."""
    from tickline._analysis.requests.report import RequestsByRoute

    report: RequestReport = _ask(trace, RequestsByRoute(), None)
    return report


def explain(trace: Trace | StrPath, *, client: Any = None) -> Explanation:
    """What is wrong with a run, with the most costly finding first, and what to change."""
    from tickline._analysis.explain.analysis import Explain

    explanation: Explanation = _ask(trace, Explain(), client)
    return explanation


def what_if(trace: Trace | StrPath, scale: Mapping[str, float] | None = None) -> Prediction:
    """The critical path, and the time that the run would take if some spans took more or less.

    `scale` maps names to factors, as in `{"load*": 0.5}`. A factor applies to children too.
    For a server, it predicts the latency of each route instead.
    """
    from tickline._analysis.replay.analysis import WhatIf
    from tickline._analysis.replay.scaling import checked

    if not isinstance(scale, Mapping | None):
        raise TypeError(f"scale must be a dict of names and factors, not {type(scale).__name__}")
    analysis = WhatIf(scale=[checked(*item) for item in (scale or {}).items()])
    prediction: Prediction = _ask(trace, analysis, None)
    return prediction


def get_optimizable_events(trace: Trace | StrPath, length: int = 1) -> OptimizableEvents:
    """The `length` spans that did most to let a deep queue run dry."""
    from tickline._analysis.queues.optimizable import optimizable_events
    from tickline._analysis.run import Run

    return optimizable_events(Run.of(timeline_of(_loaded(trace))), length)


def diff(a: Trace | StrPath, b: Trace | StrPath) -> Diff:
    """What changed from trace `a` to trace `b`, by name, with the largest change first.

    A function that has only moved to another line or folder counts as the same function.
    """
    from tickline._analysis.diff.report import diff

    return diff(_loaded(a), _loaded(b))


def _ask(trace: Trace | StrPath, analysis: Analysis, client: Any) -> Any:
    opened = open_path(trace) if isinstance(trace, str | os.PathLike) else None
    if opened and opened.has_ranks and analysis.combining():
        # Most callers have one trace, and need not wait for multiprocessing to load.
        from tickline._ranks.fan_out import ask_ranks, combined

        return combined(ask_ranks(opened, analysis, client=client))
    if client is not None:
        raise ArgumentError("a client shares out the ranks of a folder, so pass a folder's path")
    from tickline._analysis.run import Run

    if opened:
        return analysis.answer(Run(opened.windows(keep_args=analysis.needs_arguments)))
    return analysis.answer(Run.of(timeline_of(_loaded(trace))))


def _loaded(trace: Trace | StrPath) -> Trace:
    return load(trace) if isinstance(trace, str | os.PathLike) else trace


def _merged(traces: Trace | Sequence[Trace]) -> Timeline:
    if not isinstance(traces, list | tuple):
        return timeline_of(traces)  # type: ignore[arg-type]
    parts = list(map(timeline_of, traces))
    if not parts:
        raise ArgumentError("there is no trace to export: the list is empty")
    if len(parts) == 1:
        return parts[0]
    return merge_ranks(parts, [f"trace {index}" for index in range(len(parts))], [])
