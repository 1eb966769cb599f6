"""Pauses that the program did not ask for: garbage collections and recompilations."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from tickline._analysis.explain.bar import least_cost
from tickline._analysis.explain.blame import by_code, by_name
from tickline._analysis.explain.diagnosis import Diagnosis, Remedy, largest, mostly_in
from tickline._analysis.explain.lines import lines_during
from tickline._analysis.explain.wording import brief
from tickline._analysis.intervals import union_of_rows
from tickline._analysis.names import ANNOTATION_KINDS, labels_matching
from tickline._analysis.replay.changes import Change
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._model.columns import Int64s
from tickline._model.kinds import Kind
from tickline._text.phrases import counted, percent
from tickline._text.units import format_rounded

_REGION = re.compile(r"^Torch-Compiled Region(?:: \d+/(\d+))?")
_FEWEST_RECOMPILES = 2  # torch recompiles once by design, when it first sees a size change


def garbage_collection(run: Run) -> Iterator[Diagnosis]:
    spans = run.spans
    rows = run.rows(run.head.labels_of(Kind.GC))
    rows = rows[(run.steady & run.working).covers(spans.start[rows])]
    times = spans.duration[rows]
    cost = int(times.sum())
    # Most programs have one long collection at some point, which is a slow step at most.
    if cost - times.max(initial=0) < least_cost(run):
        return
    evidence, share = largest(by_code(run, times, rows)), percent(cost, run.steady_ns)
    lines = lines_during(run, spans.track[rows], union_of_rows(spans, rows))
    advice = (
        "Call gc.disable() while that code makes its objects, or raise the first threshold with "
        "gc.set_threshold(100_000)."
    )
    if not lines:
        advice = f"Remove any gc.collect() from the loop. If there is none: {advice}"
    elif lines[0].callee == "collect":
        advice = "Remove gc.collect() from the loop."
    yield Diagnosis(
        "garbage_collection",
        share,
        f"{counted(len(rows), 'garbage collection')} took {share} of {run.steady_name} "
        f"(the longest {format_rounded(int(times.max()))}){mostly_in(evidence)}.",
        advice,
        cost,
        evidence,
        [name for name, _ in by_name(run, times, rows).most_common(1)],
        remedy=Remedy("Avoiding the collections", Change.of_spans(spans, rows)),
        lines=lines,
    )


def recompile(run: Run) -> Iterator[Diagnosis]:
    spans, compiles = run.spans, run.compiles
    if len(compiles) <= _FEWEST_RECOMPILES:
        return
    starts, labels, inner = np.concatenate([_regions(run, part) for part in run.slices()]).T
    order = np.argsort(starts, kind="stable")
    following = np.append(order, -1)[np.searchsorted(starts[order], spans.end(compiles))].tolist()
    first_step_end = run.steps.bounds.end[0] if run.steps else run.whole.end[0]
    rows, compiled = [], Counter[str]()
    for row, at in zip(compiles.tolist(), following, strict=True):
        # The region that runs next is named for its frame and for how often that was compiled.
        found = _REGION.match(run.names[labels[at]]) if at >= 0 else None
        if int(found[1]) if found and found[1] else spans.start[row] > first_step_end:
            rows.append(row)
            if found and run.is_users[inner[at]]:
                compiled[run.names[inner[at]]] += 1
    if len(rows) < _FEWEST_RECOMPILES:
        return
    times = spans.duration[rows]
    evidence, cost = largest(by_code(run, times, np.array(rows))), int(times.sum())
    functions = [name for name, _ in compiled.most_common(1)]
    what = f" {brief(functions[0])}" if functions else ""
    yield Diagnosis(
        "recompile",
        f"{len(rows):,}",
        f"torch.compile compiled{what} again {len(rows):,} times, which took {format_rounded(cost)}"
        f"{mostly_in(evidence)}.",
        "Keep input shapes and Python arguments the same from call to call, or pass dynamic=True. "
        "TORCH_LOGS=recompiles says what changed.",
        cost,
        evidence,
        functions,
        remedy=Remedy(
            "Compiling only once", Change.of_spans(spans, np.array(rows), ends_waits=True)
        ),
        lines=lines_during(run, spans.track[rows], union_of_rows(spans, np.array(rows))),
    )


def _regions(run: Run, part: Slice) -> Int64s:
    """Rows of each compiled region's start, its label, and the label of the first span in it."""
    spans, rows = part.spans, part.rows(labels_matching(run.head, _REGION, *ANNOTATION_KINDS))
    rows = rows[run.own_tracks[spans.track[rows]]]
    inner = np.minimum(rows + 1, len(spans) - 1)
    return np.column_stack([spans.start[rows], spans.label[rows], spans.label[inner]])


CHECKS = (recompile, garbage_collection)
