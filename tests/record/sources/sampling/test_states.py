"""What a sample says that a thread is waiting for."""

import sys

import pytest

from support.samples import rows_at, run_sampled, states_of

WAITS = """
    import asyncio, fcntl, os, queue, select, selectors, socket, subprocess, sys, threading, time
    import contextlib

    PAUSE = 0.15
    SLEEPER = ["sleep", str(PAUSE)]
    later = lambda *call: threading.Timer(PAUSE, call[0], call[1:]).start()

    time.sleep(PAUSE)  # sleep: time.sleep
    select.select([], [], [], PAUSE)  # sleep: select of nothing
    asyncio.run(asyncio.sleep(PAUSE))  # sleep: an event loop's timer

    threading.Event().wait(PAUSE)  # lock: an event
    with contextlib.suppress(queue.Empty):
        queue.SimpleQueue().get(timeout=PAUSE)  # lock: a queue
    with open(__file__) as first, open(__file__) as second:
        fcntl.flock(first, fcntl.LOCK_EX)
        later(fcntl.flock, first, fcntl.LOCK_UN)
        fcntl.flock(second, fcntl.LOCK_EX)  # lock: flock

    near, far = socket.socketpair()
    later(far.send, b"x")
    near.recv(1)  # socket: recv
    near.settimeout(PAUSE)
    with contextlib.suppress(TimeoutError):
        near.recv(1)  # socket: recv with a timeout
    select.select([near], [], [], PAUSE)  # socket: select
    with selectors.EpollSelector() as selector:
        selector.register(near, selectors.EVENT_READ)
        selector.select(PAUSE)  # socket: epoll
    async def serve():
        async with await asyncio.start_server(print, "127.0.0.1"):
            await asyncio.sleep(PAUSE)
    asyncio.run(serve())  # socket: an event loop's server

    reading, writing = os.pipe()
    later(os.write, writing, b"x")
    os.read(reading, 1)  # file: a pipe

    subprocess.run(SLEEPER)  # child: run
    subprocess.run(SLEEPER, capture_output=True)  # child: run with pipes
    subprocess.run(SLEEPER, timeout=60)  # child: run with a timeout
    os.system(" ".join(SLEEPER))  # child: system
    with subprocess.Popen(SLEEPER, stdout=subprocess.PIPE) as child:
        child.stdout.read()  # child: its output
"""
MARKS = [line.rpartition("  # ")[2] for line in WAITS.splitlines() if "  # " in line]


@pytest.fixture(scope="module")
def waits(tmp_path_factory):
    return run_sampled(tmp_path_factory.mktemp("waits"), WAITS)


@pytest.mark.parametrize("mark", MARKS)
def test_a_wait_has_its_cause(waits, mark):
    trace, lines = waits
    states = states_of(rows_at(trace, lines[mark]))
    del states["running"], states["core"]
    assert states.most_common(1)[0][0] == mark.partition(":")[0]


def test_threads_that_compute_wait_for_the_gil_if_there_is_one(tmp_path):
    source = """
        import threading, time
        def spin(end):
            while time.monotonic() < end: sum(range(1000))  # spin
        threads = [threading.Thread(target=spin, args=[time.monotonic() + 0.6]) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    """
    trace, lines = run_sampled(tmp_path, source)
    states = states_of(rows_at(trace, lines["spin"]))
    if "t" in sys.abiflags:
        # These threads do wait on a lock whenever the interpreter stops the world.
        assert states["gil"] == 0
    else:
        # On a busy machine, those that wake to ask for the GIL also wait for a core.
        assert states["gil"] > states["running"] > 0
        assert states["lock"] < 0.1


def test_processes_that_share_a_core_wait_for_it(tmp_path):
    source = """
        import os, time
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        end = time.monotonic() + 0.8
        children = [os.fork(), os.fork()]
        while time.monotonic() < end: sum(range(1000))  # spin
        [os.waitpid(child, 0) for child in children if all(children)]
    """
    trace, lines = run_sampled(tmp_path, source)
    states = states_of(rows_at(trace, lines["spin"]))
    assert states["core"] > 0.6
    assert states["running"] > 0.02


def test_waits_of_microseconds_are_seen_by_a_sampler_on_the_same_core(tmp_path):
    source = """
        import os, time
        from pathlib import Path
        from tickline import _recorder
        for pid in 0, _recorder.sampler_of(_recorder.active()).pid:
            os.sched_setaffinity(pid, [min(os.sched_getaffinity(0))])
        ready = lambda: sum(map(int, Path("/proc/thread-self/schedstat").read_text().split()[:2]))

        began, before = time.monotonic_ns(), ready()
        while time.monotonic_ns() < began + 1.5e9:
            sum(range(2000))  # work
            time.sleep(2e-5)  # nap
        asleep = 1 - (ready() - before) / (time.monotonic_ns() - began)
        Path(__file__).with_name("asleep").write_text(str(asleep))
    """
    trace, lines = run_sampled(tmp_path, source, "--sample-hz", "500")
    work, nap = rows_at(trace, lines["work"]), rows_at(trace, lines["nap"])
    asleep = float((tmp_path / "asleep").read_text())
    assert states_of(work + nap)["sleep"] == pytest.approx(asleep, abs=0.15)
    assert states_of(work)["sleep"] < 0.1
