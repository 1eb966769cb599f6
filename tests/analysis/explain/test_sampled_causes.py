"""The account and the causes that rest on samples, on threads that follow an exact schedule."""

import random

import pytest

import tickline
from support.schedules import MAIN, MS, Schedule, queueing_at_a_lock, taking_turns


def problems(trace):
    return [x for x in tickline.explain(trace).findings if x.code != "hotspot"]


def test_the_hotspot_is_the_narrowest_line_with_its_callee_and_its_waits():
    schedule = Schedule().then(MAIN, 300, "main:3 train:10").then(MAIN, 250, "main:4 save:31 dump")
    schedule.then(MAIN, 200, "main:4 save:31 dump", "file").then(MAIN, 250, "main:5")
    explanation = tickline.explain(schedule.build())
    hotspot = explanation.to_dict()["findings"][-1]
    first = hotspot["lines"][0]
    assert (first["file"], first["line"], first["callee"]) == ("app.py", 31, "dump")
    assert first["states"] == {"running": 250 * MS, "file": 200 * MS}
    assert "app.py:31 (dump) in save (app.py:1), with 45% of the run" in hotspot["message"]
    assert "45%  app.py:31 (dump) in save, 44% waiting for a file" in str(explanation)


@pytest.mark.parametrize("seed", range(20))
def test_the_lines_add_up_to_the_run_however_many_threads_work(seed):
    chance, schedule = random.Random(seed), Schedule()
    for _ in range(30):
        state = chance.choice(["running", "sleep", "socket", "gil", "core", "lock"])
        schedule.then(
            chance.randint(1, 4), chance.randint(1, 40), f"f:{chance.randint(1, 9)}", state
        )
    trace = schedule.build()
    lines = tickline.explain(trace).to_dict()["lines"]
    whole = tickline.what_if(trace).baseline_ns
    assert sum(line["time_ns"] for line in lines) == pytest.approx(whole, rel=1e-5)


def test_a_contended_lock_names_its_line_and_its_holder():
    (finding,) = problems(queueing_at_a_lock(threads=8, rounds=12, outside=2, inside=10).build())
    assert (finding.code, [x.line for x in finding.lines]) == ("lock_contention", [11, 30])
    assert finding.saving_ns == pytest.approx((962 - 144) * MS, rel=0.02)


def test_a_lock_whose_holder_is_seen_only_before_the_steady_steps_is_no_finding():
    schedule = Schedule().then(1, 2000, "handle:12 store:30 sleep", "sleep")
    schedule.then(2, 3000, "handle:11", "lock")
    for step, length in enumerate([2000, *[100] * 30]):
        with schedule.step(step):
            schedule.then(MAIN, length, "train:1")
    assert problems(schedule.build()) == []


def test_a_lock_around_python_code_is_no_finding_since_the_gil_would_take_its_place():
    schedule = Schedule()
    for turn in range(200):
        schedule.then(1 + turn % 2, 5, "handle:12", holds_gil=True)
        schedule.then(2 - turn % 2, 5, "handle:11", "lock")
    assert problems(schedule.build()) == []


@pytest.mark.parametrize(("cores", "saving"), [(1, None), (2, 500), (8, 750)])
def test_processes_in_place_of_threads_gain_only_as_much_as_the_cores_allow(cores, saving):
    trace = taking_turns(["count:7"] * 4, 50, "gil", holds_gil=True).build(cores)
    found = [(x.code, x.lines[0].line, x.saving_ns) for x in problems(trace)]
    assert found == (
        [("gil_contention", 7, pytest.approx(saving * MS, rel=0.02))] if saving else []
    )


@pytest.mark.parametrize(
    ("cores", "quota", "said"),
    [(1, None, "may use 1 core"), (8, 1.0, "quota is 1 core"), (8, None, "other processes")],
)
def test_waiting_for_a_core_says_what_limits_them(cores, quota, said):
    (finding,) = problems(taking_turns(["pack:1"] * 2, 100, "core").build(cores, quota))
    assert (finding.code, said in finding.message) == ("too_few_cores", True)
    assert finding.saving_ns == pytest.approx(500 * MS, rel=0.02)


@pytest.mark.parametrize("ranks", [2, 3])
def test_a_rank_is_told_if_its_job_has_more_ranks_than_cores(ranks):
    schedule = Schedule()
    for _ in range(50):
        schedule.then(MAIN, 10, "train:1").then(MAIN, 5, "train:1", "core")
    found = problems(schedule.build(2, ranks=ranks))
    said = [(x.code, "has 3 ranks on this machine" in x.message, x.saving_ns) for x in found]
    assert said == [("too_few_cores", True, None)] * (ranks == 3)


@pytest.mark.parametrize(("without_core", "expected"), [(30, ["slow_step"]), (120, [])])
def test_a_step_that_shared_its_core_is_not_blamed_on_its_input(without_core, expected):
    schedule = Schedule()
    for step in range(20):
        length, waited = (300, without_core) if step == 9 else (10, 1)
        with schedule.step(step):
            schedule.then(MAIN, length - waited, "train:1").then(MAIN, waited, "train:1", "core")
    assert [x.code for x in problems(schedule.build())] == expected


@pytest.mark.parametrize(
    ("length", "lag", "state", "is_uneven"),
    [(40, 30, "running", True), (40, 30, "core", False), (7, 5, "running", False)],
)
def test_ranks_are_uneven_only_beyond_what_the_scheduler_does(
    tmp_path, length, lag, state, is_uneven
):
    for rank in range(2):
        schedule = Schedule()
        for step in range(20):
            own_lag = lag * (step % 2 == rank)
            with schedule.step(step):
                schedule.then(MAIN, length, "train:1").then(MAIN, own_lag, "train:1", state)
                with schedule.span("gloo:all_reduce"):
                    schedule.then(MAIN, 1 + lag - own_lag, "train:2", "lock")
        tickline.export(schedule.build(distributedInfo={"rank": rank}), tmp_path / f"{rank}.json")
    assert ("imbalance" in [x.code for x in problems(tmp_path)]) == is_uneven


@pytest.mark.parametrize(("state", "is_starved"), [("gil", True), ("socket", False)])
def test_a_task_that_only_waits_for_its_feeders_gil_leaves_its_worker_idle(state, is_starved):
    schedule = Schedule()
    for ticket in range(40):
        start = 20 * ticket * MS
        schedule.then(MAIN, 20, "parse:3", holds_gil=True)
        schedule.then(1, 1, "digest:7").then(1, 18, "digest:7", state).then(1, 1, "idle:9", "lock")
        schedule.builder.enqueue("jobs", start, ticket, MAIN)
        schedule.builder.task("jobs", start, start + 19 * MS, ticket, thread=1)
    found = [x.lines[0].line for x in problems(schedule.build()) if x.code == "queue_starved"]
    assert found == [3] * is_starved


@pytest.mark.parametrize(("threads", "expected"), [([MAIN], ["serial_waits"]), ([1, 2, 3], [])])
def test_waits_are_a_finding_only_if_they_come_one_at_a_time(threads, expected):
    schedule = Schedule()
    for thread in threads * 40:
        schedule.then(thread, 20, "fetch:5 recv", "socket").then(thread, 1, "parse:9")
    found = problems(schedule.build())
    assert [(x.code, x.lines[0].line, x.saving_ns) for x in found] == [
        (x, 5, None) for x in expected
    ]


@pytest.mark.parametrize(
    ("length", "expected"),
    [
        (lambda turn: 2 + turn // 4, ["growing_cost"]),
        (lambda turn: 12, []),
        (lambda turn: 8 if turn < 40 else 16, []),  # the machine slowed down once
        (lambda turn: 22 - turn // 4, []),
    ],
)
def test_a_line_is_said_to_grow_only_if_its_turns_keep_getting_longer(length, expected):
    schedule = Schedule()
    for turn in range(80):
        schedule.then(MAIN, 1, "main:4", turns=1).then(MAIN, length(turn), "main:5 concat")
    assert [(x.code, x.lines[0].line) for x in problems(schedule.build())] == [
        (code, 5) for code in expected
    ]
