"""What a sample says of a thread's stack. Most programs block, so that speed cannot matter."""

import sys
from collections import Counter

import pytest

import tickline
from support.recording import python, spans
from support.samples import rows_at, run_sampled, sampled_tracks, samples_of

# Without the GIL, each generator in a loop has a new address. How many of them are found then
# depends on the speed of the machine.
REUSES_ADDRESSES = "t" not in sys.abiflags

CALLS = """
    import asyncio, contextlib, dataclasses, functools, queue, select, threading, time

    PAUSE = 0.06
    held = threading.Lock()
    held.acquire()
    nap = functools.partial(time.sleep, PAUSE)

    @dataclasses.dataclass
    class Slow:
        size: int
        def __post_init__(self):
            time.sleep(PAUSE)  # inside generated code

    @dataclasses.dataclass
    class Default:
        value: object = dataclasses.field(default_factory=nap)

    def produce():
        for _ in range(1):
            yield time.sleep(PAUSE)  # generator

    async def serve():
        async with contextlib.nullcontext():
            held.acquire(True, PAUSE)  # coroutine

    def größe(*values):
        first, *middle, last = values
        try:
            for _ in [0]:
                with contextlib.nullcontext():
                    [1, 2, {3: time.sleep(PAUSE if first else 0)}]  # deep in the value stack
            raise KeyError
        except KeyError:
            held.acquire(timeout=PAUSE)  # keyword
        finally:
            select.select(*([], [], [], PAUSE))  # starred
        nap()  # callable object
        threading.Event().wait(PAUSE)  # library
        Slow(1)
        Default()  # generated code
        list(produce())
        asyncio.run(serve())

    größe(1, 2, 3)
"""


@pytest.fixture(scope="module", params=["2%", "off"])
def calls(request, tmp_path_factory):
    return run_sampled(tmp_path_factory.mktemp("calls"), CALLS, "--max-overhead", request.param)


@pytest.mark.parametrize(
    ("mark", "function", "callee"),
    [
        ("deep in the value stack", "größe", "sleep"),
        ("keyword", "größe", "lock.acquire"),
        ("starred", "größe", "select"),
        ("callable object", "größe", "nap"),
        ("library", "größe", "Event.wait"),
        ("inside generated code", "Slow.__post_init__", "sleep"),
        ("generated code", "größe", "Default.__init__"),
        ("generator", "produce", "sleep"),
        ("coroutine", "serve", "lock.acquire"),
    ],
)
def test_a_line_is_found_with_what_it_calls(calls, mark, function, callee):
    trace, lines = calls
    longest = rows_at(trace, lines[mark])[0]
    assert longest.function == function
    assert longest.callee == callee
    assert longest.time_ns > 30e6


def test_library_frames_are_sampled_too(calls):
    rows = tickline.summarize(calls[0], raw=True, by="line")
    assert ("threading.py", "Condition.wait", "lock.acquire") in {
        (row.file, row.function, row.callee) for row in rows
    }


@pytest.mark.parametrize("statement", ["import library.slow", "from library import slow"])
def test_an_import_is_named_after_its_module(tmp_path, statement):
    (package := tmp_path / "site-packages" / "library").mkdir(parents=True)
    (package / "slow.py").write_text("import time; time.sleep(0.1)")
    source = f"""
        import os, sys
        sys.path.append(os.path.join(os.path.dirname(__file__), "site-packages"))
        {statement}  # import
    """
    trace, lines = run_sampled(tmp_path, source)
    assert rows_at(trace, lines["import"])[0].callee == "import library.slow"


def test_code_that_reuses_an_address_gets_its_own_name(tmp_path):
    source = """
        import time
        for number in range(10, 22):
            space = {"time": time}
            exec(compile(f"def made_{number}(): time.sleep(0.04)", "made.py", "exec"), space)
            space[f"made_{number}"]()
            space.clear()
    """
    trace, _ = run_sampled(tmp_path, source, "--calls", "none")
    rows = [row for row in tickline.summarize(trace, by="line") if row.callee == "sleep"]
    assert {row.function for row in rows} == {f"made_{number}" for number in range(10, 22)}


def test_a_deep_stack_is_whole_and_a_deeper_one_keeps_its_innermost_frames(tmp_path):
    source = """
        import sys, time
        sys.setrecursionlimit(5000)
        def descend(depth):
            return descend(depth - 1) if depth else time.sleep(0.1)
        descend(500)
        descend(3000)
    """
    samples = samples_of(run_sampled(tmp_path, source, "--calls", "none")[0])
    stacks = [samples.frames_of(stack) for stack in set(samples.stack.tolist())]
    asleep = {(len(x), x[0].function) for x in stacks if x and x[-1].called == "sleep"}
    assert asleep == {(502, "<module>"), (1024, "descend")}


def busy_stacks(folder, source):
    """The user's frames in each sample of a program that never blocks, and its marked lines."""
    trace, lines = run_sampled(folder, source, "--calls", "none", "--sample-hz", "1000")
    samples = samples_of(trace)
    stacks = [samples.frames_of(stack) for stack in samples.stack.tolist()]
    return [[frame for frame in stack if frame.is_users] for stack in stacks], lines


def test_the_stack_of_a_thread_that_makes_tiny_calls_is_repaired(tmp_path):
    source = """
        import time
        def leaf(x): return x + 1
        def other_leaf(x): return x - 1
        def numbers():
            for x in range(100): yield leaf(x)
        def through_generator(): return sum(numbers())
        def through_c(): return sorted(range(100), key=other_leaf)
        def main():
            end = time.monotonic() + 1
            while time.monotonic() < end:
                for _ in range(100): through_generator()
                for _ in range(100): through_c()
        main()
    """
    paths = [[x.function for x in stack] for stack in busy_stacks(tmp_path, source)[0]]
    real = [["main", "through_generator", "numbers", "leaf"], ["main", "through_c", "other_leaf"]]
    inside = [path[1:] for path in paths if {"numbers", "leaf", "other_leaf"} & set(path)]
    possible = [path for path in inside if any(path == whole[: len(path)] for whole in real)]
    assert len(inside) > 50
    assert sum(path[0] == "main" for path in inside) > 0.98 * len(inside)
    assert len(possible) > 0.9 * len(inside)


def test_a_generator_of_microseconds_is_found_and_only_under_the_line_that_runs_it(tmp_path):
    source = """
        import time
        def parts():
            for word in "alpha", "beta", "gamma":
                yield sorted(word), sum(range(20))
        def main():
            end = time.monotonic() + 1
            while time.monotonic() < end:
                for _ in range(100):
                    for _ in parts():  # loop
                        sum(range(20))
        main()
    """
    stacks, lines = busy_stacks(tmp_path, source)
    in_loop = [stack for stack in stacks if len(stack) > 1 and stack[1].line == lines["loop"]]
    inside = [stack for stack in stacks if stack and stack[-1].function == "parts"]
    assert len(inside) > (0.5 * len(in_loop) if REUSES_ADDRESSES else 0)
    assert sum(stack[-2].line == lines["loop"] for stack in inside) > 0.85 * len(inside)


BRIEF_COROUTINES = """
    import asyncio, time
    def helper(): return sum(range(20))
    async def inner():
        sorted(range(20))
        helper()  # call
    async def middle():
        await inner()
    async def main():
        {prepare}
        end = time.monotonic() + 1
        while time.monotonic() < end:
            for _ in range(100): await middle()
    asyncio.run(main())  # run
"""


def test_a_task_keeps_its_outermost_line_when_its_coroutines_last_microseconds(tmp_path):
    stacks, lines = busy_stacks(tmp_path, BRIEF_COROUTINES.format(prepare=""))
    stacks = [stack for stack in stacks if stack and stack[0].line == lines["run"]]
    in_main = [stack for stack in stacks if len(stack) > 1 and stack[1].function == "main"]
    assert len(in_main) > (0.8 * len(stacks) if REUSES_ADDRESSES else 0)
    callers = [stack[-2] for stack in in_main if stack[-1].function == "helper"]
    strays = [x for x in callers if x.function == "inner" and x.line != lines["call"]]
    assert len(strays) < 0.05 * len(stacks)


def test_a_frame_that_lies_across_two_pages_has_the_callee_of_its_own_line(tmp_path):
    # The loop's coroutines reuse the memory of the one that is removed from this list.
    prepare = """kept = [inner() for _ in range(2000)]
        [x.close() for x in kept]
        kept.remove(min(kept, key=lambda x: abs(-id(x) % 4096 - 100)))"""
    stacks, lines = busy_stacks(tmp_path, BRIEF_COROUTINES.format(prepare=prepare))
    callers = [stack[-2] for stack in stacks if len(stack) > 1 and stack[-1].function == "helper"]
    strays = [x for x in callers if x.function == "inner" and x.line != lines["call"]]
    assert len(strays) < 0.05 * len(stacks)


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_a_sample_names_the_running_task_and_an_idle_loop_is_idle(tmp_path, loop):
    pytest.importorskip(loop)
    source = f"""
        import asyncio, time, {loop}
        async def block():
            time.sleep(0.15)
        async def main():
            await asyncio.gather(asyncio.create_task(block(), name="loader"), block())
            await asyncio.sleep(1)
        {loop}.run(main())  # loop
    """
    trace, lines = run_sampled(tmp_path, source)
    samples = samples_of(trace)
    # One row stands for all the samples of a sleep, so rows are weighed by their time.
    seen = Counter()
    for stack, task, duration in zip(samples.stack, samples.task, samples.duration, strict=True):
        if any(frame.function == "block" for frame in samples.frames_of(stack)):
            seen[samples.tasks[task]] += duration
    assert {name.rstrip("0123456789") for name, _ in seen.most_common(2)} == {"loader", "Task-"}
    assert rows_at(trace, lines["loop"])[0].states["sleep"] > 0.2e9
    assert tickline.explain(trace).findings[-1].lines[0].function == "block"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_every_thread_of_every_process_is_sampled(tmp_path, method):
    source = f"""
        import multiprocessing, threading, time
        def rest():
            time.sleep(0.2)  # rest
        def work():
            library_only = threading.Thread(target=time.sleep, args=[0.2], name="library only")
            library_only.start()
            rest()
            library_only.join()
        if __name__ == "__main__":
            child = multiprocessing.get_context("{method}").Process(target=work)
            child.start()
            work()
            child.join()
    """
    trace, lines = run_sampled(tmp_path, source)
    assert rows_at(trace, lines["rest"])[0].time_ns > 0.3e9
    assert len({x.process.pid for x in sampled_tracks(trace) if x.name == "library only"}) == 2


@pytest.mark.parametrize("earlier_threads", [0, 1])
def test_a_thread_that_is_busy_in_a_library_keeps_its_name(tmp_path, earlier_threads):
    """On Python 3.11 it opens a log, or takes over an ended thread's, and records nothing there."""
    source = f"""
        import fractions, gc, threading
        gc.disable()
        def own(): pass
        for _ in range({earlier_threads}):
            (thread := threading.Thread(target=own)).start()
            thread.join()
        thirds = [fractions.Fraction(1, 3)] * 300_000
        (thread := threading.Thread(target=sum, args=[thirds], name="adding")).start()
        thread.join()
    """
    assert "adding" in {x.name for x in sampled_tracks(run_sampled(tmp_path, source)[0])}


def test_an_idle_forked_worker_is_not_charged_to_the_line_that_started_it(tmp_path):
    source = """
        import multiprocessing, time
        with multiprocessing.get_context("fork").Pool(4):  # pool
            time.sleep(0.5)  # sleep
    """
    trace, lines = run_sampled(tmp_path, source)
    # A busy machine may take long to start the pool, but not as long as the whole program.
    whole_ns = max(x["duration_ns"] for x in spans(trace) if x["name"].startswith("<module>"))
    assert sum(x.time_ns for x in rows_at(trace, lines["pool"])) < whole_ns


def test_code_given_with_dash_c_is_the_users(tmp_path):
    python("-m", "tickline", "run", "--capture-dir", tmp_path, "-c", "import time\ntime.sleep(0.1)")
    assert rows_at(tickline.load(tmp_path), 2, "<string>")[0].callee == "sleep"


@pytest.mark.parametrize(("name", "shown"), [("tool", "threading.py:"), ("tool.py", "tool.py:2 ")])
def test_the_report_of_an_installed_tool_shows_its_libraries_lines(tmp_path, name, shown):
    (tmp_path / name).write_text("import threading\nthreading.Event().wait(0.2)")
    report = python("-m", "tickline", "run", "--tables", tmp_path / name).stderr
    assert report.partition("Time by line")[2].splitlines()[3].startswith(shown)


def test_a_trace_holds_no_source_text_and_no_values(tmp_path):
    source = """
        import time
        def wait(password):
            time.sleep(0.1 if password != "hunter2-literal" else 0)  # a-private-comment
        wait("hunter2" + str(4242))
    """
    trace, _ = run_sampled(tmp_path, source)
    stored = b"".join(path.read_bytes() for path in (tmp_path / "capture").iterdir())
    assert tickline.summarize(trace, by="line")[0].function == "wait"
    assert b"hunter2" not in stored
    assert b"private" not in stored


def test_a_debuggers_line_events_do_not_hide_the_line(tmp_path):
    source = """
        import sys, time
        def trace(*event): return trace
        def wait():
            time.sleep(0.1)  # wait
        sys.settrace(trace)
        wait()
        assert sys.gettrace() is trace
    """
    trace, lines = run_sampled(tmp_path, source)
    (row, *_) = rows_at(trace, lines["wait"])
    assert row.states["sleep"] > 50e6
    assert row.callee == "sleep" or sys.version_info >= (3, 12)


def test_a_line_that_calls_through_a_wrapper_names_what_is_wrapped(tmp_path):
    pytest.importorskip("torch")
    source = """
        import contextlib, time, torch
        class Slow(torch.nn.Module):
            forward = staticmethod(time.sleep)
        def main(model, decorated, numbers):
            model(0.1)  # Slow
            decorated(0.1)  # sleep
            torch.tensor(numbers)  # torch.tensor
        main(Slow(), contextlib.contextmanager(lambda: (yield))()(time.sleep), [0] * 2_000_000)
    """
    trace, lines = run_sampled(tmp_path, source)
    assert [rows_at(trace, line)[0].callee for line in lines.values()] == list(lines)
