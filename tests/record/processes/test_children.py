import json
import os

import pytest

import tickline
from support.recording import counts, python, run_script, spans, without_collections, write_script
from support.traces import note_counts

METHODS = ["fork", "spawn", "forkserver"]

PRELUDE = """
    import concurrent.futures, multiprocessing, os, subprocess, sys, threading, time, tickline

    def work(name):
        with tickline.span(name):
            return os.getpid()

    def start_grandchild(method):
        child = multiprocessing.get_context(method).Process(None, work, "Last", ["grandchild"])
        child.start()
        child.join()

    def save(profile):
        profile.export_chrome_trace("trace.json")

    if __name__ == "__main__":
        context = multiprocessing.get_context(sys.argv[1])
"""


@pytest.fixture
def traced(tmp_path):
    """Runs the end of a program, checks that it left no temporary file, and gives its trace."""

    def run(ending, method="fork", **env):
        (scratch := tmp_path / "tmp").mkdir()
        result = run_script(tmp_path, PRELUDE + ending, method, env={"TMPDIR": scratch, **env})
        assert "Traceback" not in result.stderr, result.stderr
        assert not list(scratch.glob("tickline*"))
        return tickline.load(tmp_path / "trace.json")

    return run


@pytest.mark.parametrize("clock", ["", "monotonic"])
@pytest.mark.parametrize("method", METHODS)
def test_children_and_grandchildren_land_on_one_clock_with_the_same_options(traced, method, clock):
    ending = """
        with tickline.profile(calls="own", thread_time=True, on_trace_ready=save):
            work("before")
            with context.Pool(2) as pool:
                for _ in range(10):
                    with tickline.span("round trip"):
                        pool.apply(work, ["pooled"])
                pool.close()
                pool.join()  # leaving the block would kill a worker that is still starting
            child = context.Process(target=start_grandchild, args=[sys.argv[1]])
            child.start()
            child.join()
    """
    trace = traced(ending, method, TICKLINE_CLOCK=clock)
    found = counts(trace)
    assert [found[name] for name in ("before", "pooled", "grandchild")] == [1, 10, 1]
    assert found["work (program.py:4)"] == 12
    for outer, inner in zip(spans(trace, "round trip"), spans(trace, "pooled"), strict=True):
        assert outer["start_ns"] < inner["start_ns"] <= inner["end_ns"] < outer["end_ns"]
        assert outer["pid"] != inner["pid"]
    assert next(row for row in tickline.summarize(trace) if row.key == "pooled").thread_ns > 0
    assert "Last" in {track.process.name for track in trace._timeline.tracks}
    # The child's own fork server outlives it, and may be collecting garbage as the profile stops.
    assert without_collections({s["name"]: 1 for s in spans(trace) if s["clipped"]}) == {}
    assert note_counts(trace).keys() <= {"clipped_spans"}


@pytest.mark.parametrize("method", METHODS)
def test_workers_started_earlier_record_while_the_parent_does_and_only_then(traced, method):
    ending = """
        with context.Pool(1) as pool:
            pool.apply(work, ["too early"])
            with tickline.profile(calls="own") as profile:
                pool.apply(work, ["first profile"])
            assert "first profile" in profile.key_averages().table()
            pool.apply(work, ["between"])
            assert pool.apply(sys.getprofile) is None
            with tickline.profile(calls="own", on_trace_ready=save) as profile:
                pool.apply(work, ["wanted"])
                assert "wanted" in profile.snapshot().to_pandas()["name"].tolist()
            pool.apply(work, ["too late"])
    """
    assert without_collections(counts(traced(ending, method))) == {
        "work (program.py:4)": 1,
        "wanted": 1,
    }


@pytest.mark.parametrize("method", METHODS)
def test_a_process_pool_is_a_queue(traced, method):
    ending = """
        with tickline.profile(executors=True, on_trace_ready=save):
            with concurrent.futures.ProcessPoolExecutor(2, context) as pool:
                list(pool.map(work, ["item"] * 6))
    """
    trace = traced(ending, method)
    [queue] = tickline.queue_depth(trace).queues
    assert (queue.name, queue.tasks, queue.matched) == ("ProcessPoolExecutor-0", 6, 6)
    assert counts(trace) == {"work": 6, "item": 6}


def test_forking_while_other_threads_record_doubles_nothing(traced):
    ending = """
        made, done = 0, False
        def write():
            global made
            while not done:
                made += bool(work(f"thread {made % 5000}"))
        with tickline.profile(on_trace_ready=save) as profile, tickline.span("around"):
            (writer := threading.Thread(target=write)).start()
            for _ in range(30):
                if (pid := os.fork()) == 0:
                    work("forked")
                    os._exit(0)
                assert os.waitpid(pid, 0)[1] == 0
            done = True
            writer.join()
            profile.add_metadata_json("made", str(made))
    """
    trace = traced(ending)
    assert len(trace) == trace.metadata["made"] + 31
    assert len({span["pid"] for span in spans(trace, "forked")}) == 30


def test_a_forked_child_that_leaves_the_with_block_does_not_stop_or_save(traced):
    ending = """
        with tickline.profile(on_trace_ready=save) as profile:
            if pid := os.fork():
                assert os.waitpid(pid, 0)[1] == 0
                assert not os.path.exists("trace.json")
            work("both")
        assert pid or "is a fork" in profile.key_averages().table()
    """
    assert counts(traced(ending)) == {"both": 2}


def test_stopping_does_not_wait_for_a_child_and_clips_what_it_is_in(traced):
    ending = """
        began, release = context.Event(), context.Event()
        def hang():
            with tickline.span("hanging"):
                began.set()
                release.wait()
            work("after the stop")
        with tickline.profile() as profile:
            (child := context.Process(target=hang)).start()
            began.wait()
            time.sleep(0.05)
        release.set()
        child.join()
        save(profile)
    """
    [span] = spans(traced(ending))
    assert (span["name"], span["clipped"]) == ("hanging", True)
    assert span["duration_ns"] >= 49_000_000


def test_children_false_leaves_them_out(traced):
    ending = """
        with tickline.profile(children=False, calls="own", on_trace_ready=save):
            with context.Pool(1) as pool:
                pool.apply(work, ["pooled"])
                assert pool.apply(sys.getprofile) is None
    """
    assert without_collections(counts(traced(ending))) == {}


def test_a_childs_own_profile_takes_over_and_then_hands_back(traced):
    ending = """
        def profile_itself():
            work("for the parent")
            with tickline.profile() as own:
                work("its own")
            assert own.trace.to_pandas()["name"].tolist() == ["its own"]
            work("for the parent")
        with tickline.profile(on_trace_ready=save):
            (child := context.Process(target=profile_itself)).start()
            child.join()
    """
    assert counts(traced(ending)) == {"for the parent": 2}


SUBPROCESSES = """
        before = dict(os.environ)
        with tickline.profile(children={children!r}, calls="own", on_trace_ready=save):
            subprocess.run([sys.executable, "plain.py"], check=True)
            subprocess.run([sys.executable, "-I", "-c", "pass"], check=True)
            subprocess.run(["true"], check=True)
        assert os.environ == before
"""


@pytest.mark.parametrize(("children", "recorded"), [("all", 1), (True, 0)])
def test_python_subprocesses_are_recorded_on_request_and_reported_otherwise(
    traced, tmp_path, children, recorded
):
    write_script(tmp_path, "import builtins\nbuiltins.customised = True", "site/sitecustomize.py")
    write_script(tmp_path, "def unaware(): return customised\nunaware()", "plain.py")
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    trace = traced(SUBPROCESSES.format(children=children), PYTHONPATH=path)
    assert counts(trace).get("unaware (plain.py:1)", 0) == recorded
    assert note_counts(trace)["unrecorded_children"] == 2 - recorded


def test_more_children_than_open_files_can_be_collected(traced):
    ending = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        with tickline.profile(on_trace_ready=save):
            for _ in range(100):
                if (pid := os.fork()) == 0:
                    os._exit(not work("child"))
                os.waitpid(pid, 0)
    """
    assert counts(traced(ending)) == {"child": 100}


@pytest.mark.parametrize("method", METHODS)
def test_run_explains_an_unmodified_program_and_its_children(tmp_path, method):
    source = """
        import asyncio, multiprocessing, sys
        def square(number):
            return number * number
        async def main():
            with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
                print(sum(await asyncio.to_thread(pool.map, square, range(10))))
        if __name__ == "__main__":
            asyncio.run(main())
    """
    run = "-m", "tickline", "run", "--tables", "--capture-dir", tmp_path / "capture"
    result = python(*run, write_script(tmp_path, source), method)
    assert (result.stdout, "square (program.py:3)" in result.stderr) == ("285\n", True)
    rows = json.loads(python("-m", "tickline", "table", "--json", tmp_path / "capture").stdout)[
        "rows"
    ]
    assert {row["name"]: row["count"] for row in rows}["square (program.py:3)"] == 10


def test_a_traced_child_does_not_hang_on_news_that_comes_while_it_is_catching_up(tmp_path):
    source = """
        import cProfile, ctypes, os, signal, time, tickline
        from tickline._record.processes import process_tree
        def catch_up():
            ctypes.pythonapi.Py_AddPendingCall(ctypes.CDLL(None).sched_yield, None)
            (lambda: os._exit(0))()
        started, tell = os.pipe()
        if (pid := os.fork()) == 0:
            signal.alarm(10)
            process_tree.catch_up = catch_up
            cProfile.Profile().enable()
            os.read(started, 1)
            while True:
                with tickline.span("work"):
                    time.sleep(0.001)
        with tickline.profile():
            os.write(tell, b"x")
            print(os.waitpid(pid, 0)[1])
    """
    assert run_script(tmp_path, source).stdout == "0\n"


def test_a_child_that_is_slow_to_catch_up_adds_no_calls_to_a_profile_that_wants_none(tmp_path):
    source = """
        import gc, os, tickline
        from tickline._record.processes import process_tree
        (started, tell), (ready, say) = os.pipe(), os.pipe()
        with tickline.profile(calls="own"):
            if (pid := os.fork()) == 0:
                process_tree.catch_up = lambda: None
                os.write(say, b"x")
                os.read(started, 1)
                with tickline.span("work"):
                    (lambda: gc.collect())()
                os._exit(0)
            os.read(ready, 1)
        with tickline.profile() as profile:
            os.write(tell, b"x")
            os.waitpid(pid, 0)
        print([row.key for row in profile.key_averages()])
    """
    assert run_script(tmp_path, source).stdout == "['work']\n"
