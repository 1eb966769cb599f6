import pytest

import tickline
from support.traces import (
    TraceBuilder,
    answers_of,
    complete,
    events_of,
    exported,
    kernel_event,
    launch_event,
    note_counts,
    spans_of,
    worked_example,
    write_rank,
    write_trace,
)
from tickline._model.kinds import Kind

BASE = 1_700_000_000_000_000_000


def flow(phase, ts):
    return {
        "ph": phase,
        "cat": "fwdbwd",
        "name": "fwdbwd",
        "id": 1,
        "pid": 1,
        "tid": 1,
        "ts": ts,
        "bp": "e",
    }


EVENTS = [
    complete("forward", 100, 20, "cpu_op", n=1),
    launch_event(110, 1),
    kernel_event(130, 10, 1),
    complete("backward", 150, 20, "cpu_op"),
    flow("s", 100),
    flow("f", 150),
]


@pytest.fixture
def three_files(tmp_path):
    """Three files with the same pids and ids: two whose clocks are 5 s apart, and one with no real
    time.
    """
    folder = tmp_path / "job"
    folder.mkdir()
    write_trace(folder / "a.json", EVENTS, baseTimeNanoseconds=BASE + 5 * 10**9)
    write_trace(folder / "b.json", EVENTS, baseTimeNanoseconds=BASE)
    write_trace(folder / "c.json", EVENTS)
    return folder


def names_in(document):
    return sorted(event["name"] for event in events_of(document, "X"))


def test_files_merge_at_the_right_offsets_with_a_warning_for_one_adrift(three_files, tmp_path):
    trace = tickline.load(three_files)
    document = exported(trace, tmp_path / "all.json")
    owner = {
        e["pid"]: e["args"]["rank"] for e in events_of(document, "M") if e["name"] == "process_name"
    }
    starts = {owner[e["pid"]]: e["ts"] for e in events_of(document, "X") if e["name"] == "forward"}
    assert starts == {0: 5_000_000, 1: 0, 2: 0}
    assert document["baseTimeNanoseconds"] == BASE + 100_000
    (warning,) = (note for note in trace.notes if note.code == "no_clock_anchor")
    assert "c.json" in warning.message


def test_merged_ranks_keep_their_own_queues_through_an_export(three_files, tmp_path):
    trace = tickline.load(three_files)
    queues = tickline.queue_depth(trace).queues
    assert [(q.name, q.max_depth, q.max_wait_ns) for q in queues] == [
        (f"rank {rank} device 0 stream 7", 1, 20_000) for rank in range(3)
    ]
    tickline.export(trace, tmp_path / "all.json")
    assert answers_of(tickline.load(tmp_path / "all.json")) == answers_of(trace)


def test_no_arrow_joins_two_ranks_in_perfetto(three_files, perfetto, tmp_path):
    tickline.export(
        [tickline.load(path) for path in sorted(three_files.iterdir())], tmp_path / "all.json"
    )
    rank_of = (
        "(SELECT substr(process.name, 1, 6) FROM slice JOIN thread_track t ON t.id = track_id "
        "JOIN thread USING (utid) JOIN process USING (upid) WHERE slice.id = {})"
    )
    query = (
        f"SELECT {rank_of.format('slice_out')} AS a, {rank_of.format('slice_in')} AS b FROM flow"
    )
    (arrows,) = perfetto(tmp_path / "all.json", query)
    assert sorted((row["a"], row["b"]) for row in arrows) == sorted(
        [(f"rank {n}",) * 2 for n in range(3)] * 2
    )


def test_epoch_times_merge_with_times_from_a_base(tmp_path):
    write_trace(tmp_path / "old.json", [complete("old", BASE // 1000 + 3, 1)])
    write_trace(tmp_path / "new.json", [complete("new", 0.001, 1)], baseTimeNanoseconds=BASE)
    assert spans_of(tickline.load(tmp_path)) == [("new", 0, 1000), ("old", 2999, 1000)]


def test_a_kernel_stamped_zero_moves_neither_a_merge_nor_a_window(load, tmp_path):
    trace = load(
        {
            "traceEvents": [*EVENTS, launch_event(160, 2), kernel_event(0, 0, 2)],
            "baseTimeNanoseconds": BASE,
        }
    )
    assert names_in(exported(trace, tmp_path / "t.json", end="5us")) == ["forward"]
    tickline.export([trace, trace], tmp_path / "all.json")
    report = tickline.queue_depth(tickline.load(tmp_path / "all.json"))
    assert [device.idle_ns for device in report.devices] == [0, 0]
    assert note_counts(report)["unstamped_tasks"] == 2


def test_host_queues_of_one_name_stay_apart(tmp_path):
    trace = TraceBuilder().enqueue("q", 0, 1).task("q", 5, 9, 1).build()
    tickline.export([trace, trace], tmp_path / "all.json")
    queues = tickline.queue_depth(tickline.load(tmp_path / "all.json")).queues
    assert sorted((q.name, q.tasks, q.matched) for q in queues) == [
        ("rank 0 q", 1, 1),
        ("rank 1 q", 1, 1),
    ]


def test_loading_a_folder_notes_a_file_that_cannot_be_read(tmp_path):
    good = tickline.load(write_rank(tmp_path, 0, 50))
    (tmp_path / "worker1.json").write_text("")
    trace = tickline.load(tmp_path)
    assert (len(trace), note_counts(trace)) == (len(good), {"unreadable_rank": 1})


def test_a_step_keeps_the_kernels_that_it_launched_whenever_they_ran(tmp_path):
    builder = TraceBuilder()
    for step in (1, 2):
        builder.span(f"ProfilerStep#{step}", 100 * step, 100 * step + 100, Kind.SCOPE)
        builder.launch(100 * step + 90, 100 * step + 95, step)
        builder.kernel(100 * step + 120, 100 * step + 130, f"from {step}", correlation=step)
    document = exported(builder.build(), tmp_path / "t.json", step=2)
    assert names_in(document) == ["ProfilerStep#2", "cudaLaunchKernel", "from 2"]
    assert document["tickline"]["notes"] == [
        {
            "code": "cut_by_step",
            "count": 3,
            "message": "events outside step 2 were left out of the export",
        }
    ]


def test_a_window_counts_from_the_first_event_and_keeps_straddling_spans_whole(tmp_path):
    builder = TraceBuilder()
    for name, start, end in [
        ("before", 0, 10),
        ("across", 5, 15),
        ("at", 10, 10),
        ("after", 20, 30),
    ]:
        builder.span(name, 7000 + start, 7000 + end)
    tickline.export(builder.build(), tmp_path / "t.json", start="10ns", end="0.02us")
    trace = tickline.load(tmp_path / "t.json")
    assert spans_of(trace) == [("across", 7005, 10), ("at", 7010, 0)]
    assert note_counts(trace) == {"cut_by_window": 2}


def test_depth_in_a_cut_counts_the_tasks_that_were_cut_away(tmp_path):
    document = exported(worked_example().build(), tmp_path / "t.json", start="60ns", end="65ns")
    assert [event["args"]["depth"] for event in events_of(document, "C")] == [3, 2, 1]


def test_a_minimum_duration_keeps_spans_of_just_that_length(tmp_path):
    document = exported(worked_example().build(), tmp_path / "t.json", min_duration="45ns")
    assert names_in(document) == ["A", "C", "D"]


def test_a_cut_leaves_no_half_arrow(load, perfetto, tmp_path):
    tickline.export(load(EVENTS), tmp_path / "t.json", start="25us")
    slices, arrows = perfetto(tmp_path / "t.json", "SELECT name FROM slice", "SELECT * FROM flow")
    assert (sorted(row["name"] for row in slices), arrows) == (["backward", "kernel"], [])


@pytest.mark.parametrize(
    ("cut", "complaint"),
    [
        ({"step": 9}, "no step 9; its steps run from 1 to 2"),
        ({"start": "2s"}, "lasts only 200.000us"),
        ({"start": "2us", "end": "1us"}, "must end after it starts"),
        ({"min_duration": 5}, "'5' is not a time"),
    ],
)
def test_a_cut_that_makes_no_sense_is_refused(tmp_path, cut, complaint):
    trace = tickline.load(write_rank(tmp_path, 0, 50))
    with pytest.raises(tickline.TicklineError, match=complaint):
        tickline.export(trace, tmp_path / "t.json", **cut)
    assert not (tmp_path / "t.json").exists()
