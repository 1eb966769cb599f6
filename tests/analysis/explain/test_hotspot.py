"""The hotspot of a program with threads, most of which wait."""

import time

import pytest

import tickline
from support.recording import python, record, write_script
from support.samples import with_samples
from support.traces import HOST, TraceBuilder, complete, write_trace
from tickline._analysis.run import Run
from tickline._model.tracks import Process, Track

MS = 1_000_000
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


def hotspot_of(folder, source, *options):
    words = "run", *options, "-o", "t.json", write_script(folder, source)
    python("-m", "tickline", *words, cwd=folder)
    return tickline.explain(folder / "t.json").findings[-1]


def test_multiprocessings_helper_and_a_heartbeat_are_idle_but_a_sleep_of_the_programs_is_not(
    tmp_path,
):
    source = """
        import multiprocessing, threading, time
        def work(): pass
        def beat():
            while True: time.sleep(0.05)
        def prepare(seconds): time.sleep(seconds)
        if __name__ == "__main__":
            threading.Thread(target=beat, daemon=True).start()
            began = time.monotonic()
            child = multiprocessing.get_context("spawn").Process(target=work)
            child.start()
            child.join()
            prepare(0.5 + 4 * (time.monotonic() - began))
    """
    names = hotspot_of(tmp_path, source).names
    assert names[0].startswith("prepare (")
    assert not any(name.startswith("beat") for name in names)


def ms_by_function(main, track, other):
    """Each row of samples is a start and an end in milliseconds, a frame and a state."""
    main, other = (
        [(a * MS, (b - a) * MS, [frame], state, (b - a) // 5) for a, b, frame, state in rows]
        for rows in (main, other)
    )
    builder = TraceBuilder().span("program", 0, 1200 * MS).span("main", 0, 1200 * MS)
    if track.process == HOST:
        builder.span("thread", 0, 1200 * MS, track=track, clipped=1)
    lines = tickline.explain(with_samples(builder, main, {track: other})).to_dict()["lines"]
    return {line["function"]: line["time_ns"] // MS for line in lines}


def test_a_sleep_that_begins_as_a_child_ends_is_not_a_supervisors():
    main = [(0, 200, "join:2", "child"), (200, 1200, "prepare:3", "sleep")]
    child = Track(Process(101, "child", source=1), 101, "child")
    assert ms_by_function(main, child, [(0, 210, "work:4", "running")])["prepare"] == 995


def test_a_background_sleep_counts_only_while_the_main_thread_waits_for_a_thread():
    main = [
        (0, 10, "start:1", "lock"),
        (10, 800, "join:2", "child"),
        (800, 1200, "go:3", "running"),
    ]
    times = ms_by_function(main, Track(HOST, 2, "heartbeat"), [(0, 1200, "beat:4", "sleep")])
    assert times == {"join": 790, "go": 400, "beat": 10}


@pytest.mark.parametrize("wait", ["time.sleep(0.01)", "select.select([], [], [], 0.01)"])
def test_a_master_that_only_supervises_its_worker_is_idle(tmp_path, wait):
    source = f"""
        import os, select, sys, time
        def handle(): sum(range(2_000_000))
        def serve():
            for _ in range(15):
                began = time.monotonic()
                handle()
                select.select([os.pipe()[0]], [], [], 2 * (time.monotonic() - began))
        def supervise(worker):
            while os.waitpid(worker, os.WNOHANG) == (0, 0): {wait}
        supervise(worker) if (worker := os.fork()) else serve()
    """
    assert hotspot_of(tmp_path, source).names[0].startswith("handle (")


def test_waiting_for_a_program_that_is_not_in_the_trace_is_the_runs_own_time(tmp_path):
    source = """
        import subprocess
        def convert(): subprocess.run(["sleep", "1"], capture_output=True)
        def parse(): sum(range(100_000))
        convert(), parse()
    """
    assert hotspot_of(tmp_path, source).names[0].startswith("convert (")


def test_whose_code_a_function_is_does_not_depend_on_the_name_of_its_package(tmp_path):
    (tmp_path / "datasets").mkdir()
    (tmp_path / "datasets" / "__init__.py").touch()
    write_script(tmp_path / "datasets", "def load(render): return render()", "coco.py")
    installed = tmp_path / "site-packages" / "webby"
    installed.mkdir(parents=True)
    write_script(installed, "import time\ndef render(): time.sleep(1)", "__init__.py")
    source = """
        import sys
        sys.path.append("site-packages")
        import webby
        from datasets.coco import load
        load(webby.render)
    """
    options = "--calls", "all", "--max-overhead", "off"
    assert hotspot_of(tmp_path, source, *options).names[0] == "load (datasets/coco.py:1)"


def test_without_samples_a_span_that_starts_and_joins_a_thread_is_inferred_to_wait(tmp_path):
    events = [complete("main", 0, 1000), complete("work", 10, 900, tid=2)]
    (hotspot,) = tickline.explain(write_trace(tmp_path / "t.json", events)).findings
    assert (hotspot.names[0], "is inferred" in hotspot.advice) == ("work", True)


def test_work_that_only_the_samples_saw_counts_in_the_hotspot_and_in_the_runs_length():
    def program():
        with tickline.span("short"):
            sum(range(10_000))
        deadline = time.thread_time() + 0.4
        while time.thread_time() < deadline:
            sum(range(10_000))
        with tickline.span("short"):
            pass
        time.sleep(0.4)

    trace = record(program, sample_hz=200)
    assert {x.callee for x in tickline.explain(trace).findings[-1].lines[:2]} == {"sum", "sleep"}
    run = Run.of(trace)
    assert run.whole.length - run.recorded.length > 0.2e9


def test_a_program_that_only_imports_is_told_which_import_is_heaviest(tmp_path):
    write_script(tmp_path, "import time\ntime.sleep(1)", "heavy.py")
    assert "heavy" in hotspot_of(tmp_path, "import heavy").names[0]
