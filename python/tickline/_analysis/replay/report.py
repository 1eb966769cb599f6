"""The result of `what_if`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass
from statistics import median
from typing import Any

from tickline._analysis.result import Result, Tables
from tickline._model.notes import Note
from tickline._text.cells import marked_partial
from tickline._text.grid import Grid, Prose
from tickline._text.phrases import counted, percent, shown
from tickline._text.units import format_share, format_time

_NAME_WIDTH = 70
_HOW_TO_SCALE = (
    "To see what a change would save, add for example --scale NAME=0.5, or scale={NAME: 0.5}."
)
_SERVES_CLIENTS = (
    "There is no prediction. This program seems to serve clients, who decide how long it runs. "
    "tickline predicts the latency of requests that it has recorded, as tickline.asgi and "
    "tickline.wsgi do. For any other server, measure the change with `tickline gate`."
)


@dataclass(frozen=True)
class Piece:
    """The time that spans of one name hold on a critical path. `side` is "host" or "device"."""

    name: str
    side: str
    critical_ns: int
    partial: bool = False  # an overhead budget let only some of its calls be recorded

    @property
    def _shown_name(self) -> str:
        return marked_partial(self.name) if self.partial else self.name


@dataclass(frozen=True)
class PredictedStep:
    step: int
    total_ns: int
    predicted_ns: int
    warm_up: bool
    rank: int | None


@dataclass(frozen=True)
class PredictedRoute:
    name: str
    count: int
    p50_ns: int
    predicted_p50_ns: int
    p99_ns: int
    predicted_p99_ns: int


@dataclass(frozen=True)
class Scaled:
    pattern: str
    factor: float
    spans: int


@dataclass(frozen=True, repr=False)
class Prediction(Result):
    """`critical_path` adds up to `predicted_ns`, and `recorded_path` to `baseline_ns`.

    How long a server runs is up to its clients, so it has no `predicted_ns`. If its requests were
    recorded, it has `requests` in place of both lengths, and `recorded_path` is their time. Nor is
    there a `predicted_ns` for the stretches that `keep_slow` saved.
    """

    baseline_ns: int | None
    predicted_ns: int | None
    critical_path: Sequence[Piece]
    recorded_path: Sequence[Piece]
    steps: Sequence[PredictedStep]
    scaled: Sequence[Scaled]
    notes: Sequence[Note]
    requests: Sequence[PredictedRoute] = ()
    _rows: int = 20
    _is_paced_from_outside: bool = False
    _is_kept: bool = False
    _main_table = "critical_path"

    def _tables(self) -> Tables:
        keys = "critical_path", "recorded_path", "steps", "scaled", "requests"
        return {key: list(map(asdict, getattr(self, key))) for key in keys}

    def to_dict(self) -> dict[str, Any]:
        times = {"baseline_ns": self.baseline_ns, "predicted_ns": self.predicted_ns}
        return times | super().to_dict()

    def _blocks(self) -> Sequence[Grid | Prose | str]:
        if not self.recorded_path:
            return ["There is no critical path, since the trace has no span that takes any time."]
        if self.baseline_ns is None:
            return self._of_requests()
        if not self.scaled:
            took = "" if self._is_kept else f"The run took {format_time(self.baseline_ns)}. "
            path = self._path_grid("Critical path")
            return [took + bottleneck("is", self.critical_path), path, _HOW_TO_SCALE]
        if self._is_kept:
            subject = f"If {self._changes()}, the steps that were kept would take these times."
            return [subject, self._steps_grid()] if self.steps else ["No whole step was kept."]
        if self.predicted_ns is None:
            return [_SERVES_CLIENTS]
        blocks: list[Grid | Prose | str] = [
            Prose(self._sentences(self.baseline_ns, self.predicted_ns))
        ]
        if self.critical_path:
            blocks.append(self._path_grid("Critical path after the change"))
        return [*blocks, self._steps_grid()] if self.steps else blocks

    def _changes(self) -> str:
        """A server's functions may be known only from samples, so its spans are not counted."""
        return " and ".join(
            shown(x.pattern, _NAME_WIDTH)
            + ("" if self.requests else f" ({counted(x.spans, 'span')})")
            + f" took {x.factor:g} times as long"
            for x in self.scaled
        )

    def _of_requests(self) -> Sequence[Grid | str]:
        if not self.scaled:
            return [self._path_grid("The time of requests"), _HOW_TO_SCALE]
        first = max(self.requests, key=lambda x: x.count * abs(x.p50_ns - x.predicted_p50_ns))
        change = _change(first.p50_ns, first.predicted_p50_ns)
        cells = [[x.name, f"{x.count:,}", *map(format_time, astuple(x)[2:])] for x in self.requests]
        return [
            f"If {self._changes()}, the median request to {shown(first.name)} would {change}.",
            Grid(
                "Latency", ["Route", "Count", "Median", "Predicted", "p99", "Predicted"], cells
            ).top(self._rows),
        ]

    def _sentences(self, baseline_ns: int, predicted_ns: int) -> list[str]:
        lines = [f"If {self._changes()}, the run would {_change(baseline_ns, predicted_ns)}."]
        if steady := [step for step in self.steps if not step.warm_up]:
            before = median(step.total_ns for step in steady)
            after = median(step.predicted_ns for step in steady)
            lines.append(f"The median step would {_change(before, after)}.")
        if self._is_paced_from_outside:
            lines.append(
                "This assumes that nothing outside the trace changes its pace. If clients wait for "
                "this program, the real change may be far larger: measure it with `tickline gate`."
            )
        if self.critical_path:
            old, new = self.recorded_path[0], self.critical_path[0]
            is_same = (old.name, old.side) == (new.name, new.side)
            lines.append(
                bottleneck("would still be" if is_same else "would become", self.critical_path)
            )
        return lines

    def _path_grid(self, title: str) -> Grid:
        recorded = {(piece.name, piece.side): piece.critical_ns for piece in self.recorded_path}
        pieces = self.critical_path if self._rows < 0 else self.critical_path[: self._rows]
        rows = [
            (x._shown_name, x.side, x.critical_ns, recorded.get((x.name, x.side), 0))
            for x in pieces
        ]
        whole = sum(piece.critical_ns for piece in self.critical_path)
        rest_before = sum(recorded.values()) - sum(row[3] for row in rows)
        if rest := len(self.critical_path) - len(pieces):
            rest_ns = whole - sum(row[2] for row in rows)
            rows.append((f"({counted(rest, 'other name')})", "", rest_ns, rest_before))
        elif rest_before:
            rows.append(("(no longer on the path)", "", 0, rest_before))
        columns = 5 if self.scaled else 4
        cells = [
            [name, side, format_time(time), format_share(time, whole), format_time(was)]
            for name, side, time, was in rows
        ]
        header = ["Name", "Side", "Time", "Share", "Before"]
        return Grid(title, header[:columns], [row[:columns] for row in cells])

    def _steps_grid(self) -> Grid:
        own = [step for step in self.steps if step.rank == self.steps[0].rank]
        steps = own if self._rows < 0 else own[: self._rows]
        title = "Steps" if len(own) == len(self.steps) else f"Steps of rank {own[0].rank}"
        if len(steps) < len(own):
            title += f" (the first {len(steps):,} of {len(own):,})"
        cells = [
            [
                f"{step.step} (warm-up)" if step.warm_up else str(step.step),
                format_time(step.total_ns),
                format_time(step.predicted_ns),
            ]
            for step in steps
        ]
        return Grid(title, ["Step", "Recorded", "Predicted"], cells)


def _change(before: float, after: float) -> str:
    if format_time(before) == format_time(after):
        return f"still take {format_time(before)}"
    difference = f"{percent(abs(after - before), before)} {'less' if after < before else 'more'}"
    return f"take {format_time(after)} instead of {format_time(before)}, which is {difference}"


def bottleneck(verb: str, path: Sequence[Piece]) -> str:
    whole, first = sum(piece.critical_ns for piece in path), path[0]
    sentence = (
        f"The bottleneck {verb} {shown(first.name, _NAME_WIDTH)}, with "
        f"{percent(first.critical_ns, whole)} of the critical path."
    )
    if on_device := sum(piece.critical_ns for piece in path if piece.side == "device"):
        sentence += f" In all, {percent(on_device, whole)} of it is on a device."
    return sentence
