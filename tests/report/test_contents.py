"""What a report says and draws."""

import subprocess
import sys

import numpy as np
import pytest

import tickline
from support.reports import MS, training, write_job
from support.traces import TraceBuilder, complete, worked_example, write_rank, write_trace
from tickline._cli.main import main
from tickline._model.columns import Events
from tickline._model.kinds import Kind
from tickline._model.trace import Label, Timeline, Trace
from tickline._model.tracks import Process, Track
from tickline._report import analyses, dependencies
from tickline._report import page as page_module
from tickline._report.limits import Limits

LOADER = "enumerate(DataLoader)#next"


def boxes_of(page):
    """The lane, depth, name, start, duration and count of each box."""
    drawn = page.drawings["timeline"]
    lanes = [drawn["lanes"][lane]["name"] for lane in drawn["lane"]]
    names = [drawn["names"][name] for name in drawn["name"]]
    starts = np.cumsum(drawn["startStep"]).tolist()
    columns = lanes, drawn["depth"], names, starts, drawn["duration"], drawn["count"]
    return list(zip(*columns, strict=True))


def frames_of(flame):
    paths = []
    for parent, name in zip(flame["parent"], flame["name"], strict=True):
        paths.append((paths[parent] + ";" if parent >= 0 else "") + flame["names"][name])
    figures = zip(flame["total"], flame["self"], flame["count"], strict=True)
    return dict(zip(paths, figures, strict=True))


def bulk(start, duration, label, track, names):
    tracks = [Track(Process(1), tid, f"thread {tid}") for tid in range(track.max() + 1)]
    spans = Events(start, duration, label.astype(np.int32), track.astype(np.int32))
    labels = [Label(name, Kind.SPAN) for name in names]
    return Trace(Timeline(labels=labels, tracks=tracks, spans=spans))


def test_the_worked_example_leads_with_its_starvation(report):
    page = report(worked_example().build())
    assert page.findings[0] == (
        "Device 0 was starved for 39% of the time from its first task to its last, mostly in C."
    )
    assert page.sections == ["findings", "timeline", "path", "flames", "table", "queues"]
    (depth,) = page.drawings["depths"]
    assert depth["values"] == [1, 2, 3, 4, 3, 2, 1, 0, 1, 0]
    assert ("stream 7", 0, "kernel", 210, 20, 1) in boxes_of(page)
    assert not page.reductions


def test_a_muted_function_is_marked_in_the_table_of_names(report, tmp_path):
    builder = (
        TraceBuilder().span("f (a.py:1)", 0, 9, Kind.CALL).span("g (a.py:5)", 10, 12, Kind.CALL)
    )
    trace = builder.build(metadata={"muted_calls": ["f (a.py:1)"]})
    names = report(trace).texts('<td class="name">(.*?)</td>')
    assert names == ["[partial] f (a.py:1)", "g (a.py:5)"]

    (tmp_path / "job").mkdir()
    tickline.export(builder.build(), tmp_path / "job/rank-0.json")
    tickline.export(trace, tmp_path / "job/rank-1.json")
    # Once across the ranks, and once in the table of the rank that muted it.
    assert report(tmp_path / "job").markup.count(">[partial] f (a.py:1)<") == 2


def test_each_starved_device_is_blamed_on_its_own_thread(report):
    builder = TraceBuilder()
    for device, (name, gap) in enumerate([("tokenize", 80), ("decode", 20)]):
        builder.span(name, 0, 200, thread=device + 1)
        for correlation, start in enumerate([0, 10 + gap], 10 * device):
            builder.launch(start, start + 1, correlation, thread=device + 1)
            builder.kernel(start, start + 10, device=device, correlation=correlation)
    assert report(builder.build()).findings[:2] == [
        "Device 0 was starved for 80% of the time from its first task to its last, "
        "mostly in tokenize.",
        "Device 1 was starved for 50% of the time from its first task to its last, "
        "mostly in decode.",
    ]


def test_the_page_has_the_findings_of_explain_and_draws_steps_and_copies(report):
    builder = TraceBuilder().span("ProfilerStep#1", 0, 100_000, Kind.SCOPE)
    builder.span(LOADER, 0, 30_000, Kind.SCOPE)
    builder.span("Memcpy HtoH", 40_000, 50_000, Kind.HOST_COPY, bytes=4096)
    for ticket in range(5):
        builder.enqueue("jobs", 0, ticket).task(
            "jobs", 1 + ticket * 1000, 1001 + ticket * 1000, ticket
        )
    page = report(builder.build())
    assert page.findings == [x.message for x in tickline.explain(builder.build()).findings]
    assert page.findings[0].startswith("Waiting for data took 30% of the steady steps")
    parts = {"Device": [0], "Data wait": [30_000], "Host": [70_000]}
    assert (page.drawings["steps"]["labels"], page.drawings["steps"]["parts"]) == (["1"], parts)
    assert page.drawings["copies"] == [{"name": "HtoH", "times": [50_000], "values": [4096]}]
    assert ("HtoH", 0, "Memcpy HtoH", 40_000, 10_000, 1) in boxes_of(page)


def test_a_page_with_no_problem_says_so(report):
    assert (
        "No known pattern of waste was seen"
        in report(TraceBuilder().span("work", 0, 10).build()).markup
    )


def test_sections_with_nothing_to_show_are_left_out(report):
    page = report(TraceBuilder().span("work", 0, 10).build())
    assert page.sections == ["findings", "timeline", "flames", "table"]
    assert page.path.stat().st_size < 100_000
    assert report(TraceBuilder().build()).sections == []


def test_flame_frames_add_up_by_path_and_fold_as_the_table_does(report):
    builder = TraceBuilder().span("main", 0, 100).span("leaf", 70, 75).span("leaf", 80, 90)
    builder.span("op", 10, 60, Kind.OPERATOR).span("op", 20, 50, Kind.OPERATOR)
    builder.launch(30, 35, 1, "launch").kernel(40, 47, correlation=1)
    host, device = report(builder.build()).drawings["flames"]
    assert frames_of(host) == {
        "main": (100, 35, 1),
        "main;op": (50, 45, 1),
        "main;leaf": (15, 15, 2),
        "main;op;launch": (5, 5, 1),
    }
    assert frames_of(device) == {"main": (7, 0, 1), "main;op": (7, 7, 1)}


def test_crossing_spans_never_cover_each_other(report):
    builder = TraceBuilder().span("a", 0, 10).span("b", 5, 15).span("c", 12, 20)
    assert [box[1:3] for box in boxes_of(report(builder.build()))] == [(0, "a"), (1, "b"), (0, "c")]


def test_memory_is_the_running_sum_without_failed_allocations(report):
    builder = TraceBuilder().span("work", 0, 10)
    for time, size in enumerate([100, 50, -100]):
        builder.mark("[memory]", time, Kind.ALLOCATION, thread=1 + time % 2, bytes=size, device=0)
    builder.mark("[OutOfMemory]", 5, Kind.ALLOCATION, bytes=10**9, device=0)
    (curve,) = report(builder.build()).drawings["memory"]
    assert (curve["name"], curve["values"]) == ("device 0", [0, 100, 150, 50])


def test_a_large_trace_is_reduced_but_counted_in_full(report):
    rows = np.arange(600_000)
    duration = np.where(rows == 333_333, 9, 5)
    page = report(bulk(10 * rows, duration, rows == 333_333, 0 * rows, ["short", "long"]))
    boxes = boxes_of(page)
    assert len(boxes) <= 120_000
    assert sum(box[-1] for box in boxes) == 600_000
    assert sum(box[2] == "long" for box in boxes) == 1
    assert "600,000 spans are drawn as" in page.reductions
    assert f'data-v="{5 * 599_999}"' in page.markup


def test_many_long_names_and_tracks_still_make_a_small_page(report):
    rows = np.arange(300_000)
    names = [f"{number} {'<T>' * 90}" for number in range(12_000)]
    page = report(bulk(10**9 * rows, 10**8 + rows, rows % 12_000, rows % 1000, names))
    assert page.path.stat().st_size < 10_000_000  # which leaves room for Plotly
    for said in (
        "320 busiest of 1,000 tracks",
        "2,000 heaviest of 12,000 names",
        "4,000 of 12,000",
    ):
        assert said in page.reductions


def test_very_deep_spans_are_said_to_be_left_out(report):
    rows = np.arange(100)
    page = report(bulk(rows, 1000 - 2 * rows, 0 * rows, 0 * rows, ["recurse"]))
    assert "36 spans more than 64 deep" in page.reductions


def test_a_reduced_curve_keeps_its_peak_and_its_end(report):
    builder = TraceBuilder().span("work", 0, 10)
    for time in range(30_000):
        builder.mark("n", time, Kind.COUNTER, value={777: 99.0, 778: -5.0}.get(time, time % 7))
    page = report(builder.build())
    (curve,) = page.drawings["counters"]
    assert len(curve["times"]) <= 10_001
    points = dict(zip(curve["times"], curve["values"], strict=True))
    assert (points[777], points[778], points[29_999]) == (99, -5, 29_999 % 7)
    assert "highs and lows" in page.reductions


def test_a_folder_names_its_straggler_and_shows_it_first(report, tmp_path):
    for rank in range(6):
        write_rank(tmp_path, rank, 80 if rank == 4 else 20 + rank)
    (tmp_path / "broken.json").write_text("{")
    page = report(tmp_path)
    assert page.findings[0].startswith("Rank 4 is the slowest of the ranks that were read")
    titles = page.texts(r'aria-pressed="\w+">(Rank.*?)<')
    assert titles == ["Rank 4 (slowest of those read)", "Rank 5", "Rank 3", "Rank 0"]
    assert page.data["ranks"][0]["labels"] == list("012345")
    assert "broken.json" in page.markup
    assert report(tmp_path, "--rank", "2").texts(r'"true">(Rank.*?)<') == ["Rank 2"]


@pytest.mark.parametrize(
    ("augment_ms", "said", "title"),
    [
        ([50, 50], "There is no straggler among the 2 ranks: all spent as long", "Rank 0"),
        ([50, 51], "There is no straggler among the 2 ranks. The slowest is rank 1", "Rank 1"),
        ([50, 56], "Rank 1 is the straggler", "Rank 1 (straggler)"),
        ([50, 90], "Rank 1 is the straggler", "Rank 1 (straggler)"),
    ],
)
def test_a_folder_and_its_merged_trace_judge_the_ranks_alike(
    report, tmp_path, augment_ms, said, title
):
    folder = write_job(tmp_path / "job", augment_ms)
    assert report(folder).texts("<option>(Rank.*?)<")[0] == title
    for source in (folder, tickline.load(folder)):
        assert sum(finding.startswith(said) for finding in report(source).findings) == 1


def test_a_rank_that_is_far_behind_in_few_steps_gets_no_all_clear(report, tmp_path):
    (folder := tmp_path / "job").mkdir()
    for rank, lengths in enumerate([(100, 100, 100), (100, 9000, 9000)]):
        events = [complete(f"ProfilerStep#{at}", 10_000 * at, x) for at, x in enumerate(lengths)]
        write_trace(folder / f"{rank}.json", events, distributedInfo={"rank": rank})
    for source in (folder, tickline.load(folder)):
        (said,) = (x for x in report(source).findings if "The slowest is rank 1" in x)
        assert said.startswith("None of the 2 ranks was shown to lag consistently.")


def test_one_rank_alone_gets_no_verdict_on_stragglers(report, tmp_path):
    assert "straggler" not in report(write_job(tmp_path / "job", [50], [0])).markup


def test_the_report_of_a_file_has_the_sections_that_need_arguments(report, tmp_path):
    tickline.export(training(), tmp_path / "trace.json")
    assert {"roofline", "collectives"} < set(report(tmp_path / "trace.json").sections)


def test_a_huge_trace_names_the_sections_that_it_leaves_out(report, monkeypatch):
    whole = report(training())
    assert "Left out" not in whole.markup
    monkeypatch.setattr(analyses, "_MOST_SPANS_IN_DEPTH", 10)
    page = report(training())
    missing = [section for section in whole.sections if section not in page.sections]
    assert missing == ["path", "modules", "roofline"]
    assert page.findings == whole.findings
    (sentence,) = page.texts("Left out, because the trace is so large:(.*)")
    for command in ("whatif", "table --by module", "table --by shape"):
        assert f"<code>tickline {command}</code>" in sentence


def test_the_drawn_critical_path_is_as_long_as_the_run_or_says_that_it_was_reduced(
    report, monkeypatch
):
    path = report(training()).drawings["path"]
    ends = np.add(path["start"], path["duration"]).tolist()
    assert [0, *ends] == [*path["start"], tickline.what_if(training()).baseline_ns]
    monkeypatch.setattr(page_module, "Limits", lambda: Limits(stretches=8))
    page = report(training())
    assert len(page.drawings["path"]["start"]) <= 8 < len(ends)
    assert "The critical path is drawn without its gaps" in page.reductions


def test_a_bar_of_several_steps_keeps_the_slow_one_and_no_warm_up(report, monkeypatch):
    monkeypatch.setattr(page_module, "Limits", lambda: Limits(steps=3))
    steps = report(training()).drawings["steps"]
    assert steps["labels"] == ["0", "1 to 3", "4 to 6", "7 to 8"]
    assert (steps["warmUp"], steps["slow"]) == ([0], [2])
    assert steps["slowest"] == [{"label": "5", "window": [90 * MS, 140 * MS]}]


def test_run_writes_a_report(report, tmp_path):
    (tmp_path / "script.py").write_text("def work():\n    return 1\n\nwork()\n")
    words = [sys.executable, "-m", "tickline", "run", "-o", "out.html", "script.py"]
    subprocess.run(words, cwd=tmp_path, check=True, capture_output=True)
    assert '<td class="name">work (script.py:1)</td>' in (tmp_path / "out.html").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["worker0.json", "-o", "out.txt"], "end 'out.txt' in .html"),
        (["absent.json", "-o", "out.html"], "No such file"),
        (["worker0.json", "-o", "no/out.html"], "folder does not exist"),
        (["worker0.json", "-o", "out.html", "--rank", "0"], "is not one"),
        ([".", "-o", "out.html", "--rank", "7"], "has no rank 7"),
    ],
)
def test_bad_input_gets_one_line(report, tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(write_rank(tmp_path, 0, 10).parent)
    assert main(["report", *words]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.glob("out.*"))


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(dependencies, "find_spec", lambda name: None)
    with pytest.raises(tickline.TicklineError, match=r"pip install '\.\[report\]'"):
        tickline.export(worked_example().build(), tmp_path / "out.html")
