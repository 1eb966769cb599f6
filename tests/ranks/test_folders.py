import multiprocessing
import os
import signal

import pytest

import tickline
from support.recording import python
from support.traces import (
    complete,
    kernel_event,
    launch_event,
    note_counts,
    write_rank,
    write_trace,
)
from tickline._analysis.steps.analysis import Steps
from tickline._io.opening import open_path
from tickline._ranks import worker
from tickline._ranks.fan_out import ask_ranks


@pytest.mark.parametrize(
    ("analysis", "table"),
    [
        (tickline.summarize, "rows"),
        (tickline.queue_depth, "queues"),
        (tickline.idle_time, "blame"),
        (tickline.copies, "copies"),
        (tickline.steps, "steps"),
    ],
)
def test_each_rank_has_the_rows_that_it_has_alone(job, analysis, table):
    expected = [
        {"rank": rank, **row}
        for rank in range(4)
        for row in analysis(tickline.load(job / f"host{9 - rank}.json")).to_dict()[table]
    ]
    assert analysis(job).to_dict()[table] == expected != []


def test_the_straggler_is_the_rank_with_most_time_outside_collectives(job):
    report = tickline.steps(job)
    answer = report.to_dict()
    assert {row["total_ns"] for row in answer["steps"]} == {100_000}
    assert answer["straggler"] == {
        "rank": 2,
        "outside_collectives_ns": 180_000,
        "excess_ns": 72_000,
        "steps": 2,
    }
    assert answer["spread"][-1] == {
        "name": "outside_collectives_ns",
        "min": 100_000,
        "median": 114_000,
        "max": 180_000,
        "min_rank": 0,
        "max_rank": 2,
    }
    assert str(report).startswith("4 ranks. The straggler is rank 2")


def test_rows_are_spread_across_ranks(job):
    spreads = {row["name"]: row for row in tickline.summarize(job).to_dict()["row_spread"]}
    assert (spreads["gemm"]["min"], spreads["gemm"]["max"], spreads["gemm"]["max_rank"]) == (
        80_000,
        160_000,
        2,
    )


def test_a_rank_that_recorded_more_steps_is_not_taken_for_the_straggler(job):
    write_rank(job, 4, 30, steps=range(1, 9))
    assert tickline.steps(job).straggler.rank == 2


def test_a_rank_without_steps_is_left_out_of_the_comparison(job):
    write_trace(job / "rank4.json", [complete("work", 0, 10**6)])
    report = tickline.steps(job)
    assert (report.straggler.rank, note_counts(report)) == (2, {"rank_without_steps": 1})


def test_a_process_that_may_not_have_children_does_the_work_itself(job):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(tickline.steps, [job]).straggler.rank == 2


def test_equal_ranks_have_no_straggler(tmp_path):
    for rank in range(20):
        write_rank(tmp_path, rank, 50)
    report = tickline.copies(tmp_path)
    assert report.straggler is None
    assert "of 20" in str(report)


def test_one_unreadable_rank_is_reported_and_the_rest_are_answered(job):
    (job / "host1.json").write_text('{"traceEvents": [{"ph" "X"}]}')
    (job / "config.json").write_text('{"learning_rate": 0.1}')
    report = tickline.queue_depth(job)
    (failure,) = report.to_dict()["failed"]
    assert failure["file"] == str(job / "host1.json")
    assert "broken JSON at byte 23" in failure["error"]
    assert [rank.rank for rank in report.ranks] == [0, 1, 2, 3]
    assert note_counts(report) == {"unreadable_rank": 1, "not_a_trace": 1}


def test_a_worker_that_is_killed_costs_only_its_own_rank(job, monkeypatch):
    def answer_or_die(stored, analysis):
        if stored.path.endswith("host8.json"):
            os.kill(os.getpid(), signal.SIGKILL)
        return answer(stored, analysis)

    answer = worker._answer
    monkeypatch.setattr(worker, "_answer", answer_or_die)
    report = tickline.steps(job)
    assert [rank.rank for rank in report.ranks] == [0, 2, 3]
    assert "its worker was killed" in report.failed[0].error
    assert multiprocessing.active_children() == []


def workers_of(job, monkeypatch, work):
    """The process that answered each rank, when one at a time does `work` and then answers."""

    def answer_with_pid(stored, analysis):
        work(stored.path)
        return answer(stored, analysis)._replace(details=os.getpid())

    answer = worker._answer
    monkeypatch.setattr(worker, "_answer", answer_with_pid)
    report = ask_ranks(open_path(job), Steps(), workers=1)
    assert multiprocessing.active_children() == []
    return {rank.file: rank.details for rank in report.ranks}


def test_small_ranks_share_a_worker_until_one_makes_it_grow(job, monkeypatch):
    kept = []

    def leak(path):
        if path.endswith("host7.json"):
            kept.append(b"x" * (64 << 20))

    pids = workers_of(job, monkeypatch, leak)
    assert pids["host6.json"] == pids["host7.json"] != pids["host8.json"] == pids["host9.json"]


def test_the_ranks_before_and_after_a_killed_one_are_answered(job, monkeypatch):
    def die(path):
        if path.endswith("host7.json"):
            os.kill(os.getpid(), signal.SIGKILL)

    assert workers_of(job, monkeypatch, die).keys() == {"host6.json", "host8.json", "host9.json"}


def test_idle_workers_end_when_their_parent_is_killed(job):
    program = f"""
import os, signal
from tickline._analysis.steps.analysis import Steps
from tickline._io.opening import open_path
from tickline._ranks.local import run_locally

for outcome in run_locally(open_path({str(job)!r}).traces, Steps(), 2):
    os.kill(os.getpid(), signal.SIGKILL)
"""
    # The workers have the program's stdout, so reading it ends only once they all have.
    result = python("-c", program, check=False, timeout=60)
    assert (result.returncode, result.stderr) == (-signal.SIGKILL, "")


def test_a_rank_comes_from_the_file_or_its_name_or_else_the_order(tmp_path):
    for name, length in [("rank-10.json", 1), ("b.json", 2), ("a.json", 3)]:
        write_trace(tmp_path / name, [complete("work", 0, length)])
    write_trace(tmp_path / "rank-7.json", [complete("work", 0, 9)], distributedInfo={"rank": 1})
    report = tickline.summarize(tmp_path)
    assert [(rank.rank, rank.file) for rank in report.ranks] == [
        (0, "a.json"),
        (1, "rank-7.json"),
        (2, "b.json"),
        (10, "rank-10.json"),
    ]
    assert note_counts(report) == {"rank_assumed": 2}
    assert (report.straggler.rank, report.straggler.steps) == (1, 0)


def test_the_cycles_of_one_rank_are_taken_together(job):
    for rank in range(4):
        write_rank(job, rank, 89 if rank == 0 else 10, steps=range(3, 12))
    report = tickline.steps(job)
    assert (report.straggler.rank, report.straggler.steps) == (0, 11)
    assert note_counts(report) == {"rank_repeated": 4}


def test_notes_add_up_without_passing_one_ranks_skew_off_as_all(tmp_path):
    for rank in (0, 1):
        events = [launch_event(100, 1), kernel_event(98 - rank, 1, 1), {}]
        write_trace(tmp_path / f"rank{rank}.json", events)
    report = tickline.queue_depth(tmp_path)
    assert note_counts(report) == {"no_phase": 2, "clock_skew": 2}
    assert report.notes[1].message.startswith("as on rank 0")
    assert "3.000us" in report.to_dict()["ranks"][1]["notes"][1]["message"]


def test_a_folder_with_nothing_to_read_is_refused(tmp_path):
    with pytest.raises(tickline.TicklineError, match=r"has no \.json, \.gz or \.sqlite file"):
        tickline.steps(tmp_path)
    (tmp_path / "rank0.json").touch()
    with pytest.raises(tickline.TicklineError, match=r"no file in .* it is empty"):
        tickline.steps(tmp_path)


def test_a_frame_has_a_column_of_ranks(job):
    pytest.importorskip("pandas")
    assert tickline.copies(job).to_pandas()[["rank", "bytes"]].to_numpy().tolist() == [
        [n, 128] for n in range(4)
    ]


def test_real_ranks_are_told_apart_from_the_files_beside_them(real_traces):
    report = tickline.queue_depth(real_traces / "ranks")
    deepest = {rank.rank: rank.figures["max_depth"] for rank in report.ranks}
    assert (deepest, report.failed) == ({0: 80, 1: 91}, [])
