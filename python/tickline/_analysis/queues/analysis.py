"""`tickline queue`, `tickline.queue_depth` and `tickline.idle_time`."""

from collections.abc import Mapping

from tickline._analysis.base import Analysis
from tickline._analysis.combining import Combining, column_sums, sums_by_name
from tickline._analysis.queues.report import IdleReport
from tickline._analysis.queues.statistics import queue_depth
from tickline._analysis.result import Result, Tables
from tickline._analysis.run import Run

_DEVICE_FIGURES = (
    *("busy_ns", "starved_ns", "latency_ns", "unknown_ns"),
    *("communication_ns", "overlap_ns"),
)


class Queues(Analysis):
    def answer(self, run: Run) -> Result:
        return queue_depth(run, self.raw)

    def combining(self) -> Combining:
        return QueuesByRank()


class IdleTime(Queues):
    def answer(self, run: Run) -> Result:
        return IdleReport(**vars(queue_depth(run, self.raw)))


class QueuesByRank(Combining):
    item_header = "The launching thread was in"
    measure = "starved_ns"

    def figures(self, tables: Tables) -> dict[str, int]:
        deepest = max((queue["max_depth"] for queue in tables["queues"]), default=0)
        return column_sums(tables["devices"], *_DEVICE_FIGURES) | {"max_depth": deepest}

    def items(self, tables: Tables) -> Mapping[str, int]:
        return sums_by_name((row["name"], row["starved_ns"]) for row in tables["blame"])
