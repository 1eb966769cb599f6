"""`tickline steps` and `tickline.steps`."""

from collections.abc import Mapping

from tickline._analysis.base import Analysis
from tickline._analysis.combining import Combining, column_sums, sums_by_name
from tickline._analysis.result import Result, Tables
from tickline._analysis.run import Run
from tickline._analysis.steps.report import steps


class Steps(Analysis):
    def answer(self, run: Run) -> Result:
        return steps(run)

    def combining(self) -> Combining:
        return StepsByRank()


class StepsByRank(Combining):
    item_header = "Step"
    measure = "outside_collectives_ns"
    absent_is_zero = False

    def figures(self, tables: Tables) -> dict[str, int]:
        steady = [row for row in tables["steps"] if not row["warm_up"]]
        keys = ("total_ns", "device_ns", "data_wait_ns", "host_ns", "blocked_ns")
        return {"steps": len(steady)} | column_sums(steady, *keys)

    def items(self, tables: Tables) -> Mapping[str, int]:
        rows = tables["steps"]
        return sums_by_name((str(x["step"]), x["total_ns"] - x["collective_ns"]) for x in rows)

    def order_items(self, largest: Mapping[str, int]) -> list[str]:
        return list(largest)
