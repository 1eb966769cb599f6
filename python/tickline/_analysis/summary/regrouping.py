"""A summary with a row for each name and input shape, stack or overload."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tickline._analysis.costs import SpanCosts
from tickline._analysis.slices import Slice
from tickline._analysis.stacks import Stacks
from tickline._analysis.summary.torch_table import TableContext
from tickline._analysis.summary.totals import Summary, group_by_name, sum_groups, with_allocations
from tickline._model.columns import Int64s
from tickline._model.operator_inputs import classify, flat_shapes
from tickline._model.trace import Trace, timeline_of


def summarize_by(trace: Trace, shapes: bool, stack_depth: int, overloads: bool) -> Summary:
    timeline = timeline_of(trace)
    costs = SpanCosts(Slice(timeline), raw=False)
    # For each attribute to group by: each span's group, each group's value, and a function that
    # turns a value into the row's attribute.
    facets: dict[str, tuple[Int64s, list[Any], Callable[[Any], Any]]] = {}
    if shapes:
        found = classify(timeline, "Input Dims", flat_shapes)
        facets["input_shapes"] = (*found, lambda value: list(map(list, value)))
    if overloads:
        facets["overload_name"] = (*classify(timeline, "Overload Name", lambda x: x or ""), str)
    if stack_depth > 0:
        facets["stack"] = (*_classify_stacks(costs, stack_depth), list)

    by_name, _ = group_by_name(costs)
    group = by_name.astype(np.int64)
    for numbers, values, _ in facets.values():
        group = np.unique(group * len(values) + numbers, return_inverse=True)[1]
    group[~costs.counted] = -1
    rows = sum_groups(costs, group.astype(np.int32), int(group.max(initial=0)) + 1)
    for span, row in rows.items():
        for attribute, (numbers, values, show) in facets.items():
            setattr(row, attribute, show(values[numbers[span]]))
    return Summary(
        with_allocations(costs, rows, [] if shapes else ""),
        TableContext.of(timeline, costs.columns),
    )


def _classify_stacks(costs: SpanCosts, depth: int) -> tuple[Int64s, list[Any]]:
    stacks = Stacks(costs)
    numbers: dict[tuple[str, ...], int] = {}
    tops = (tuple(stacks.names(chain, depth)) for chain in (*range(len(stacks)), -1))
    by_chain = np.fromiter((numbers.setdefault(top, len(numbers)) for top in tops), np.int64)
    return by_chain[stacks.of_span], list(numbers)
