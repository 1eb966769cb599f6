"""Forward and backward time for each torch.nn.Module."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from tickline import _kernels
from tickline._analysis.backward import find_backward
from tickline._analysis.names import MODULE_PREFIX, partial_labels
from tickline._analysis.result import Tables
from tickline._analysis.summary.groupings import GroupedSummary
from tickline._analysis.summary.module_paths import Place, class_of, module_calls, places_of
from tickline._analysis.summary.rows import Row
from tickline._analysis.summary.torch_table import TableContext
from tickline._analysis.summary.totals import Summary
from tickline._analysis.tree import Tree
from tickline._model.columns import Int32s, Int64s, Mask
from tickline._model.metadata import muted_calls_in
from tickline._model.trace import Timeline, rows_labelled
from tickline._text.grid import Grid
from tickline._text.units import format_time

OUTSIDE = "(backward outside any module)"
_TIMES = ("forward_ns", "backward_ns", "forward_device_ns", "backward_device_ns")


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
            record |= {key: getattr(row, key) for key in _TIMES}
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


def summarize_modules(timeline: Timeline, raw: bool) -> Summary:
    spans, tree = timeline.spans, Tree(timeline)
    backward = find_backward(timeline, tree)
    is_module = np.array([label.name.startswith(MODULE_PREFIX) for label in timeline.labels], bool)
    rows = rows_labelled(spans, is_module)
    # Checkpointing calls modules again during the backward pass, whose time has that already.
    rows = rows[~backward.is_inside[rows]]
    costs = ["self_device_ns"] if len(tree.launched.tasks) else []
    has_muted_calls = bool(muted_calls_in(timeline.metadata))
    context = TableContext(timeline.notes, costs, has_muted_calls=has_muted_calls)
    if not len(rows):
        return ModuleSummary([], context)

    # For each span, the index in `rows` of the innermost module around it. The last is for -1.
    index = np.full(len(spans) + 1, -1, np.int32)
    index[rows] = np.arange(len(rows))
    index[:-1] = index[tree.inside(is_module)]
    callers = index[tree.parent[rows]]
    device = np.zeros(len(spans), np.int64) if tree.device_ns is None else tree.device_ns
    owners = index[backward.forward]

    def backward_sums(values: Int64s) -> Int64s:
        return _kernels.sum_up(callers, _kernels.sum_by(owners, values[backward.rows], len(rows)))

    times = spans.duration[rows], backward_sums(spans.duration), device[rows], backward_sums(device)
    calls = module_calls(timeline, rows, callers.astype(np.int64))
    places = places_of(calls)
    table = _rows_by_place(places, [call.kind for call in calls], callers, times)
    for call in np.flatnonzero(partial_labels(timeline)[spans.label[rows]]).tolist():
        table[places[call]].is_partial = True
    result: list[Row] = list(_as_tree(table))
    if len(rest := backward.rows[owners < 0]):
        host, on_device = int(spans.duration[rest].sum()), int(device[rest].sum())
        outside = ModuleRow(key=OUTSIDE, count=len(rest), total_ns=host, self_ns=host)
        outside.backward_ns = host
        outside.backward_device_ns = outside.device_ns = outside.self_device_ns = on_device
        result.append(outside)
    return ModuleSummary(result, context)


def _rows_by_place(
    places: Sequence[Place], classes: Sequence[str], callers: Int32s, times: Sequence[Int64s]
) -> dict[Place, ModuleRow]:
    numbers: dict[Place, int] = {}
    group = np.array([numbers.setdefault(place, len(numbers)) for place in places], np.int32)
    host, device = times[0] + times[1], times[2] + times[3]
    inclusive = dict(zip(_TIMES, times, strict=True)) | {"total_ns": host, "device_ns": device}
    is_outermost = _outermost_of_group(group, callers)
    columns = {key: values * is_outermost for key, values in inclusive.items()} | {
        "count": np.ones(len(group), np.int64),
        "self_ns": host - _kernels.sum_by(callers, host, len(group)),
        "self_device_ns": device - _kernels.sum_by(callers, device, len(group)),
    }
    sums = {key: _kernels.sum_by(group, x, len(numbers)).tolist() for key, x in columns.items()}
    class_by_place = dict(zip(places, classes, strict=True))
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
