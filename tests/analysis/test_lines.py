"""Time by line, on samples that are written out here."""

import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tickline
from support.samples import with_samples
from support.traces import TraceBuilder
from tickline._cli.main import main
from tickline._model.kinds import Kind

MS = 1_000_000
LOAD, SAVE = ["main:3", "load:10"], ["main:4", "save:20", "library/dump:99"]


def lines_of(trace, **options):
    rows = tickline.summarize(trace, by="line", **options)
    return {(row.function, row.line, row.callee): row.time_ns / MS for row in rows}


def two_functions():
    """`load` takes 30 ms of 100, though half of the samples fall in it."""
    builder = TraceBuilder().span("load", 0, 30 * MS).span("save", 30 * MS, 100 * MS)
    seen = [(0, LOAD, "file"), (25, LOAD, "running"), (50, SAVE, "running"), (75, SAVE[:2], "gil")]
    return with_samples(builder, [(at * MS, 25 * MS, *rest) for at, *rest in seen])


def test_samples_divide_the_exact_time_of_the_span_that_they_fell_in():
    expected = {("load", 10, None): 30, ("save", 20, "dump"): 35, ("save", 20, None): 35}
    assert lines_of(two_functions()) == expected
    assert tickline.summarize(two_functions(), by="line")[-1].states == {
        "running": 15 * MS,
        "file": 15 * MS,
    }


def test_raw_rows_are_the_innermost_lines():
    assert lines_of(two_functions(), raw=True)["dump", 99, None] == 35


def test_an_operators_time_belongs_to_the_line_that_called_it():
    builder = TraceBuilder().span("step", 0, 100 * MS).span("aten::mm", MS, 99 * MS, Kind.OPERATOR)
    assert lines_of(with_samples(builder, [(0, 100 * MS, LOAD, "running")])) == {
        ("load", 10, None): 100
    }


def test_time_that_no_sample_or_no_line_of_the_users_stands_for_is_in_no_row():
    builder = TraceBuilder().span("brief", 10 * MS, 20 * MS)
    seen = [(0, 50 * MS, LOAD, "running"), (50 * MS, 50 * MS, ["library/idle:1"], "lock")]
    summary = tickline.summarize(with_samples(builder, seen), by="line")
    assert summary.to_dict()["coverage"] == [
        {"samples": 2, "lines_ns": 45 * MS, "libraries_ns": 45 * MS, "unsampled_ns": 10 * MS}
    ]
    assert "no sample fell" in str(summary)
    assert "--raw" in str(summary)


@given(
    st.lists(st.integers(1, 50), min_size=2, max_size=30), st.lists(st.integers(1, 40), min_size=1)
)
def test_samples_never_add_to_a_spans_time(lengths, periods):
    builder, ends = TraceBuilder(), np.cumsum(lengths) * MS
    for at, (length, end) in enumerate(zip(lengths, ends.tolist(), strict=True)):
        builder.span(f"f{at % 3}", end - length * MS, end)
    starts = (np.cumsum(periods) - periods) * MS
    seen = [
        (start, period * MS, [f"f{np.searchsorted(ends, start, 'right') % 3}:{at % 4}"], "running")
        for at, (start, period) in enumerate(zip(starts.tolist(), periods, strict=True))
        if start < ends[-1]
    ]
    trace = with_samples(builder, seen)
    rows = tickline.summarize(trace, by="line")
    for exact in tickline.summarize(trace):
        assert sum(x.time_ns for x in rows if x.function == exact.key) <= exact.self_ns
    assert all(sum(row.states.values()) == row.time_ns for row in rows)


def test_a_step_has_only_the_samples_that_were_taken_in_it():
    builder = TraceBuilder()
    for number in range(3):
        builder.span(
            f"ProfilerStep#{number}", number * 100 * MS, (number + 1) * 100 * MS, Kind.SCOPE
        )
    # The last stands for ten samples of a thread that did not run, four of them in step 1.
    seen = [(0, 110 * MS, LOAD, "running"), (110 * MS, 50 * MS, SAVE, "running")]
    trace = with_samples(builder, [*seen, (160 * MS, 100 * MS, SAVE[:2], "sleep", 10)])
    assert lines_of(trace, step=1) == {("save", 20, "dump"): 50, ("save", 20, None): 40}
    assert [x.samples for x in tickline.summarize(trace, by="line", step=1)] == [1, 4]
    assert lines_of(trace, step=2) == {("save", 20, None): 60}


def test_a_row_of_a_few_samples_is_not_shown_as_precise():
    seen = [(0, 12_345_678, LOAD, "running", 3), (12_345_678, 987_654_321, SAVE, "lock", 200)]
    title, *_, many, few, _, _ = str(
        tickline.summarize(with_samples(TraceBuilder(), seen), by="line")
    ).splitlines()
    assert "estimated from 203 samples" in title
    assert many.split() == ["app.py:20", "save", "dump", "~990ms", "99%", "200", "lock"]
    assert few.split() == ["app.py:10", "load", "~10ms", "too", "few", "3", "running"]


@pytest.fixture
def ranks(tmp_path):
    for rank in range(2):
        seen = [(0, (rank + 1) * 100 * MS, LOAD, "running", 20)]
        metadata = {"distributedInfo": {"rank": rank, "world_size": 2}}
        trace = with_samples(TraceBuilder().span("mark", 0, 0), seen, metadata=metadata)
        tickline.export(trace, tmp_path / f"rank{rank}.json")
    return tmp_path


def test_ranks_are_compared_by_line_and_added_up(ranks, capsys):
    report = tickline.summarize(ranks, by="line")
    assert [(x["rank"], x["time_ns"]) for x in report.to_dict()["rows"]] == [
        (0, 100 * MS),
        (1, 200 * MS),
    ]
    assert main(["table", "--by", "line", str(ranks)]) == 0
    printed = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["app.py:10", "~100ms", "~150ms", "~200ms", "1"] in printed
    assert ["app.py:10", "load", "~300ms", "100%", "40", "running"] in printed
    assert lines_of(tickline.load(ranks)) == {("load", 10, None): 300}


def test_json_and_csv_have_the_same_rows(ranks, capsys):
    words = ["table", "--by", "line", str(ranks / "rank0.json")]
    main([*words, "--json"])
    assert json.loads(capsys.readouterr().out)["rows"] == [
        {"file": "app.py", "line": 10, "function": "load", "callee": None, "time_ns": 100 * MS}
        | {"samples": 20, "states": {"running": 100 * MS}, "estimated": True}
    ]
    main([*words, "--csv"])
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert (row["line"], json.loads(row["states"])) == ("10", {"running": 100 * MS})
