import asyncio
import functools
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tickline
from support.recording import counts, on_thread, record
from support.traces import note_counts


def run_task(ticket, name=None):
    with tickline.dequeue(ticket, name):
        pass


def test_a_backlog_shows_as_depth_and_a_pause_as_starvation():
    def work():
        tickets = [pickle.loads(pickle.dumps(tickline.enqueue("decode"))) for _ in range(3)]
        for ticket in tickets:
            on_thread(run_task, ticket, "resize")
        with tickline.span("think"):
            threading.Event().wait(0.2)
        run_task(tickline.enqueue("decode"))

    trace = record(work)
    report = tickline.idle_time(trace)
    [queue] = report.queues
    assert (queue.name, queue.device) == ("decode", tickline.CPU_DEVICE)
    assert (queue.tasks, queue.matched, queue.max_depth) == (4, 4, 3)
    assert queue.depths.tolist() == [1, 2, 3, 2, 1, 0, 1, 0]
    blame = {row.name: row.starved_ns for row in report.blame}
    assert blame["think"] == tickline.summarize(trace).to_dict()["rows"][1]["total_ns"]
    assert counts(trace) == {"resize": 3, "think": 1, "decode": 1}


def test_a_ticket_from_before_the_profile_and_one_never_used_are_noted():
    early = tickline.enqueue("jobs")
    report = tickline.queue_depth(record(lambda: (run_task(early), tickline.enqueue("jobs"))))
    [queue] = report.queues
    assert (queue.name, queue.tasks, queue.matched, queue.max_depth) == ("jobs", 1, 0, 0)
    assert note_counts(report) == {"tasks_without_launch": 1, "launches_without_task": 1}


def test_each_executor_is_a_queue_even_one_made_earlier():
    release, started = threading.Event(), threading.Event()

    def block():
        started.set()
        release.wait()

    with ThreadPoolExecutor(1, "loader") as old, tickline.profile(executors=True) as profile:
        old.submit(block)
        started.wait()
        futures = [old.submit(functools.partial(pow, 2), exp=n) for n in range(5)]
        release.set()
        assert [future.result() for future in futures] == [1, 2, 4, 8, 16]
        with ThreadPoolExecutor(1, "loader") as namesake:
            namesake.submit(abs, 1)
    first, second = tickline.queue_depth(profile.trace).queues
    assert first.name != second.name
    assert (first.tasks, first.max_depth, first.workers, second.tasks) == (6, 5, 1, 1)
    assert 0 < first.utilisation <= 1
    assert counts(profile.trace) == {block.__qualname__: 1, "pow": 5, "abs": 1}


def test_executors_are_left_as_they_were():
    original = ThreadPoolExecutor.submit
    with ThreadPoolExecutor(1) as pool:
        with tickline.profile(executors=True):
            assert pool.submit(dict, fn=1, self=2, original=3).result() == {
                "fn": 1,
                "self": 2,
                "original": 3,
            }
            with pytest.raises(ZeroDivisionError):
                pool.submit(divmod, 1, 0).result()
        assert ThreadPoolExecutor.submit is original
        assert tickline.queue_depth(record(lambda: pool.submit(abs, 1).result())).queues == []


def test_asyncio_hands_its_blocking_calls_to_a_queue():
    async def main():
        await asyncio.get_running_loop().run_in_executor(None, abs, 1)
        await asyncio.to_thread(sum, [1])

    trace = record(lambda: asyncio.run(main()), executors=True)
    assert counts(trace) == {"abs": 1, "sum": 1}
    assert [queue.matched for queue in tickline.queue_depth(trace).queues] == [2]


def test_a_marked_copy_is_a_host_span_with_its_bytes():
    def work():
        for direction, size in [("HtoH", 1 << 20), ("HtoH", 1 << 20), ("HtoD", 5)]:
            with tickline.memcpy(direction, nbytes=size):
                bytes(size)

    trace = record(work)
    rows = tickline.copies(trace).to_dict()["copies"]
    assert [(r["kind"], r["count"], r["bytes"]) for r in rows] == [
        ("HtoD", 1, 5),
        ("HtoH", 2, 2 << 20),
    ]
    assert counts(trace) == {"Memcpy HtoH": 2, "Memcpy HtoD": 1}
