"""A loop that waits for its data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from tickline._analysis.explain.blame import by_name, caller_of
from tickline._analysis.explain.diagnosis import Diagnosis, Remedy, largest, mostly_in, where
from tickline._analysis.explain.lines import lines_during, lines_of
from tickline._analysis.explain.moving import lacks_cores_for
from tickline._analysis.intervals import Union
from tickline._analysis.lines.report import Line
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._model.columns import Int64s
from tickline._model.kinds import Kind
from tickline._text.phrases import percent
from tickline._text.units import format_rounded

# Receiving a batch from a worker, and first touching its pages, adds about this to a step in
# benchmarks/diagnosed. With a device, the thread that pins memory does that.
_RECEIVING_NS = 2_000_000
_SHARE_IF_BRIEF = 0.3  # of a step, for a fetch that takes less than that
# Workers that were busy for less than this share of the wait were ahead. The time then went into
# receiving their batches, which every loader with workers pays for.
_WORKERS_SHARE, _SHARE_IF_RECEIVING = 0.25, 0.4

_MAKE_IT_FASTER = "Make that code faster, or prepare its results once and keep them."
_WITHOUT_CORES = (
    f"{_MAKE_IT_FASTER} More workers would have to share the cores with the model, and so may save "
    "little or nothing."
)


def data_wait(run: Run) -> Iterator[Diagnosis]:
    if run.steps is None or not len(run.fetches):
        return
    waited = int(run.steps.data_wait_ns[~run.steps.is_warm_up].sum())
    per_step = waited // run.steady_steps
    is_brief = per_step < _RECEIVING_NS and not run.devices
    if not waited or (is_brief and waited < _SHARE_IF_BRIEF * run.steady_ns):
        return
    during = run.loading & run.steady
    has_workers = any("MultiProcessing" in name for name in by_name(run, *_fetch_times(run)))
    if has_workers:
        times = _workers_times(run, during)
        if times.total() < _WORKERS_SHARE * during.length and _sees_workers(run):
            yield from _receiving(run, waited)
            return
        advice = (
            "Make that code faster or cache its results, raise num_workers if cores are free, and "
            "set persistent_workers=True so that they are not restarted for each epoch."
        )
        lines = _workers_lines(run, during, waited)
    else:
        times = _times_inside_fetches(run, during)
        advice = (
            "Give the DataLoader num_workers, so that batches are made while the model computes, "
            "or make that code faster."
        )
        lines = lines_during(run, run.main_threads, during, waited)
    evidence = largest(times)
    share = percent(waited, run.steady_ns)
    message = (
        f"Waiting for data took {share} of the steady steps ({format_rounded(per_step)} a step)"
    )
    if has_workers and evidence:
        message += f", while the loader's workers were {where(evidence)}"
    else:
        message += mostly_in(evidence)
    others = (
        caller_of(run, evidence[0].name) if evidence else list(by_name(run, *_fetch_times(run)))
    )
    found = Diagnosis(
        "data_wait", share, f"{message}.", advice, waited, evidence, others, lines=lines
    )
    if lacks_cores_for(run, during):
        yield found._replace(advice=_WITHOUT_CORES)
    else:
        words = "Workers that keep up" if has_workers else "Loading in workers"
        change = Change.of_spans(run.spans, run.fetches)
        if has_workers:  # each epoch begins by waiting for them, outside any fetch
            change = Change.of_all([change, Change.during(_workers(run), run.recorded)])
        change = change._replace(ends_waits=True, kept_ns=0 if run.devices else _RECEIVING_NS)
        yield found._replace(remedy=Remedy(words, change, otherwise=_MAKE_IT_FASTER))


def _workers(run: Run) -> Int64s:
    """The tracks of this rank's other processes."""
    rank = run.head.tracks[run.main_thread].process.rank
    is_alike = [x.process.rank == rank and x.stream is None for x in run.head.tracks]
    return np.flatnonzero(is_alike & ~run.own_tracks)


def _workers_lines(run: Run, during: Union, waited: int) -> list[Line]:
    if not len(run.samples):
        return []
    activity = run.activity
    at_work = activity.has_work & (activity.process != run.main_process)
    return lines_of(run, activity.time_in(during) * at_work, waited)


def _sees_workers(run: Run) -> bool:
    """Without the dataset's own functions, most of a worker's time is in no span."""

    def count(part: Slice) -> int:
        calls = part.rows(run.head.labels_of(Kind.CALL))
        calls = calls[~run.own_tracks[part.spans.track[calls]]]
        return int(run.steady.covers(part.spans.start[calls]).sum())

    return sum(map(count, run.slices(run.steady))) >= run.steady_steps // 2 + 1


def _receiving(run: Run, waited: int) -> Iterator[Diagnosis]:
    if waited >= _SHARE_IF_RECEIVING * run.steady_ns:
        share = percent(waited, run.steady_ns)
        yield Diagnosis(
            "data_wait",
            share,
            f"Fetching batches took {share} of the steady steps, although the loader's workers "
            "were ahead: the time goes into receiving what they send.",
            "Use larger batches made of fewer tensors and objects, or try num_workers=0.",
            waited,
            largest(by_name(run, *_fetch_times(run))),
            lines=lines_during(run, run.main_threads, run.loading & run.steady, waited),
        )


def _fetch_times(run: Run) -> tuple[Int64s, Int64s]:
    return run.spans.duration[run.fetches], run.fetches


def _times_inside_fetches(run: Run, during: Union) -> Counter[str]:
    """What is in no function of the user's inside a fetch is the loader's, and not the loop's."""
    threads, is_owner = np.unique(run.spans.track[run.fetches]), run.is_users.copy()
    is_owner[run.spans.label[run.fetches]] = True

    def measure(part: Slice) -> Counter[str]:
        owner = part.tree.inside(is_owner)
        return part.by_name(part.self_time(threads, during)[owner >= 0], owner[owner >= 0])

    return run.add_up(measure, during)


def _workers_times(run: Run, during: Union) -> Counter[str]:
    def measure(part: Slice) -> Counter[str]:
        times = part.self_time(np.flatnonzero(~run.own_tracks), during)
        # A span from before the steady steps is a worker's outer loop, and is mostly waiting.
        return part.by_code(times * (part.spans.start >= run.steady.start[0]))

    return run.add_up(measure, during)


CHECKS = (data_wait,)
