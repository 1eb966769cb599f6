"""Tables and diffs that are worked out in columns equal those made one row at a time."""

import random
from collections import Counter
from dataclasses import asdict, replace

import numpy as np
import pytest

import tickline
from support.many_names import random_trace
from support.traces import TraceBuilder
from tickline._analysis.costs import SpanCosts
from tickline._analysis.diff.names import moved, split_function_name, stable_function_name
from tickline._analysis.diff.report import diff_text
from tickline._analysis.diff.totals import NameTotals, totals_of
from tickline._analysis.names import first_alike
from tickline._analysis.run import Run
from tickline._analysis.slices import Slice
from tickline._analysis.summary.analysis import Table
from tickline._analysis.summary.rows import Parent, Row
from tickline._analysis.summary.sorting import SORT_KEYS, sorted_rows
from tickline._analysis.summary.totals import identity_of, with_allocations
from tickline._model.columns import Texts
from tickline._model.kinds import Extra, Kind
from tickline._model.trace import timeline_of

SEEDS = range(40)


def rows_span_by_span(trace, raw):
    timeline = timeline_of(trace)
    costs, spans = SpanCosts(Slice(timeline), raw=raw), timeline.spans
    by_name, by_first_span = {}, {}
    for span in np.argsort(spans.start, kind="stable").tolist():
        if costs.hidden[spans.label[span]]:
            continue
        parent = costs.parent[span]
        row = Row(
            **{name: int(column[span]) for name, column in costs.columns.items()},
            **identity_of(costs, spans.label[span], {}),
            is_async=span in spans.extra(Extra.ASYNC).rows,
            cpu_parent=Parent(costs.names[spans.label[parent]]) if parent >= 0 else None,
            stack=[],
        )
        if by_name.setdefault((row.key, row.side), row) is row:
            by_first_span[span] = row
        else:
            by_name[row.key, row.side]._add(row)
    return list(by_name.values()) if raw else with_allocations(costs, by_first_span)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_summary_has_the_rows_that_adding_span_by_span_gives(seed):
    trace = random_trace(seed, muting=seed % 3 == 0)
    for raw in (False, True):
        found, expected = tickline.summarize(trace, raw), rows_span_by_span(trace, raw)
        assert [repr(asdict(row)) for row in found] == [repr(asdict(row)) for row in expected]
        assert len({id(row.stack) for row in found}) == len(found)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_command_prints_what_the_list_of_rows_does(seed):
    choose, trace = random.Random(seed), random_trace(seed, muting=seed % 3 == 0)
    run = Run.of(trace)
    for key in (None, *SORT_KEYS):
        rows = choose.choice([-1, 0, 1, 4, 30])
        table = Table(raw=choose.random() < 0.3, rows=rows, sort_by=key)
        printed, every = replace(table, is_printed=True).answer(run), table.answer(run)
        width = choose.choice([None, 40, 100])
        assert table.render(printed, width) == table.render(every, width), key
        unsorted = tickline.summarize(trace, table.raw)
        assert list(map(repr, every)) == list(map(repr, sorted_rows(unsorted, key))), key


def totals_row_by_row(trace):
    """Without the bytes, which the rows of a summary do not have."""
    rows = rows_span_by_span(trace, raw=False)
    on_host, names = {row.key for row in rows if row.side == "host"}, {}
    for row in rows:
        key = stable_function_name(row.key) if row.is_python_function else row.key
        if row.side == "device" and row.key in on_host:
            key += " [device]"
        totals = names.setdefault(key, NameTotals(row.key, row.side))
        totals.is_function |= row.is_python_function
        for cost in ("count", "total_ns", "self_ns", "device_ns"):
            setattr(totals, cost, getattr(totals, cost) + getattr(row, cost))
    return names


@pytest.mark.parametrize("seed", SEEDS)
def test_the_totals_to_compare_are_those_of_the_summary(seed):
    trace = tickline.Trace(timeline_of(random_trace(seed)).replace(marks=None))
    found = [
        (key, asdict(row) | {"copied_bytes": 0}) for key, row in totals_of(trace).names.items()
    ]
    assert found == [(key, asdict(row)) for key, row in totals_row_by_row(trace).items()]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_diff_pairs_and_orders_names_as_sorting_their_records_does(seed):
    traces = random_trace(seed), random_trace(seed + 1000)
    before, after = map(totals_of, traces)
    renamed = moved(before.functions, after.functions)
    old = {renamed.get(key, key): asdict(row) for key, row in before.names.items()}
    new = {key: asdict(row) for key, row in after.names.items()}

    def order(pair):
        sides = [Counter(pair[side] or {}) for side in ("baseline", "candidate")]
        changes = [-abs(sides[1][key] - sides[0][key]) for key in ("self_ns", "total_ns", "count")]
        return changes, pair["name"]

    pairs = [
        {"name": row["name"], "baseline": old.get(key), "candidate": new.get(key)}
        for key, row in (old | new).items()
    ]
    result = tickline.diff(*traces)
    assert result.to_dict()["rows"] == sorted(pairs, key=order)
    assert type(result.rows) is list


@pytest.mark.parametrize("seed", SEEDS)
def test_the_diff_command_prints_what_the_whole_result_does(seed):
    traces = random_trace(seed, muting=seed % 3 == 0), random_trace(seed + 1000)
    for limit, width in [(-1, None), (0, None), (1, None), (3, 60), (30, None)]:
        whole = replace(tickline.diff(*traces), row_limit=limit)
        assert diff_text(*traces, limit, width) == whole._text(width)


def test_changes_in_bytes_are_ordered_even_where_their_sum_needs_65_bits():
    def trace(sizes):
        builder = TraceBuilder()
        for thread, (name, size) in enumerate(sizes.items()):
            for start in (0, 10):
                builder.span(name, start, start + 5, Kind.HOST_COPY, thread, bytes=size)
                builder.mark("[memory]", start + 1, Kind.ALLOCATION, thread, bytes=size)
        return builder.build()

    # Twice the baseline's size wraps around to the smallest integer.
    traces = trace({"huge": 2**62, "small": 1}), trace({"huge": 1, "small": 9})
    assert diff_text(*traces, 30, None) == str(tickline.diff(*traces))


def test_a_function_loses_its_line_as_parsing_its_name_says():
    choose = random.Random(0)
    pieces = ["f", " (", ")", ":", "3", "٣", "²", "-", "\n", "a.py", "(", " ", "): "]
    for _ in range(20_000):
        name = "".join(choose.choices(pieces, k=choose.randrange(7)))
        name += choose.choice(["", ")", ":3)", " (a.py:3)"])
        function = split_function_name(name)
        expected = f"{function.name} ({function.file})" if function else name
        assert stable_function_name(name) == expected, name


def test_names_that_only_share_a_hash_are_told_apart():
    class Colliding(str):
        def __hash__(self):
            return len(self)

    names = list(map(Colliding, ["a", "b", "cc", "a", "ddd", "b"]))
    assert first_alike(names).tolist() == [0, 1, 2, 0, 4, 1]


@pytest.mark.parametrize("odd", ["", "é日本", "a\0b"])
def test_many_texts_are_decoded_as_they_were_given(odd):
    texts = [odd, "", *map(str, range(500)), odd, odd]
    assert Texts.of(texts).tolist() == texts
