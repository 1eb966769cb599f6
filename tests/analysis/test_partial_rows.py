"""A function that was muted is marked wherever its count and times are shown."""

import csv
import io
import json

import pytest

import tickline
from support.traces import TraceBuilder, rows_by_name
from tickline._analysis.summary.regrouping import summarize_by
from tickline._cli.main import main
from tickline._cli.run.tables import span_table
from tickline._model.kinds import Kind
from tickline.profiler._events import list_events

HOT, COLD = "hot (app.py:3)", "cold (app.py:9)"


def trace_of(muted, calls=2, hot=HOT):
    """Two steps. All the calls of `hot` are in the first."""
    builder = TraceBuilder()
    for step in (1, 2):
        builder.span(f"ProfilerStep#{step}", 1000 * step, 1000 * step + 900, Kind.SCOPE)
        builder.span(COLD, 1000 * step + 500, 1000 * step + 600, Kind.CALL)
    for call in range(calls):
        builder.span(hot, 1000 + 10 * call, 1005 + 10 * call, Kind.CALL)
    return builder.build(metadata={} if muted is None else {"muted_calls": muted})


def flags(result):
    return {name: row["partial"] for name, row in rows_by_name(result).items()}


def marked_lines(text):
    return [line.strip() for line in text.splitlines() if "[partial]" in line]


@pytest.fixture
def printed(capsys):
    def printed(*words):
        assert main(list(map(str, words))) == 0
        return capsys.readouterr().out

    return printed


def test_every_way_to_the_rows_says_which_one_is_partial():
    trace = trace_of([HOT])
    summary = tickline.summarize(trace)
    for result in (
        summary,
        summary.key_averages(),
        tickline.summarize(trace, step=1),
        summarize_by(trace, shapes=True, stack_depth=0, overloads=False),
        list_events(trace, shows_python_functions=True).key_averages(),
    ):
        assert flags(result) == {"ProfilerStep*": False, HOT: True, COLD: False}
        assert [row.key for row in result if row.is_partial] == [HOT]
        for text in (result.table(), result._repr_html_()):
            assert (text.count("[partial]"), text.count(f"[partial] {HOT}")) == (1, 1)
    assert summary.total_average().is_partial


def test_a_data_frame_has_the_column():
    pytest.importorskip("pandas")
    frame = tickline.summarize(trace_of([HOT])).to_pandas()
    assert frame[frame["partial"]]["name"].tolist() == [HOT]


@pytest.mark.parametrize("muted", [None, [], HOT, {HOT: 1}, [HOT, 3], [[HOT]], 7])
def test_without_a_sound_list_nothing_changes(muted):
    trace = trace_of(muted)
    for result in (tickline.summarize(trace), tickline.diff(trace, trace)):
        assert "partial" not in f"{result} {result.to_dict()} {result._repr_html_()}".lower()


def test_only_a_function_can_be_muted():
    builder = TraceBuilder().span("span", 0, 5).span(HOT, 10, 15).span(HOT, 20, 25, Kind.CALL)
    trace = builder.kernel(0, 5, HOT).build(metadata={"muted_calls": ["span", HOT]})
    found = {(row.key, row.side): row.is_partial for row in tickline.summarize(trace)}
    assert found == {("span", "host"): False, (HOT, "host"): True, (HOT, "device"): False}


def test_a_muted_module_is_marked():
    builder = TraceBuilder().span("nn.Module: Net_0", 0, 50, Kind.CALL)
    builder.span("nn.Module: Linear_0", 10, 20, Kind.CALL)
    trace = builder.build(metadata={"muted_calls": ["nn.Module: Linear_0"]})
    summary = tickline.summarize(trace, by="module")
    assert list(flags(summary).values()) == [False, True]
    assert len(marked_lines(summary.table())) == 1


def test_the_mark_survives_every_width():
    names = [f"{'long_' * 30}{number} (app.py:{number})" for number in range(12)]
    builder = TraceBuilder()
    for at, name in enumerate(names):
        builder.span(name, 10 * at, 10 * at + 5, Kind.CALL)
    for muted in (names[:1], names[:11]):
        trace = builder.build(metadata={"muted_calls": muted})
        summary, change = tickline.summarize(trace), tickline.diff(trace, trace)
        assert summary._repr_html_().count("[partial]") == len(muted)
        for width in range(1, 60):
            table = summary.table(max_name_column_width=width)
            assert len(marked_lines(table)) == len(muted), table
        for width in range(30, 170):
            for text in (summary._top(-1, None, width), change._text(width)):
                # A narrow terminal gets several tables, each with every name.
                tables = sum(line.startswith("Name ") for line in map(str.lstrip, text.split("\n")))
                assert len(marked_lines(text)) == len(muted) * tables > 0, text


def test_the_commands_mark_it(tmp_path, printed, capsys):
    tickline.export(trace_of([HOT]), path := tmp_path / "trace.json")
    for options in ([], ["--raw"], ["--step", 1]):
        (line,) = marked_lines(printed("table", path, *options))
        assert line.startswith(f"[partial] {HOT}")
    rows = csv.DictReader(io.StringIO(printed("table", path, "--csv")))
    assert {row["name"] for row in rows if row["partial"] != "False"} == {HOT}
    shown = span_table(tickline.summarize(path), None, "all", 0.02)
    assert f"[partial] {HOT}" in shown


def test_a_name_is_partial_across_ranks_if_any_rank_muted_it(tmp_path, printed):
    for rank, muted in enumerate([None, [HOT]]):
        tickline.export(trace_of(muted), tmp_path / f"rank-{rank}.json")
    answer = json.loads(printed("table", tmp_path, "--json"))
    assert [(row["rank"], row["name"]) for row in answer["rows"] if row["partial"]] == [(1, HOT)]
    assert [row["name"] for row in answer["row_spread"] if row["partial"]] == [HOT]
    (line,) = marked_lines(printed("table", tmp_path))
    assert line.startswith(f"[partial] {HOT}")
    assert "partial" not in printed("steps", tmp_path, "--json")


def test_a_rank_that_muted_it_before_the_step_still_makes_it_partial(tmp_path):
    tickline.export(trace_of(None, calls=120), tmp_path / "rank-0.json")
    tickline.export(trace_of([HOT]), tmp_path / "rank-1.json")
    report = tickline.summarize(tmp_path, step=2)
    assert [row["rank"] for row in report.to_dict()["rows"] if row["name"] == HOT] == [0]
    assert f"[partial] {HOT}" in str(report)


@pytest.mark.parametrize("moved", [HOT, "hot (app.py:40)", "hot (elsewhere/app.py:3)"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_diff_shows_no_change_for_a_function_muted_on_either_side(moved, order):
    result = tickline.diff(*[trace_of([HOT]), trace_of(None, calls=40, hot=moved)][::order])
    name = moved if order == 1 else HOT
    assert flags(result) == {"ProfilerStep*": False, name: True, COLD: False}
    (line,) = marked_lines(str(result))
    calls, before, after, *changes = line.removeprefix(f"[partial] {name}").split()
    assert [before, after][::order] == ["0.010us", "0.200us"]
    assert {calls, *changes} == {"?"}
