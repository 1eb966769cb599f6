import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tickline
from support.traces import TraceBuilder, worked_example
from tickline._text.cells import display_width


def summary_of(durations):
    builder = TraceBuilder()
    for thread, (name, duration) in enumerate(durations.items()):
        builder.span(name, 0, duration, thread=thread + 1)
    return tickline.summarize(builder.build())


def cells(table):
    lines = table.splitlines()
    rules = [index for index, line in enumerate(lines) if line.startswith("---")]
    return [re.split(r" {2,}", line.strip()) for line in lines[rules[1] + 1 : rules[-1]]]


@pytest.fixture
def mixed():
    return summary_of({"short": 900_000, "long": 2_000_000_000, "middle": 1_100_000})


def test_the_layout_is_torchs():
    def line(name, *numbers):
        return f"{name:>8}  " + "".join(f"{number:>12}  " for number in numbers)

    rule = line("-" * 8, *["-" * 12] * 6)
    assert summary_of({"load": 1500}).table(header="Run 1").splitlines() == [
        "=" * 92,
        "Run 1",
        rule,
        line(
            "Name",
            "Self CPU %",
            "Self CPU",
            "CPU total %",
            "CPU total",
            "CPU time avg",
            "# of Calls",
        ),
        rule,
        line("load", "100.00%", "1.500us", "100.00%", "1.500us", "1.500us", "1"),
        rule,
        "Self CPU time total: 1.500us",
    ]


@pytest.mark.parametrize(
    ("unit", "times", "total"),
    [
        (None, ["900.000us", "2.000s", "1.100ms"], "2.002s"),
        ("s", ["0.001s", "2.000s", "0.001s"], "2.002s"),
        ("ms", ["0.900ms", "2000.000ms", "1.100ms"], "2002.000ms"),
        ("us", ["900.000us", "2000000.000us", "1100.000us"], "2002000.000us"),
    ],
)
def test_a_time_unit_converts_every_cell_and_the_footer(mixed, unit, times, total):
    table = mixed.table(time_unit=unit)
    assert [[row[2], row[4], row[5]] for row in cells(table)] == [[time] * 3 for time in times]
    assert table.endswith(f"Self CPU time total: {total}\n")


def test_a_time_unit_applies_to_device_columns_too():
    builder = TraceBuilder().launch(0, 1000, 1).kernel(2000, 1_502_000, correlation=1)
    table = tickline.summarize(builder.build()).table(time_unit="us")
    assert cells(table)[1][6:] == ["1500.000us", "100.00%", "1500.000us", "1500.000us", "1"]
    assert table.endswith("Self CUDA time total: 1500.000us\n")


def test_an_invalid_time_unit_warns_and_picks_a_unit_per_value(mixed):
    with pytest.warns(tickline.TicklineWarning, match="not 'ns'") as caught:
        assert mixed.table(time_unit="ns") == mixed.table()
    assert caught[0].filename == __file__


def test_rows_are_sorted_by_number_before_the_limit_and_totals_cover_all(mixed):
    table = mixed.table(sort_by="cpu_time_total", row_limit=2)
    assert [row[:2] for row in cells(table)] == [["long", "99.90%"], ["middle", "0.05%"]]
    assert "total: 2.002s" in table
    assert len(cells(mixed.table(row_limit=-1))) == 3


def test_a_bad_sort_key_lists_the_good_ones(mixed):
    with pytest.raises(tickline.TicklineError, match="use one of: self_cpu_time_total") as raised:
        mixed.table(sort_by="self_cpu_total")
    assert isinstance(raised.value, AttributeError)
    for key in str(raised.value).partition("one of: ")[2].split(", "):
        assert len(cells(mixed.table(sort_by=key))) == 3


def test_cuda_in_a_sort_key_means_device():
    summary = tickline.summarize(worked_example().build())
    assert summary.table(sort_by="cuda_time_total") == summary.table(sort_by="device_time_total")


def test_long_names_that_differ_only_at_the_end_stay_distinguishable():
    table = summary_of({"x" * 199 + "1": 5, "x" * 199 + "2": 5, "y" * 200: 5}).table()
    names = [row[0] for row in cells(table)]
    assert [name[-3:] for name in names] == ["xx1", "xx2", "..."]
    assert {len(name) for name in names} == {55}


@given(st.sets(st.text("ab", min_size=50, max_size=90), min_size=1, max_size=12))
def test_different_names_never_print_alike(endings):
    names = [row[0] for row in cells(summary_of({"p" * 60 + end: 1 for end in endings}).table())]
    assert len(set(names)) == len(endings)
    assert max(map(len, names)) <= 55


def test_names_cannot_drive_the_terminal_or_break_the_columns():
    table = summary_of({"\x1b[2Jtwo\nlines": 1, "数据加载": 1}).table()
    assert [row[0] for row in cells(table)] == ["\\x1b[2Jtwo\\nlines", "数据加载"]
    assert len({display_width(line) for line in table.splitlines()[:-1]}) == 1


def test_top_level_events_only_leaves_out_children():
    summary = tickline.summarize(TraceBuilder().span("a", 0, 10).span("b", 1, 2).build())
    assert [row[0] for row in cells(summary.table(top_level_events_only=True))] == ["a"]


def test_spans_that_last_no_time_have_no_share():
    assert cells(summary_of({"a": 0}).table())[0][1:3] == ["NaN", "0.000us"]
