"""The analyses behind a report, each run once and on every event."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from tickline._analysis.consumers import find_consumers
from tickline._analysis.copy_totals import copies
from tickline._analysis.costs import SpanCosts
from tickline._analysis.queue_report import QueueReport
from tickline._analysis.queues import report_on
from tickline._analysis.step_split import steps
from tickline._analysis.summary import group_by_name, sum_groups
from tickline._analysis.tasks import find_queues
from tickline._model.columns import Int64s
from tickline._model.kinds import DEVICE_KINDS
from tickline._model.launches import unstamped_rows
from tickline._model.notes import Note
from tickline._model.trace import Timeline, Trace
from tickline._report.aside import aside


class Facts:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        trace = Trace(timeline)
        self.consumers = find_consumers(find_queues(timeline))
        # With many tasks this takes as long as all the rest, and it spends that outside the GIL.
        self._queues = aside(lambda: report_on(timeline, self.consumers))
        self.steps = steps(trace)
        self.copies = copies(trace)
        self.costs = SpanCosts(timeline, raw=False)
        self.rows = list(sum_groups(self.costs, *group_by_name(self.costs)).values())

    @property
    def queues(self) -> QueueReport:
        return self._queues.result()

    @property
    def notes(self) -> list[Note]:
        """Each analysis repeats the trace's own notes, so these are not added up."""
        return list(dict.fromkeys([*self.queues.notes, *self.steps.notes, *self.copies.notes]))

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
