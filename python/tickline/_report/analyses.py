"""The analyses behind a report, each run once and on every event."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from tickline._analysis.background import in_background
from tickline._analysis.copies import copies
from tickline._analysis.explain.analysis import explain
from tickline._analysis.explain.report import Explanation
from tickline._analysis.queues.report import QueueReport
from tickline._analysis.queues.statistics import queue_depth
from tickline._analysis.run import Run
from tickline._analysis.steps.report import steps
from tickline._model.columns import Int64s
from tickline._model.kinds import DEVICE_KINDS
from tickline._model.launches import unstamped_rows
from tickline._model.notes import Note

# A replay and the table by shape take about 4 s for this many spans (benchmarks/viewing.py has the
# report's targets), so the sections that need them are left out of a larger trace's page.
_MOST_SPANS_IN_DEPTH = 1_000_000
_Result = TypeVar("_Result")


class Analyses:
    def __init__(self, run: Run) -> None:
        self.run, self.outline = run, run.outline
        self.is_large = run.census.spans.sum() > _MOST_SPANS_IN_DEPTH
        # With many tasks this takes as long as all the rest, and it spends that outside the GIL.
        self._queues = in_background(lambda: queue_depth(run)).result
        self._explanation = self._beside(lambda: explain(run))
        self.steps = steps(run)
        self.copies = copies(run)

    def _beside(self, work: Callable[[], _Result]) -> Callable[[], _Result]:
        """Start `work` on another thread, unless that would hold a second slice in memory."""
        if not self.run.is_sliced:
            return in_background(work).result
        result = work()
        return lambda: result

    @property
    def queues(self) -> QueueReport:
        return self._queues()

    @property
    def explanation(self) -> Explanation:
        return self._explanation()

    @property
    def notes(self) -> list[Note]:
        """Each analysis repeats the trace's own notes, so these are not added up."""
        return list(dict.fromkeys([*self.queues.notes, *self.steps.notes, *self.copies.notes]))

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
        """The outline's tasks with no real time, which are counted but cannot be drawn."""
        on_device = self.outline.labels_of(*DEVICE_KINDS).any()
        return unstamped_rows(self.outline) if on_device else np.empty(0, np.int64)

    @cached_property
    def window(self) -> tuple[int, int]:
        """From the first span or mark to the end of the last."""
        timeline = self.outline
        if len(self.unstamped):
            kept = np.delete(np.arange(len(timeline.spans)), self.unstamped)
            timeline = timeline.replace(spans=timeline.spans.take(kept))
        return timeline.extent(overlays=False)

    @cached_property
    def origin(self) -> int:
        """Time 0 of every axis: the first event, as for `tickline export --from`."""
        return int(self.outline.overlays.start.min(initial=self.window[0]))
