"""The analyses behind a report, each run once and on every event."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tickline._analysis.copies import copies
from tickline._analysis.costs import SpanCosts
from tickline._analysis.explain.analysis import explain, explain_slices
from tickline._analysis.explain.report import Explanation
from tickline._analysis.queues.consumers import find_consumers
from tickline._analysis.queues.report import QueueReport
from tickline._analysis.queues.statistics import report_on
from tickline._analysis.steps.report import steps
from tickline._analysis.summary.totals import group_by_name, sum_groups
from tickline._analysis.tasks import find_queues
from tickline._model.columns import Int64s
from tickline._model.kinds import DEVICE_KINDS
from tickline._model.launches import unstamped_rows
from tickline._model.notes import Note
from tickline._model.stored import OnProgress, StoredTrace
from tickline._model.trace import Timeline, Trace
from tickline._report.background import in_background

# A replay and the table by shape take about 4 s for this many spans (benchmarks/viewing.py has the
# report's targets), so the sections that need them are left out of a larger trace's page.
_MOST_SPANS_IN_DEPTH = 1_000_000


def wants_arguments(stored: StoredTrace) -> bool:
    """A capture that is large enough to be sliced would take long to read with its arguments."""
    return stored.slices() is None


def analyses_of(stored: StoredTrace, on_progress: OnProgress | None = None) -> Analyses:
    timeline = stored.read(keep_args=wants_arguments(stored), on_progress=on_progress)
    return Analyses(timeline, stored.slices())


class Analyses:
    def __init__(self, timeline: Timeline, slices: Iterator[Timeline] | None = None) -> None:
        """A large capture is explained from its `slices`, as `tickline explain` does it."""
        self.timeline = timeline
        self.is_large = len(timeline.spans) > _MOST_SPANS_IN_DEPTH or slices is not None
        trace = Trace(timeline)
        self.consumers = find_consumers(find_queues(timeline))
        # With many tasks this takes as long as all the rest, and it spends that outside the GIL.
        self._queues = in_background(lambda: report_on(timeline, self.consumers))
        self._explanation = in_background(
            lambda: explain(trace) if slices is None else explain_slices(slices)[1]
        )
        self.steps = steps(trace)
        self.copies = copies(trace)
        self.costs = SpanCosts(timeline, raw=False)
        self.rows = list(sum_groups(self.costs, *group_by_name(self.costs)).values())

    @property
    def queues(self) -> QueueReport:
        return self._queues.result()

    @property
    def explanation(self) -> Explanation:
        return self._explanation.result()

    @property
    def notes(self) -> list[Note]:
        """Each analysis repeats the trace's own notes, so these are not added up."""
        sliced = [note for note in self.explanation.notes if note.code == "explained_in_slices"]
        notes = *self.queues.notes, *self.steps.notes, *self.copies.notes, *sliced
        return list(dict.fromkeys(notes))

    @property
    def ranks(self) -> int:
        """How many ranks of a merged trace were compared, which takes steps that all have."""
        by_rank = defaultdict(set)
        for step in self.steps.steps:
            if step.rank is not None and not step.warm_up:
                by_rank[step.rank].add(step.step)
        return len(by_rank) if by_rank and set.intersection(*by_rank.values()) else 0

    @cached_property
    def unstamped(self) -> Int64s:
        """Tasks with no real time, which are counted but cannot be drawn."""
        on_device = self.timeline.labels_of(*DEVICE_KINDS).any()
        return unstamped_rows(self.timeline) if on_device else np.empty(0, np.int64)

    @cached_property
    def window(self) -> tuple[int, int]:
        """From the first span or mark to the end of the last."""
        timeline = self.timeline
        if len(self.unstamped):
            kept = np.delete(np.arange(len(timeline.spans)), self.unstamped)
            timeline = timeline.replace(spans=timeline.spans.take(kept))
        return timeline.extent(overlays=False)

    @cached_property
    def origin(self) -> int:
        """Time 0 of every axis: the first event, as for `tickline export --from`."""
        return int(self.timeline.overlays.start.min(initial=self.window[0]))
