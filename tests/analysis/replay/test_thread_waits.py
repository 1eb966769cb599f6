"""Replays of pools, threads, event loops and ranks, on traces with exact times."""

import heapq
import random

import pytest

import tickline
from support.replay import predicted
from support.traces import HOST, TraceBuilder, complete, note_counts, write_trace
from tickline._model import waits
from tickline._model.kinds import Kind
from tickline._model.tracks import Track

MS = 1_000_000
MAIN = HOST.pid  # the main thread has its process's id


def waited(builder, start, end, then=None, thread=MAIN, **extras):
    builder.mark(waits.BEGINS, start, Kind.WAIT, thread).mark(waits.ENDS, end, Kind.WAIT, thread)
    return builder.mark(then, end, Kind.WAIT, thread, **extras) if then else builder


def run_pool(lengths, workers):
    """The start and the worker of each task, and the end of the last, if all are ready at 0."""
    free, placed = [(0, worker) for worker in range(workers)], []
    for length in lengths:
        start, worker = heapq.heappop(free)
        placed.append((start, worker))
        heapq.heappush(free, (start + length, worker))
    return placed, max(free)[0]


@pytest.mark.parametrize("seed", range(30))
def test_tasks_go_to_the_first_free_worker(seed):
    chance = random.Random(seed)
    workers, factor = chance.randint(2, 5), chance.choice([0, 0.25, 3])
    tasks = [("a", 400), *((chance.choice("ab"), 4 * chance.randint(1, 99)) for _ in range(30))]
    placed, end = run_pool([length for _, length in tasks], workers)
    builder = TraceBuilder().span("main", 0, end + 100, thread=MAIN)
    for ticket, ((name, length), (start, worker)) in enumerate(zip(tasks, placed, strict=True), 1):
        builder.enqueue("pool", 0, ticket, MAIN)
        builder.task("pool", start, start + length, ticket, name, thread=200 + worker)
    trace = waited(builder, 0, end, waits.HAS_DRAINED, correlation=1).build()
    _, expected = run_pool([int(x * factor) if name == "a" else x for name, x in tasks], workers)
    assert predicted(trace, a=factor) == expected + 100


def test_a_pool_uses_the_workers_that_it_did_not_need_before():
    builder = TraceBuilder()
    for at in range(4):
        builder.span("feed", 100 * at, 100 * at + 100, thread=MAIN)
        builder.enqueue("pool", 100 * at + 100, at + 1, MAIN)
        builder.task("pool", 100 * at + 100, 100 * at + 150, at + 1)
    assert predicted(builder.build(), task=10) == 100 + 4 * 500
    assert predicted(builder.build(metadata={"executor_workers": {"pool": 4}}), task=10) == 900


def test_a_result_that_was_ready_must_be_waited_for_once_its_task_is_slower():
    builder = TraceBuilder().enqueue("pool", 0, 1, MAIN).task("pool", 0, 30, 1, "upload")
    builder.span("render", 0, 100, thread=MAIN).span("save", 100, 150, thread=MAIN)
    trace = builder.mark(waits.HAS_RESULT, 100, Kind.WAIT, MAIN, correlation=1).build()
    assert [predicted(trace, upload=x) for x in (0, 3, 10)] == [150, 150, 350]
    assert predicted(trace, render=0) == 80


def joined_threads(is_recorded):
    builder = TraceBuilder().span("main", 0, 101 * MS, thread=MAIN)
    builder.span("long", 0, 90 * MS, thread=2).span("short", 0, 60 * MS, thread=3)
    if is_recorded:
        waited(builder, 0, 90 * MS, waits.HAS_JOINED, value=2.0)
        waited(builder, 90 * MS + 1, 90 * MS + 2, waits.HAS_JOINED, value=3.0)
    return builder.span("merge", 91 * MS, 101 * MS, thread=MAIN).build()


@pytest.mark.parametrize("is_recorded", [True, False])
def test_the_bottleneck_moves_to_the_other_thread(is_recorded):
    trace = joined_threads(is_recorded)
    assert predicted(trace, long=0.1) == pytest.approx(71 * MS, abs=10)
    assert predicted(trace, short=0.1) == 101 * MS
    assert "would become short" in str(tickline.what_if(trace, {"long": 0.1}))


def test_items_are_taken_in_the_order_in_which_they_were_put():
    builder = TraceBuilder().mark(waits.HAS_GOT, 0, Kind.WAIT, MAIN, correlation=7)  # an older one
    for at in range(5):
        builder.span("produce", 10 * at, 10 * at + 10, thread=2)
        builder.mark(waits.PUTS, 10 * at + 10, Kind.WAIT, 2, correlation=7)
        builder.mark(waits.HAS_GOT, 40 * at + 10, Kind.WAIT, MAIN, correlation=7)
        builder.span("consume", 40 * at + 10, 40 * at + 50, thread=MAIN)
    trace = waited(builder, 1, 10).build()
    assert predicted(trace, consume=0.1) == 5 * 10 + 4
    assert predicted(trace, produce=0.5) == 5 + 5 * 40


def test_a_thread_that_nobody_waits_for_does_not_hold_up_the_run():
    builder = TraceBuilder().span("work", 0, 1000, thread=MAIN)
    for start in range(0, 1000, 100):
        builder.span("tick", start, start + 1, thread=2)
    assert predicted(waited(builder, 0, 0).build(), work=0.5) == 500


def test_a_long_wait_for_something_unknown_is_noted():
    trace = waited(TraceBuilder().span("request", 0, 100 * MS, thread=MAIN), MS, 99 * MS).build()
    assert "unexplained_waits" in note_counts(tickline.what_if(trace))


def sleeping_tasks(delays):
    """Each task sleeps for its delay, again and again, and the loop is otherwise idle."""
    builder = TraceBuilder().span("main", 0, 1000 * MS + 10, thread=MAIN)
    for key, (name, delay, rounds) in enumerate(delays, 1):
        track = Track(HOST, None, name, is_task=True)
        for at in range(rounds + 1):
            now = at * delay * MS + 3 * key
            builder.span(name, now, now + 1, track=track)
            builder.mark(waits.BEGINS, now + 2, Kind.WAIT, MAIN)
            if at < rounds:
                extras = {"correlation": key, "value": (delay * MS - 1) / 1e9}
                builder.marks.append(
                    builder._event(waits.SLEEPS, Kind.WAIT, now, now, track, extras)
                )
                builder.mark(
                    waits.HAS_SLEPT, now + delay * MS - 1, Kind.WAIT, MAIN, correlation=key
                )
    return builder


def test_tasks_of_an_event_loop_change_their_order():
    builder = sleeping_tasks([("copy", 200, 3), ("poll", 50, 20)])
    for name, length in (("copy", 600), ("poll", 1000)):
        start = 3 if name == "copy" else 6
        builder.span(
            f"all of {name}",
            start - 1,
            length * MS + start + 2,
            track=Track(HOST, None, name, is_task=True),
        )
    trace = builder.build()
    assert predicted(trace, **{"all of poll": 0.3}) == pytest.approx(600 * MS, abs=1000)
    assert predicted(trace, **{"all of copy": 0.3}) == pytest.approx(1000 * MS, abs=1000)
    assert predicted(trace, main=0.5) == pytest.approx(500 * MS, abs=1000)


def test_a_collective_waits_for_the_slowest_rank(tmp_path):
    for rank, (name, length) in enumerate([("read", 250), ("augment", 500)]):
        events = []
        for start in range(0, 2400, 600):
            events += [
                complete(name, start, length),
                complete("c10d::allreduce_", start + length, 10, "cpu_op"),
                complete(
                    "gloo:all_reduce", start + length + 5, 590 - length, "user_annotation", tid=2
                ),
            ]
        events.append(complete("save", 2400, 100))
        write_trace(tmp_path / f"{rank}.json", events, distributedInfo={"rank": rank})
    trace = tickline.load(tmp_path)
    assert predicted(trace, read=0) == 2500_000
    assert predicted(trace, augment=0.1) == 1500_000
    alone = tickline.what_if(tmp_path / "0.json")
    assert note_counts(alone)["unpaired_collectives"] == 4
