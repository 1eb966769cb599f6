"""Real threads, processes and event loops, whose waits a replay has to follow."""

import asyncio
import multiprocessing
import queue
import selectors
import threading
import time
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, wait

import pytest

import tickline
from support.recording import counts, record
from support.replay import path_of, predicted

PAUSE_NS = 300_000_000
STARTING = threading.Lock()


@pytest.fixture(autouse=True)
def pause_only_once_started(monkeypatch):
    """On a busy machine, `Thread.start` can return long after the new thread has begun to run."""
    start = threading.Thread.start

    def start_with_lock(thread):
        with STARTING:
            start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_with_lock)


def pause(*_):
    with STARTING:
        pass
    with tickline.span("pause"):
        time.sleep(PAUSE_NS / 1e9)


def started(target):
    thread = threading.Thread(target=target)
    thread.start()
    return thread


def for_a_thread():
    started(pause).join()


def for_a_result():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(pause).result()


def for_futures():
    with ThreadPoolExecutor(1) as pool:
        wait([pool.submit(pause)])


def for_a_shutdown():
    with ThreadPoolExecutor(2) as pool:
        pool.submit(pause)


def for_an_item():
    items = queue.Queue()
    thread = started(lambda: items.put(pause()))
    items.get()
    thread.join()


def for_an_event():
    done = threading.Event()
    thread = started(lambda: (pause(), done.set()))
    done.wait()
    thread.join()


def for_a_process_pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(time.sleep, PAUSE_NS / 1e9).result()


def for_a_timer():
    async def nap():
        with tickline.span("pause"):
            await asyncio.sleep(PAUSE_NS / 1e9)

    asyncio.run(nap())


def for_a_thread_beside_a_ticking_task():
    async def tick():
        # A tick that ran just as the thread finished would really be the last thing waited for.
        until = time.monotonic_ns() + PAUSE_NS // 4
        while time.monotonic_ns() < until:
            with tickline.span("tick"):
                await asyncio.sleep(0.007)
        await asyncio.Event().wait()

    async def main():
        ticking = asyncio.create_task(tick())
        with tickline.span("awaiting"):
            await asyncio.to_thread(pause)
        ticking.cancel()

    asyncio.run(main())


@pytest.mark.parametrize(
    "waiting", [value for name, value in [*globals().items()] if name[:4] == "for_"]
)
def test_what_a_thread_waits_for_is_on_the_critical_path(waiting, tmp_path):
    def work():
        with tickline.span("main"):
            waiting()

    trace = record(work, executors=True)
    name = "sleep" if waiting is for_a_process_pool else "pause"
    recorded = tickline.what_if(trace)
    # A busy machine may keep the waiting thread from getting to its wait for a while.
    assert path_of(recorded)[name] > PAUSE_NS / 2
    assert predicted(trace, **{name: 0}) < recorded.baseline_ns - PAUSE_NS / 2

    tickline.export(trace, tmp_path / "t.json")
    assert predicted(tickline.load(tmp_path / "t.json"), **{name: 0}) == predicted(
        trace, **{name: 0}
    )


def test_waits_are_in_no_table():
    assert counts(record(for_an_item, executors=True)) == {"pause": 1}


def test_a_wait_that_times_out_is_a_sleep():
    def work():
        with tickline.span("main"):
            thread = started(lambda: tickline.span("other")(time.sleep)(0.01))
            threading.Event().wait(0.1)
            thread.join()

    assert predicted(record(work, executors=True), other=0) >= 100_000_000


def test_the_functions_behave_as_before_and_are_put_back():
    def functions():
        owners = threading.Condition, threading.Thread, threading.Event, queue.Queue, Future
        return [dict(vars(owner)) for owner in (*owners, selectors._PollLikeSelector)]

    before = functions()
    with tickline.profile(executors=True) as profile:
        assert functions() != before
        items = queue.Queue(1)
        items.put(item=5)
        with pytest.raises(queue.Full):
            items.put(6, timeout=0.001)
        assert items.get(block=False) == 5
        with pytest.raises(RuntimeError, match="cannot join current thread"):
            threading.current_thread().join()
        with tickline.span("one"):
            assert threading.Event().wait(timeout=0) is False
    assert (functions(), profile.trace.notes) == (before, [])
