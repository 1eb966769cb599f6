"""Replays of threads that compete for the GIL, for cores and for locks."""

import numpy as np
import pytest

import tickline
from support.replay import predicted
from support.schedules import MS, queueing_at_a_lock, taking_turns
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
