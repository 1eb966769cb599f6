"""The table of lines."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from tickline import _kernels
from tickline._analysis.lines.estimates import estimate_times
from tickline._analysis.lines.places import places_of, times_by_state
from tickline._analysis.result import Record, Result, Tables
from tickline._analysis.run import Run
from tickline._model.notes import Note
from tickline._model.samples import STATE_NAMES
from tickline._text.cells import printable
from tickline._text.grid import Grid, Prose, laid_out, note_lines
from tickline._text.phrases import counted, percent
from tickline._text.units import format_estimate

_NO_SAMPLES = (
    "No samples: record with `tickline run`, `tickline attach` or profile(sample_hz=200), for "
    "longer than a few of their periods."
)
# With fewer samples, a row's time can be off by a factor of two, and the shares of its states more.
_FEW_SAMPLES = 10
_LEAST_STATE_SHARE, _NOTABLE_SHARE = 0.05, 0.02
_CALLEE_WIDTH = 40


@dataclass(frozen=True)
class Line:
    """The estimated time that one line spent in one callee, or by itself if that is None."""

    file: str
    line: int
    function: str
    callee: str | None
    time_ns: int
    samples: int
    states: Mapping[str, int]


class Coverage(NamedTuple):
    """Where the sampled threads' time went. The three times add up to all of it."""

    samples: int
    lines_ns: int
    libraries_ns: int  # with no line of the user's on the stack
    unsampled_ns: int


class LineSummary(Result, list[Line]):
    """A list of lines, the longest first."""

    _main_table = "rows"

    def __init__(self, lines: Iterable[Line], coverage: Coverage, notes: Sequence[Note]) -> None:
        super().__init__(lines)
        self._coverage = coverage
        self.notes = notes

    def table(self, row_limit: int = 100, time_unit: str | None = None) -> str:
        return self._top(row_limit, time_unit, None)

    def _tables(self) -> Tables:
        rows = [asdict(line) | {"estimated": True} for line in self]
        return {"rows": rows, "coverage": [self._coverage._asdict()]}

    def _blocks(self, rows: int = -1, unit: str | None = None) -> Sequence[Grid | str]:
        return line_blocks(self, self._coverage, rows, unit)

    def _top(self, rows: int, time_unit: str | None, width: int | None) -> str:
        blocks = [*self._blocks(rows, time_unit), Prose(note_lines(self.notes))]
        return laid_out(blocks, width) + "\n"


def summarize_lines(run: Run, raw: bool) -> LineSummary:
    """With `raw`, a row is the innermost line of all, and not the user's."""
    samples = run.samples
    if not len(samples):
        return LineSummary([], Coverage(0, 0, 0, 0), run.notes)
    time_ns, unsampled_ns = estimate_times(run)
    places, place = places_of(samples, in_libraries=raw)
    by_state = times_by_state(samples, time_ns, place, len(places))
    counts = _kernels.sum_by(place, samples.count.astype(np.int64), len(places)).tolist()
    lines = [
        Line(*at, sum(times), count, _by_size(zip(STATE_NAMES, times, strict=True)))
        for at, count, times in zip(places, counts, by_state.tolist(), strict=True)
    ]
    lines_ns = int(by_state.sum())
    coverage = Coverage(
        int(samples.count.sum()), lines_ns, int(time_ns.sum()) - lines_ns, unsampled_ns
    )
    return LineSummary(_longest_first(lines), coverage, run.notes)


def added_up(tables: Tables) -> tuple[list[Line], Coverage]:
    """The lines of several ranks as those of one job, from their rows."""
    groups: dict[tuple[str, int, str, str | None], list[Record]] = {}
    for row in tables["rows"]:
        groups.setdefault((row["file"], row["line"], row["function"], row["callee"]), []).append(
            row
        )
    lines = [
        Line(
            *place,
            sum(row["time_ns"] for row in rows),
            sum(row["samples"] for row in rows),
            _by_size((x, sum(row["states"].get(x, 0) for row in rows)) for x in STATE_NAMES),
        )
        for place, rows in groups.items()
    ]
    coverage = Coverage(*(sum(row[key] for row in tables["coverage"]) for key in Coverage._fields))
    return _longest_first(lines), coverage


def line_blocks(
    lines: Sequence[Line], coverage: Coverage, rows: int, unit: str | None
) -> Sequence[Grid | str]:
    if not coverage.samples:
        return [_NO_SAMPLES]
    whole = coverage.lines_ns + coverage.unsampled_ns
    cells = [_cells(line, whole, unit) for line in (lines if rows < 0 else lines[:rows])]
    title = f"Time by line, estimated from {counted(coverage.samples, 'sample')}"
    headers = ["Line", "Callee", "Time", "Share", "Samples", "State"]
    grid = [Grid(title, headers, cells).top(rows, len(lines))] if lines else []
    remarks = [f"Shares are of {format_estimate(whole, 2, unit)}, added up over threads."] * bool(
        lines
    )
    if coverage.unsampled_ns > _NOTABLE_SHARE * whole:
        share = percent(coverage.unsampled_ns, whole)
        remarks.append(f"Of that, {share} is in spans in which no sample fell, and is in no row.")
    if coverage.libraries_ns > _NOTABLE_SHARE * whole:
        remarks.append(
            f"Threads spent {format_estimate(coverage.libraries_ns, 2, unit)} with no line of "
            "yours on their stack; `tickline table --by line --raw` shows the libraries' lines."
        )
    return [*grid, " ".join(remarks)]


def _cells(line: Line, whole: int, unit: str | None) -> list[str]:
    is_few = line.samples < _FEW_SAMPLES
    states = [
        name if is_few or time == line.time_ns else f"{name} {percent(time, line.time_ns)}"
        for name, time in line.states.items()
        if time >= _LEAST_STATE_SHARE * line.time_ns
    ]
    callee = printable(line.callee or "")
    return [
        f"{line.file}:{line.line} {line.function}",
        callee if len(callee) <= _CALLEE_WIDTH else "..." + callee[3 - _CALLEE_WIDTH :],
        format_estimate(line.time_ns, 1 if is_few else 2, unit),
        "too few" if is_few else percent(line.time_ns, whole),
        f"{line.samples:,}",
        ", ".join(states),
    ]


def _by_size(states: Iterable[tuple[str, int]]) -> dict[str, int]:
    return {name: time for name, time in sorted(states, key=lambda pair: -pair[1]) if time}


def _longest_first(lines: Iterable[Line]) -> list[Line]:
    return sorted(lines, key=lambda x: (-x.time_ns, x.file, x.line, x.function, x.callee or ""))
