"""Replays of threads that compete for the GIL, for cores and for locks."""

import numpy as np
import pytest

import tickline
from support.replay import predicted
from support.schedules import MAIN, MS, Schedule, queueing_at_a_lock, taking_turns
from support.traces import note_counts
from tickline import _kernels


def test_what_one_thread_saves_of_the_gil_the_other_gains():
    trace = taking_turns(["parse:1", "render:2"], 100, "gil", holds_gil=True).build()
    assert predicted(trace, parse=1) == 1000 * MS
    assert predicted(trace, parse=0.2) == pytest.approx(600 * MS, rel=0.02)
    assert "shared_cores" not in note_counts(tickline.what_if(trace, {"parse": 0.2}))


def test_what_one_thread_saves_of_a_core_the_other_gains():
    trace = taking_turns(["resize:1", "encode:2"], 100, "core").build(cores=1)
    assert predicted(trace, resize=0.2) == pytest.approx(600 * MS, rel=0.02)


def test_only_the_work_under_a_contended_lock_is_worth_making_faster():
    trace = queueing_at_a_lock(threads=4, rounds=25, outside=20, inside=10).build()
    assert predicted(trace, prepare=0.1) == pytest.approx(1002 * MS, rel=0.02)
    assert predicted(trace, store=0.1) == pytest.approx(528 * MS, rel=0.03)
    assert predicted(trace, store=2) == pytest.approx(2020 * MS, rel=0.02)


def test_a_lock_is_found_although_handovers_show_two_threads_at_its_own_line():
    # With one helper on both sides of the lock, the innermost line does not show the holder.
    schedule = queueing_at_a_lock(threads=4, rounds=25, outside=20, inside=10, sleep="rest:5 sleep")
    for thread in (5, 6):
        schedule.then(thread, 500, "idle:40 Event.wait", "lock").then(thread, 5, "handle:11")
    assert predicted(schedule.build(), store=0.1) == pytest.approx(528 * MS, rel=0.03)


@pytest.mark.parametrize("seed", range(20))
def test_a_lone_thread_on_a_busy_machine_saves_just_the_time_that_is_removed(seed):
    chance, schedule = np.random.default_rng(seed), Schedule()
    start_up, step = (int(chance.integers(1, 30)) for _ in range(2))
    for _ in range(50):
        schedule.then(MAIN, 10, "start:1").then(MAIN, start_up, "start:1", "core")
    for number in range(10):
        with schedule.step(number):
            schedule.then(MAIN, 20, "fetch:2 sleep", "sleep")
            schedule.then(MAIN, 10, "train:3").then(MAIN, step, "train:3", "core")
    trace, steps = schedule.build(), 10 * (30 + step)
    assert predicted(trace, start=0) == steps * MS
    assert predicted(trace, fetch=0) == (50 * (10 + start_up) + steps - 200) * MS
    for name, left in ("start", 30 + step), ("fetch", 10 + step), ("train", 20):
        assert {x.predicted_ns for x in tickline.what_if(trace, {name: 0}).steps} == {left * MS}


@pytest.mark.parametrize("factor", [0, 0.5, 3])
def test_what_the_model_misses_of_contention_does_not_stretch_a_sleep(factor):
    schedule = Schedule().then(MAIN, 400, "warm_up:1 sleep", "sleep")
    schedule.then(1, 400, "warm_up:1 sleep", "sleep")
    # The GIL is free for a third of the time, which the model cannot explain.
    for _ in range(40):
        schedule.then(MAIN, 5, "parse:3", holds_gil=True).then(MAIN, 10, "parse:3", "gil")
        schedule.then(1, 5, "render:4", "gil").then(1, 5, "render:4", holds_gil=True)
        schedule.then(1, 4, "render:4", "gil")
    trace = schedule.build()
    assert predicted(trace, warm_up=1) == 1000 * MS
    assert predicted(trace, warm_up=factor) == pytest.approx((600 + 400 * factor) * MS, rel=0.01)


def test_no_prediction_is_shorter_than_the_work_that_needs_the_gil():
    # Here one thread computes while the other sleeps. The model has them do both in step.
    schedule = Schedule().then(2, 20, "parse:2", "gil")
    for _ in range(20):
        for thread in (1, 2):
            schedule.then(thread, 20, "parse:2", holds_gil=True)
            schedule.then(thread, 20, "download:1 sleep", "sleep")
    trace = schedule.build()
    assert predicted(trace, download=1) == pytest.approx(820 * MS, abs=10)
    assert predicted(trace, download=0.1) == pytest.approx(800 * MS, rel=0.01)


@pytest.mark.parametrize("seed", range(50))
def test_independent_work_takes_no_less_than_its_resources_allow_and_no_more_than_in_a_row(seed):
    chance = np.random.default_rng(seed)
    count = int(chance.integers(1, 12))
    cost, amount = chance.integers(1, 10**9, count), chance.choice([0, 0.3, 1], (count, 3))
    capacity, edges = (
        np.array([chance.integers(1, 4), 1, 1], float),
        np.arange(count, dtype=np.int32),
    )
    graph = np.append(0, cost), 0 * edges, edges + 1, cost, np.ones(count, bool)
    demands = edges, np.tile(np.arange(3, dtype=np.int32), count), amount.ravel(), capacity
    ended = _kernels.replay(*graph, *[edges[:0]] * 4, *demands)[0][1:]
    assert (ended >= cost - count).all()
    assert 0.999 * (cost @ amount / capacity).max() <= ended.max() <= 1.001 * cost.sum()
