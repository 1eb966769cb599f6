from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tickline
from support.traces import TraceBuilder, rows_by_name
from tickline._model.kinds import Kind


def rows(builder, raw=False):
    found = rows_by_name(tickline.summarize(builder.build(), raw))
    return {name: (row["count"], row["total_ns"], row["self_ns"]) for name, row in found.items()}


def test_a_child_as_long_as_its_own_child_has_no_self_time():
    builder = TraceBuilder().span("parent", 0, 1000).span("child", 100, 900).span("leaf", 100, 900)
    assert rows(builder) == {"parent": (1, 1000, 200), "child": (1, 800, 0), "leaf": (1, 800, 800)}


def test_where_spans_cross_the_later_one_gets_the_time():
    assert rows(TraceBuilder().span("a", 0, 10).span("b", 5, 15)) == {
        "a": (1, 10, 5),
        "b": (1, 10, 10),
    }


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 15), st.integers(1, 2)), max_size=25))
def test_each_instant_belongs_to_the_latest_started_open_span(spans):
    builder = TraceBuilder()
    for index, (start, length, thread) in enumerate(spans):
        builder.span(str(index), start, start + length, thread=thread)
    owned = Counter()
    for track in (1, 2):
        for time in range(45):
            open_spans = [
                (start, -length, index)
                for index, (start, length, thread) in enumerate(spans)
                if thread == track and start <= time < start + length
            ]
            owned.update([max(open_spans)[2]] if open_spans else [])
    assert rows(builder) == {str(i): (1, span[1], owned[i]) for i, span in enumerate(spans)}


def recursion(kind, siblings=False):
    builder = TraceBuilder()
    for depth in range(3):
        builder.span("f", depth * 10, 100 - depth * 10, kind)
        if siblings:
            builder.span("sibling", depth * 10 + 1, depth * 10 + 2, kind)
    return builder


@pytest.mark.parametrize("kind", [Kind.OPERATOR, Kind.SCOPE])
def test_an_only_child_of_the_same_name_folds_as_in_torch(kind):
    assert rows(recursion(kind))["f"] == (1, 100, 100)
    assert rows(recursion(kind, siblings=True))["f"] == (3, 240, 97)
    assert rows(recursion(kind), raw=True)["f"] == (3, 240, 100)


@pytest.mark.parametrize("kind", [Kind.SPAN, Kind.CALL])
def test_spans_and_calls_never_fold(kind):
    assert rows(recursion(kind))["f"] == (3, 240, 100)


def test_steps_are_grouped_names_demangled_and_bookkeeping_hidden_unless_raw():
    builder = TraceBuilder().span("ProfilerStep#1", 0, 10, Kind.SCOPE)
    builder.span("ProfilerStep#2", 10, 20, Kind.SCOPE).span("aten::is_leaf", 1, 3, Kind.OPERATOR)
    builder.span("_ZN3foo3barEv", 30, 40).span("f", 40, 50)
    assert rows(builder) == {
        "ProfilerStep*": (2, 20, 20),
        "foo::bar()": (1, 10, 10),
        "f": (1, 10, 10),
    }
    assert rows(builder, raw=True)["ProfilerStep#1"] == (1, 10, 8)
    assert len(rows(builder, raw=True)) == 5


def test_sums_are_exact_beyond_what_a_double_holds():
    builder = TraceBuilder().span("long", 0, 2**55 + 1).span("long", 0, 2, thread=2)
    assert rows(builder)["long"] == (2, 2**55 + 3, 2**55 + 3)


def test_rows_have_torchs_attributes_in_microseconds():
    builder = TraceBuilder().span("a", 0, 3000).span("b", 1000, 2500).span("a", 5000, 6000)
    summary = tickline.summarize(builder.build())
    a, b = summary
    assert (a.key, a.count, a.cpu_time_total, a.self_cpu_time_total, a.cpu_time) == (
        "a",
        2,
        4,
        2.5,
        2,
    )
    assert (a.device_time_total, a.cpu_memory_usage, a.flops, a.node_id) == (0, 0, 0, -1)
    assert (a.cpu_time_total_str, a.device_type) == ("4.000us", tickline.DeviceType.CPU)
    assert (a.cpu_parent, b.cpu_parent is None) == (None, False)
    total = summary.total_average()
    assert (total.key, total.count, total.self_cpu_time_total) == ("Total", 3, 4)
    assert summary.self_cpu_time_total == 4
    assert summary.to_pandas()["total_ns"].tolist() == [4000, 1500]


def test_something_other_than_a_trace_is_refused():
    with pytest.raises(TypeError, match=r"pass prof\.trace"):
        tickline.summarize(tickline.profile())
