"""A loop that waits for its data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from tickline._analysis.explain.blame import by_name, caller_of, time_by_code
from tickline._analysis.explain.diagnosis import Diagnosis, Remedy, largest, mostly_in, where
from tickline._analysis.intervals import Union, union_of_rows
from tickline._analysis.names import (
    labels_matching,
    sum_by_name,
)
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._model.columns import Int64s
from tickline._model.kinds import Kind
from tickline._text.phrases import percent
from tickline._text.units import format_time

# A fetch that takes a few percent of a step is normal, and so is a larger share of a tiny step.
_SHARE, _SHARE_IF_BRIEF, _BRIEF_NS = 0.1, 0.3, 2_000_000
# Workers that were busy for less than this share of the wait were ahead. The time then went into
# receiving their batches, which every loader with workers pays for.
_WORKERS_SHARE, _SHARE_IF_RECEIVING = 0.25, 0.4

# A loop that has no DataLoader is known to wait for data only by its functions' names.
_LOADS = re.compile(r"(?<![a-z])(load|read|fetch|download|next_batch|get_batch)(?![a-z])", re.I)
_SHARE_BY_NAME = 0.3


def data_wait(run: Run) -> Iterator[Diagnosis]:
    if run.steps is None:
        return
    if not len(run.fetches):
        yield from _loading_by_hand(run)
        return
    waited = int(run.steps.data_wait_ns[~run.steps.is_warm_up].sum())
    per_step = waited // run.steady_steps
    is_brief = per_step < _BRIEF_NS and not run.devices
    if not waited or waited < (_SHARE_IF_BRIEF if is_brief else _SHARE) * run.steady_ns:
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
    else:
        times = _times_inside_fetches(run, during)
        advice = (
            "Give the DataLoader num_workers, so that batches are made while the model computes, "
            "or make that code faster."
        )
    evidence = largest(times)
    share = percent(waited, run.steady_ns)
    message = f"Waiting for data took {share} of the steady steps ({format_time(per_step)} a step)"
    if has_workers and evidence:
        message += f", while the loader's workers were {where(evidence)}"
    else:
        message += mostly_in(evidence)
    others = (
        caller_of(run, evidence[0].name) if evidence else list(by_name(run, *_fetch_times(run)))
    )
    words = "Workers that keep up" if has_workers else "Loading in workers"
    remedy = Remedy(words, Change.of_spans(run.spans, run.fetches, ends_waits=True))
    yield Diagnosis(
        "data_wait", share, f"{message}.", advice, waited, evidence, others, remedy=remedy
    )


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


def _loading_by_hand(run: Run) -> Iterator[Diagnosis]:
    loads = labels_matching(run.head, _LOADS, Kind.SPAN, Kind.SCOPE, Kind.CALL) & run.is_users
    for label in np.flatnonzero(loads):  # the match must not be in the name of the file
        loads[label] = bool(_LOADS.search(run.names[label].partition(" (")[0]))
    if run.census.total_ns[loads].sum() < _SHARE_BY_NAME * run.steady_ns:
        return
    spans = run.spans_labelled(loads)
    rows = np.flatnonzero(np.isin(spans.track, run.main_threads) & run.steady.covers(spans.start))
    if len(rows) < max(run.steady_steps, 2):
        return
    during = union_of_rows(spans, rows) & run.steady
    for device in run.devices:
        during -= device.gaps.busy
    if during.length < _SHARE_BY_NAME * run.steady_ns:
        return
    evidence = largest(time_by_code(run, run.main_threads, during))
    loaders = sum_by_name(spans.label[rows], spans.duration[rows], run.names)
    share = percent(during.length, run.steady_ns)
    yield Diagnosis(
        "data_wait",
        share,
        f"Functions that load data, going by their names, took {share} of the steady steps"
        f"{mostly_in(evidence)}.",
        "Load the next batch in the background while the model computes, as a DataLoader with "
        "num_workers does.",
        during.length,
        evidence,
        [name for name, _ in loaders.most_common(1)],
        remedy=Remedy("That", Change.of_spans(spans, rows, ends_waits=True)),
    )
