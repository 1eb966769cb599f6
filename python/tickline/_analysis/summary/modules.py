"""Forward and backward time for each torch.nn.Module."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from tickline import _kernels
from tickline._analysis.names import has_partial_rows
from tickline._analysis.result import Tables
from tickline._analysis.run import Run
from tickline._analysis.summary.groupings import GroupedSummary
from tickline._analysis.summary.module_paths import Call, Place, class_of, places_of
from tickline._analysis.summary.module_times import TIMES, ModuleTimes
from tickline._analysis.summary.rows import Row
from tickline._analysis.summary.torch_table import TableContext
from tickline._analysis.summary.totals import Summary
from tickline._model.columns import Int32s, Int64s, Mask
from tickline._model.kinds import DEVICE_KINDS
from tickline._text.grid import Grid
from tickline._text.units import format_time

OUTSIDE = "(backward outside any module)"


@dataclass(slots=True, eq=False, repr=False)
class ModuleRow(Row):
    """Every time but the self times includes that of the modules which this one calls."""

    module_class: str = ""
    depth: int = 0
    forward_ns: int = 0
    backward_ns: int = 0
    forward_device_ns: int = 0
    backward_device_ns: int = 0


class ModuleSummary(GroupedSummary):
    _when_empty = (
        "No modules: the trace has no span of a torch.nn.Module. Record them with "
        "`tickline run --modules` or profile(with_modules=True)."
    )

    def _tables(self) -> Tables:
        records = super()._tables()["rows"]
        for record, row in zip(records, cast("list[ModuleRow]", self), strict=True):
            record |= {"class": row.module_class, "depth": row.depth}
            record |= {key: getattr(row, key) for key in TIMES}
        return {"rows": records}

    def _chosen(self, count: int) -> Sequence[Row]:
        """The heaviest rows, in their present order, so that the tree stays a tree."""
        heaviest = sorted(self, key=lambda row: -max(row.total_ns, row.device_ns))
        kept = set(heaviest if count < 0 else heaviest[:count])
        return [row for row in self if row in kept]

    def _grid(self, rows: Sequence[Row], unit: str | None) -> Grid:
        times = {"Forward": "forward_ns", "Backward": "backward_ns"}
        if any(row.device_ns for row in self):
            times |= {"Device fwd": "forward_device_ns", "Device bwd": "backward_device_ns"}
        cells = [
            [
                "  " * row.depth + row._shown_name,
                row.module_class,
                f"{row.count:,}",
                *(format_time(getattr(row, key), unit) for key in times.values()),
            ]
            for row in cast("Sequence[ModuleRow]", rows)
        ]
        return Grid("Time per module", ["Module", "Class", "Calls", *times], cells)


def summarize_modules(run: Run, raw: bool) -> Summary:
    found = ModuleTimes()
    for part in run.slices_of_steps():
        whole = part.with_whole_operators()
        found.add(whole, run.is_detailed(whole.spans.track, whole.spans.start))
        del part, whole  # before the next one is read
    costs = ["self_device_ns"] if len(run.head.rows_of(run.spans, *DEVICE_KINDS)) else []
    context = TableContext(run.notes, costs, has_partial_rows=has_partial_rows(run.head))
    if not (calls := list(found.calls)):
        return ModuleSummary([], context)
    places = places_of(calls, found.sums[0].tolist())
    table = _rows_by_place(places, calls, found.sums)
    for call in found.partial - {-1}:
        table[places[call]].is_partial = True
    result: list[Row] = list(_as_tree(table))
    count, _, host, _, on_device = found.outside.tolist()
    if count or host:
        outside = ModuleRow(key=OUTSIDE, count=count, total_ns=host, self_ns=host)
        outside.backward_ns = host
        outside.backward_device_ns = outside.device_ns = outside.self_device_ns = on_device
        result.append(outside)
    for row in result:
        row.is_partial |= run.lacks.operators
    return ModuleSummary(result, context)


def _rows_by_place(
    places: Sequence[Place], calls: Sequence[Call], own: Int64s
) -> dict[Place, ModuleRow]:
    numbers: dict[Place, int] = {}
    group = np.array([numbers.setdefault(place, len(numbers)) for place in places], np.int32)
    callers = np.array([call.caller for call in calls], np.int32)
    is_outermost = _outermost_of_group(group, callers)
    times = [_kernels.sum_up(callers, column) * is_outermost for column in own[1:]]
    columns = dict(zip(TIMES, times, strict=True)) | {
        "total_ns": times[0] + times[1],
        "device_ns": times[2] + times[3],
        "count": own[0],
        "self_ns": own[1] + own[2],
        "self_device_ns": own[3] + own[4],
    }
    sums = {key: _kernels.sum_by(group, x, len(numbers)).tolist() for key, x in columns.items()}
    class_by_place = {place: call.kind for place, call in zip(places, calls, strict=True)}
    return {
        place: ModuleRow(module_class=class_by_place[place], **{k: x[at] for k, x in sums.items()})
        for place, at in numbers.items()
    }


def _outermost_of_group(group: Int32s, callers: Int32s) -> Mask:
    """Which calls have no call of the same group around them.

    Lightning calls a module from within itself, and the outer call's time includes the inner's.
    """
    is_outermost = np.ones(len(group), bool)
    calls = np.flatnonzero(callers >= 0)
    above = callers[calls]
    while len(calls):
        is_outermost[calls[group[above] == group[calls]]] = False
        goes_on = is_outermost[calls] & (callers[above] >= 0)
        calls, above = calls[goes_on], callers[above[goes_on]]
    return is_outermost


def _as_tree(table: dict[Place, ModuleRow]) -> list[ModuleRow]:
    """Name each row, and put it after the closest row above it, in order of first call."""
    by_chain = {(*place.root, *place.path): row for place, row in table.items()}
    # The main model's modules have their paths alone. Others' begin with their model's name.
    # It is chosen by size and not by time, so that every run of a program has the same names.
    main = Counter(chain[0] for chain in by_chain).most_common(1)[0][0]
    roots_of_class = Counter(
        class_of(root[-1]) + repr(root[:-1]) for root in {p.root for p in table}
    )
    children = defaultdict(list)
    for place, row in table.items():
        chain = (*place.root, *place.path)
        above = next((chain[:n] for n in range(len(chain) - 1, 0, -1) if chain[:n] in by_chain), ())
        children[above].append((chain, row))
        words = list(chain)
        for at in range(len(place.root)):
            if roots_of_class[class_of(chain[at]) + repr(chain[:at])] == 1:
                words[at] = class_of(chain[at])
        row.key = ".".join(words[1:] if chain[0] == main and len(words) > 1 else words)

    ordered = []
    pending = [(chain, row, 0) for chain, row in reversed(children[()])]
    while pending:
        chain, row, row.depth = pending.pop()
        ordered.append(row)
        pending += [(*child, row.depth + 1) for child in reversed(children[chain])]
    return ordered
