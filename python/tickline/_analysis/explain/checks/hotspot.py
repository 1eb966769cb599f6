"""The heaviest work of a run, which is no fault."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from tickline._analysis.collectives import communication_kernels
from tickline._analysis.diff.names import split_function_name
from tickline._analysis.explain.diagnosis import Diagnosis, Evidence, brief, largest
from tickline._analysis.intervals import union_of_rows
from tickline._analysis.names import operator_labels
from tickline._analysis.run import Run
from tickline._analysis.waits import native_loop_waits, recorded_waits
from tickline._model.columns import Int64s, Mask
from tickline._model.kinds import Extra, Kind
from tickline._text.phrases import percent

# A span that is entered so few times is an outer function. While other threads or tasks work, it is
# most likely waiting for them.
_FEW_CALLS = 3
_THROUGHOUT_SHARE = 0.95
# The standard library's functions whose self time is a wait that may have left no mark, by file.
# Those that manage threads wait for locks and, on a busy machine, for a core.
_WAITING_FUNCTIONS = {
    # `Thread.run` is left out, because a built-in target's work is its self time.
    "threading.py": re.compile(r"(?!(\w+\.)?run$).+"),
    "concurrent/futures/thread.py": re.compile(r".+"),
    "concurrent/futures/_base.py": re.compile(r".+"),
    "selectors.py": re.compile(r"(\w+\.)?select"),
    "socket.py": re.compile(r"(socket\.)?accept"),
    "asyncio/events.py": re.compile(r"Handle\._run"),  # the task's own track has this time too
}
_PYTHON_FOLDER = re.compile(r"^.*/lib(64)?/python3[^/]*/")
# torch.profiler also records the built-in methods in which those functions wait.
_WAITING_METHOD = re.compile(
    r"<built-in method (acquire of _thread\.|get of _queue\.|poll of select\.|_accept of socket )"
)


def hotspot(run: Run) -> Iterator[Diagnosis]:
    busy = max((device.gaps.busy.shared_with(run.steady) for device in run.devices), default=0)
    if 2 * busy >= run.steady.length > 0:
        yield _on_device(run)
    elif evidence := largest(run.by_code(times := working_time(run))):
        yield on_host(run, evidence, run.by_code_or_operator(times))


def working_time(run: Run) -> Int64s:
    """Each span's self time in the steady time, without the time that it was probably waiting."""
    if run.steps is not None:
        return run.self_time(run.main_threads, run.steady)
    spans = run.spans
    times = run.self_time(np.arange(len(run.timeline.tracks)), run.working)
    for waits in (recorded_waits, native_loop_waits):
        times -= np.minimum(run.tree.charge(*waits(run.timeline)), times)
    times[run.tree.inside(run.timeline.labels_of(Kind.IMPORT)) >= 0] = 0
    awake = times - np.minimum(_parked_time(run), times)
    awake[_waiting_labels(run)[spans.label]] = 0
    times = awake if awake.any() else times
    is_outer = (np.bincount(spans.label) <= _FEW_CALLS)[spans.label]
    is_outer &= run.tree.inside(run.timeline.labels_of(Kind.TASK)) < 0
    for track in np.unique(spans.track[is_outer & (times > 0)])[:_FEW_CALLS]:
        others = np.flatnonzero(~is_outer & (spans.track != track) & ~run.tree.outside)
        overlapped = run.self_time(np.array([track]), union_of_rows(spans, others) & run.working)
        times -= np.minimum(overlapped * is_outer, times)
    return times


def _waiting_labels(run: Run) -> Mask:
    waiting = run.timeline.labels_of(Kind.CALL)
    waiting[waiting] = list(map(_only_waits, run.timeline.labels.names_where(waiting)))
    return waiting


def _only_waits(name: str) -> bool:
    function = split_function_name(name)
    if function is None:
        return bool(_WAITING_METHOD.match(name))
    pattern = _WAITING_FUNCTIONS.get(_PYTHON_FOLDER.sub("", function.file))
    return bool(pattern and pattern.fullmatch(function.name))


def _parked_time(run: Run) -> Int64s:
    """Each span's self time after the last event of a background thread that never ended."""
    spans, tracks = run.spans, run.timeline.tracks
    is_clipped = spans.extra(Extra.CLIPPED).dense(len(spans)) > 0
    if "threads_at_start" in run.timeline.metadata:  # `attach` closes the spans that it finds open
        is_clipped |= spans.duration > _THROUGHOUT_SHARE * run.whole.length
    is_background = np.array([track.tid != track.process.pid for track in tracks], bool)
    parked = np.unique(spans.track[is_clipped & is_background[spans.track]])
    if not len(parked):
        return np.zeros(len(spans), np.int64)
    last_event = np.full(len(tracks), run.whole.start[0])
    np.maximum.at(last_event, spans.track, np.where(is_clipped, spans.start, spans.end()))
    return run.tree.charge(parked, last_event[parked], np.full(len(parked), run.whole.end[0]))


def on_host(run: Run, evidence: list[Evidence], by_operator: Counter[str]) -> Diagnosis:
    first = evidence[0]
    share = percent(first.ns, first.whole_ns)
    message = f"The heaviest work is {brief(first.name)}, with {share} of the host's time"
    message += " in the steady steps." if run.steps else "."
    operators = {run.names[label] for label in np.flatnonzero(operator_labels(run.timeline))}
    heaviest = [x for x, _ in by_operator.most_common(1) if x in operators and x != first.name]
    if heaviest:
        share_of_operator = percent(by_operator[heaviest[0]], first.whole_ns)
        message += f" The heaviest operator is {brief(heaviest[0])}, with {share_of_operator}."
    if len(evidence) == 1:  # one function, such as `main`, says little about where to look
        evidence = [first, *(x for x in largest(by_operator) if x.name in operators - {first.name})]
    advice = "If the run must be faster, begin there. `tickline table` splits its time further."
    return Diagnosis("hotspot", share, message, advice, first.ns, evidence, heaviest, False)


def _on_device(run: Run) -> Diagnosis:
    spans, (tasks, _, owner) = run.spans, run.tree.launched
    times = run.steady.overlap(spans.start[tasks], spans.end(tasks))
    is_operator = (owner >= 0) & operator_labels(run.timeline)[spans.label[owner]]
    is_operator &= ~communication_kernels(run.timeline)[spans.label[tasks]]
    evidence = largest(run.by_name(times, np.where(is_operator, owner, tasks)))
    first = evidence[0]
    share = percent(first.ns, first.whole_ns)
    return Diagnosis(
        "hotspot",
        share,
        f"The heaviest work is {brief(first.name)}, with {share} of the device time.",
        "If the run must be faster, begin there. `tickline table --by kernel` lists its kernels.",
        first.ns,
        evidence,
        saves_cost=False,
    )
