"""What can be asked of a rank, and the numbers by which ranks are then compared."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from tickline._analysis.copy_totals import copies
from tickline._analysis.queues import idle_time, queue_depth
from tickline._analysis.result import Record, Result
from tickline._analysis.step_split import steps
from tickline._analysis.summary import Summary, summarize
from tickline._analysis.torch_table import sorted_rows
from tickline._capture.folder import is_capture
from tickline._load import OnProgress, read_timeline
from tickline._model.paths import StrPath
from tickline._model.trace import Trace

Tables = dict[str, list[Record]]


@dataclass(frozen=True)
class Question(ABC):
    """It travels to the workers, so it holds only plain values."""

    raw: bool = False
    main_table: ClassVar[str]
    item_header: ClassVar[str]
    absent_is_zero: ClassVar[bool] = True

    @abstractmethod
    def answer(self, trace: Trace) -> Result: ...

    def answer_path(self, path: StrPath, on_progress: OnProgress | None = None) -> Result:
        return self.answer(Trace(read_timeline(path, keep_args=False, on_progress=on_progress)))

    @abstractmethod
    def figures(self, tables: Tables) -> dict[str, int]:
        """A rank's headline numbers."""

    @abstractmethod
    def items(self, tables: Tables) -> Counter[str]:
        """One number for each row that other ranks may have too."""

    @property
    @abstractmethod
    def measure(self) -> str:
        """The name of that number."""


@dataclass(frozen=True)
class TableQuestion(Question):
    sort_by: str | None = None
    main_table = "rows"
    item_header = "Name"

    def answer(self, trace: Trace) -> Summary:
        return self._sorted(summarize(trace, self.raw))

    def answer_path(self, path: StrPath, on_progress: OnProgress | None = None) -> Result:
        if not is_capture(path):
            return super().answer_path(path, on_progress)
        from tickline._captured import open_profile, summary_of

        return self._sorted(summary_of(*open_profile(path), self.raw))

    def _sorted(self, summary: Summary) -> Summary:
        summary[:] = sorted_rows(summary, self.sort_by)
        return summary

    def figures(self, tables: Tables) -> dict[str, int]:
        rows = tables["rows"]
        return {
            "spans": sum(row["count"] for row in rows),
            "host_ns": sum(row["self_ns"] for row in rows if row["side"] == "host"),
            "device_ns": sum(row["total_ns"] for row in rows if row["side"] == "device"),
        }

    def items(self, tables: Tables) -> Counter[str]:
        return _tally((row["name"], row.get(self.measure, 0)) for row in tables["rows"])

    @property
    def measure(self) -> str:
        key = (self.sort_by or "").replace("cuda", "device").replace("cpu_time_total", "ns")
        key = key.replace("time_total", "ns")
        if key in ("count", "total_ns", "device_ns", "self_device_ns"):
            return key
        return "total_ns" if key == "ns" else "self_ns"


class QueueQuestion(Question):
    main_table = "queues"
    item_header = "The launching thread was in"
    measure = "starved_ns"

    def answer(self, trace: Trace) -> Result:
        return queue_depth(trace, self.raw)

    def figures(self, tables: Tables) -> dict[str, int]:
        keys = (
            "busy_ns",
            "starved_ns",
            "latency_ns",
            "unknown_ns",
            "communication_ns",
            "overlap_ns",
        )
        deepest = max((queue["max_depth"] for queue in tables["queues"]), default=0)
        return _sums(tables["devices"], *keys) | {"max_depth": deepest}

    def items(self, tables: Tables) -> Counter[str]:
        return _tally((row["name"], row["starved_ns"]) for row in tables["blame"])


class IdleQuestion(QueueQuestion):
    main_table = "blame"

    def answer(self, trace: Trace) -> Result:
        return idle_time(trace, self.raw)


class CopiesQuestion(Question):
    main_table = "copies"
    item_header = "Direction"
    measure = "total_ns"

    def answer(self, trace: Trace) -> Result:
        return copies(trace)

    def figures(self, tables: Tables) -> dict[str, int]:
        return _sums(tables["copies"], "count", "bytes", "total_ns")

    def items(self, tables: Tables) -> Counter[str]:
        return _tally((row["kind"], row["total_ns"]) for row in tables["copies"])


class StepsQuestion(Question):
    main_table = "steps"
    item_header = "Step"
    measure = "outside_collectives_ns"
    absent_is_zero = False

    def answer(self, trace: Trace) -> Result:
        return steps(trace)

    def figures(self, tables: Tables) -> dict[str, int]:
        keys = ("total_ns", "device_ns", "data_wait_ns", "host_ns")
        return {"steps": len(tables["steps"])} | _sums(tables["steps"], *keys)

    def items(self, tables: Tables) -> Counter[str]:
        rows = tables["steps"]
        return _tally((str(row["step"]), row["total_ns"] - row["collective_ns"]) for row in rows)


def _sums(rows: list[Record], *keys: str) -> dict[str, int]:
    return {key: sum(row[key] for row in rows) for key in keys}


def _tally(pairs: Iterable[tuple[str, int]]) -> Counter[str]:
    tally: Counter[str] = Counter()
    for name, value in pairs:
        tally[name] += value
    return tally
