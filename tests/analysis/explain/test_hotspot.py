"""The hotspot of a program with threads, most of which wait."""

import pytest

import tickline
from support.recording import python, write_script
from support.traces import complete, write_trace

PARSE = "parse (service.py:3)"


def hotspot_beside_eight_threads_in(name, folder):
    """`parse` works for 100 ms. Then each of the other threads spends 50 ms in `name`."""
    events = [complete(PARSE, 0, 100_000, "python_function")]
    events += [complete(name, 100_000, 50_000, "python_function", tid=2 + at) for at in range(8)]
    return tickline.explain(write_trace(folder / "t.json", events)).findings[-1]


@pytest.mark.parametrize(
    "name",
    [
        "Thread._bootstrap_inner (threading.py:1065)",
        "Condition._acquire_restore (threading.py:325)",
        "Thread.join (/usr/lib/python3.14t/threading.py:1097)",
        "Condition.wait (/usr/lib64/python3.12/threading.py:323)",
        "WorkerContext.run (concurrent/futures/thread.py:71)",
        "Executor.map (concurrent/futures/_base.py:583)",
        "EpollSelector.select (selectors.py:435)",
        "socket.accept (socket.py:291)",
        "threading.py(1016): _bootstrap_inner",
        "selectors.py(451): select",
        "<built-in method acquire of _thread.lock object at 0x7f00>",
        "<built-in method get of _queue.SimpleQueue object at 0x7f00>",
    ],
)
def test_time_in_the_functions_that_manage_threads_is_not_work(tmp_path, name):
    assert hotspot_beside_eight_threads_in(name, tmp_path).names == [PARSE]


@pytest.mark.parametrize(
    "name",
    [
        "Thread.run (threading.py:1017)",  # as in Thread(target=zlib.compress)
        "threading.py(975): run",
        "socket.sendfile (socket.py:467)",
        "weave (loom/threading.py:3)",
        "<built-in function sum>",
    ],
)
def test_time_in_functions_that_only_look_like_those_is_work(tmp_path, name):
    assert hotspot_beside_eight_threads_in(name, tmp_path).names == [name, PARSE]


# Starting threads can take a second on a busy machine, so the work lasts several times as long as
# that did. The waiting threads still outlast it.
SERVICE = """
    import queue, socket, threading, time
    from concurrent.futures import ThreadPoolExecutor
    def parse():
        return sum(range(5_000_000))
    def accept():
        socket.create_server(("127.0.0.1", 0)).accept()
    def sleep():
        threading.Event().wait()
    def send_mail():
        queue.Queue().get()
    began = time.monotonic()
    for waiter in (accept, sleep, send_mail):
        threading.Thread(target=waiter, daemon=True).start()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(threading.Barrier(8).wait, [None] * 8))
        until = began + 1 + 8 * (time.monotonic() - began)
        while time.monotonic() < until:
            pool.submit(parse).result()
"""


@pytest.mark.parametrize("calls", ["own", "all"])
def test_threads_that_only_wait_are_not_the_hotspot(tmp_path, calls):
    words = "run", "--calls", calls, "-o", tmp_path / "t.json", write_script(tmp_path, SERVICE)
    python("-m", "tickline", *words)
    hotspot = tickline.explain(tmp_path / "t.json").findings[-1]
    assert hotspot.names[0].startswith("parse (")
    assert not any(x.startswith(("accept", "sleep", "send_mail", "_worker")) for x in hotspot.names)
