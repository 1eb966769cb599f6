import asyncio
import cProfile
import dataclasses
import gc
import json
import re
import sys
import threading
import time
from collections import Counter

import pytest

import tickline
from support.recording import (
    counts,
    mark,
    on_thread,
    python,
    record,
    run_script,
    spans,
    without_collections,
    write_script,
)
from support.traces import note_counts, rows_by_name


def leaf():
    return 1


def branch():
    return leaf() + leaf()


def calls_in(trace):
    """The count of each function, by its name without the file."""
    found = Counter()
    for name, count in without_collections(counts(trace)).items():
        found[name.partition(" (")[0].rpartition(".")[2]] += count
    return dict(found)


def test_a_function_is_named_by_qualname_file_and_line():
    names = list(without_collections(counts(record(branch, calls="own"))))
    line = branch.__code__.co_firstlineno
    assert re.fullmatch(rf"branch \(.*test_calls\.py:{line}\)", names[0])
    assert calls_in(record(branch, calls="own")) == {"branch": 1, "leaf": 2}


def test_own_leaves_out_libraries_and_all_leaves_out_only_tickline():
    def work():
        json.dumps(1)
        with tickline.dequeue(tickline.enqueue("jobs")):
            tickline.span(leaf)

    assert calls_in(record(work, calls="own")) == {"work": 1, "jobs": 1}
    assert calls_in(record(lambda: json.dumps("a"), calls="all")) == {
        "<lambda>": 1,
        "dumps": 1,
        "encode": 1,
    }
    assert not any(
        "tickline" in name.partition("(")[2] for name in counts(record(work, calls="all"))
    )


def test_steps_add_no_rows_of_the_profilers_own():
    with tickline.profile(
        calls="all", schedule=tickline.schedule(wait=0, warmup=1, active=3)
    ) as profile:
        for _ in range(4):
            leaf()
            profile.step()
    assert calls_in(profile.trace) == {"ProfilerStep*": 3, "leaf": 3}


def test_generated_code_belongs_to_whoever_it_was_made_for():
    @dataclasses.dataclass
    class Point:
        x: int

    from pstats import FunctionProfile

    assert (
        calls_in(record(lambda: (Point(1), FunctionProfile(*range(7))), calls="own"))["__init__"]
        == 1
    )


def test_threads_already_running_and_new_ones_are_traced():
    go = threading.Event()
    early = threading.Thread(target=lambda: (go.wait(), branch()), name="early")
    early.start()
    with tickline.profile(calls="own") as profile:
        go.set()
        early.join()
        on_thread(branch, name="late")
    tracks = Counter(
        span["track"] for span in spans(profile.trace) if span["name"].startswith("leaf")
    )
    assert tracks == {"early": 2, "late": 2}


def test_exceptions_and_generators_give_sound_spans():
    def fail(depth):
        return fail(depth - 1) if depth else 1 / 0

    def produce():
        try:
            yield leaf()
            yield
        except KeyError:
            yield

    def work():
        with pytest.raises(ZeroDivisionError):
            fail(3)
        generator = produce()
        next(generator)
        generator.throw(KeyError())
        generator.close()

    trace = record(work, calls="own")
    assert calls_in(trace) == {"work": 1, "fail": 4, "produce": 1, "leaf": 1}
    assert trace.notes == []
    rows = tickline.summarize(trace)
    assert sum(row.self_ns for row in rows if "gc " not in row.key) <= rows[0].total_ns


@pytest.mark.parametrize("options", [{}, {"max_overhead": 0.99}, {"thread_time": True}])
def test_a_generator_or_coroutine_has_a_span_for_each_run_and_a_count_of_its_calls(
    tmp_path, options
):
    def produce():
        yield from range(3)

    async def pause():
        await asyncio.sleep(0)

    def work():
        list(earlier), list(produce()), list(produce())
        asyncio.run(pause())

    earlier = (number for number in range(3))
    next(earlier)
    trace = record(work, calls="own", **options)
    tickline.export(trace, tmp_path / "trace.json")
    for each in (trace, tmp_path / "trace.json"):
        rows = {
            row.key.partition(" (")[0].rpartition(".")[2]: row for row in tickline.summarize(each)
        }
        assert [rows[name].count for name in ("produce", "pause", "<genexpr>")] == [2, 1, 0]
    assert sum("produce" in span["name"] for span in spans(trace)) == 8
    assert "<genexpr>" in tickline.summarize(trace).table(sort_by="cpu_time")


def test_deep_recursion_is_traced_and_still_ends_in_recursion_error(tmp_path):
    source = """
        import sys, tickline
        sys.setrecursionlimit(200_000)
        def descend():
            global depth
            depth += 1
            descend()
        depth = 0
        with tickline.profile(calls="own") as profile:
            try:
                descend()
            except RecursionError:
                pass
        [row] = [row for row in profile.key_averages() if row.key.startswith("descend")]
        print(row.count == depth > 199_000, profile.trace.notes)
    """
    assert run_script(tmp_path, source).stdout == "True []\n"


def test_code_that_comes_and_goes_keeps_its_own_name():
    def work():
        for number in range(10_000):
            exec(f"def made_{number}(): pass\nmade_{number}()", {})
        gc.collect()

    found = calls_in(record(work, calls="all"))
    assert {name: n for name, n in found.items() if "made" in name} == {
        f"made_{n}": 1 for n in range(10_000)
    }


def test_starting_and_stopping_at_any_depth():
    profile = tickline.profile(calls="own")

    def at_depth(depth, action):
        return at_depth(depth - 1, action) if depth else action()

    at_depth(5, profile.start)
    leaf()
    at_depth(2, profile.stop)
    assert calls_in(profile.trace) == {"leaf": 1, "at_depth": 3}
    assert note_counts(profile.trace) == {"clipped_spans": 3}
    assert sys.getprofile() is threading.getprofile() is None


def test_garbage_collections_are_spans():
    before = list(gc.callbacks)
    assert counts(record(gc.collect, calls="own"))["gc generation 2"] >= 1
    assert gc.callbacks == before


def test_it_works_beside_a_debugger():
    lines = []

    def debugger(frame, event, argument):
        lines.append((frame.f_code.co_name, event))
        return debugger

    def work():
        previous = sys.gettrace()
        sys.settrace(debugger)
        branch()
        sys.settrace(previous)

    assert calls_in(record(work, calls="own")) == {"work": 1, "branch": 1, "leaf": 2}
    assert lines.count(("leaf", "line")) == 2


@pytest.mark.parametrize("core", ["ctrace", "sysmon"][: 1 + hasattr(sys, "monitoring")])
def test_it_works_beside_coverage(tmp_path, core):
    source = """
        import tickline
        def covered():
            return 1
        for calls in ("own", "all"):
            with tickline.profile(calls=calls) as profile:
                covered()
            assert [row.count for row in profile.key_averages() if "covered" in row.key] == [1]
    """
    options = {"cwd": tmp_path, "env": {"COVERAGE_CORE": core}}
    python(
        "-m", "coverage", "run", "--include=program.py", write_script(tmp_path, source), **options
    )
    assert python("-m", "coverage", "report", "--format=total", **options).stdout == "100\n"


if hasattr(sys, "monitoring"):

    def test_what_one_holder_of_a_tool_id_turned_off_is_not_lost_to_the_next():
        monitoring, seen = sys.monitoring, []

        def as_other_tool(callback, action):
            monitoring.use_tool_id(4, "other")
            monitoring.register_callback(4, monitoring.events.PY_START, callback)
            monitoring.set_events(4, monitoring.events.PY_START)
            action()
            monitoring.set_events(4, 0)
            monitoring.register_callback(4, monitoring.events.PY_START, None)
            monitoring.free_tool_id(4)

        for _ in range(2):
            as_other_tool(lambda code, offset: monitoring.DISABLE, branch)
            trace = record(lambda: (branch(), json.dumps(1)), calls="own")
            assert calls_in(trace)["leaf"] == 2
            as_other_tool(lambda code, offset: seen.append(code.co_name), lambda: json.dumps(1))
        assert seen.count("dumps") == 2


def test_another_profiler_keeps_its_hook():
    with cProfile.Profile() as theirs:
        if hasattr(sys, "monitoring"):
            assert calls_in(record(branch, calls="own"))["leaf"] == 2
        else:
            with pytest.warns(tickline.TicklineWarning, match="another profiler holds"):
                assert "calls_untraced" in note_counts(record(branch, calls="own"))
    assert [entry.callcount for entry in theirs.getstats() if entry.code is leaf.__code__] == [2]


def test_thread_time_tells_waiting_from_computing():
    with tickline.profile(thread_time=True) as profile, tickline.span("both"):
        with tickline.span("wait"):
            time.sleep(0.1)
        with tickline.span("compute"):
            until = time.thread_time_ns() + 30_000_000
            while time.thread_time_ns() < until:
                pass
    rows = rows_by_name(profile.key_averages())
    assert rows["wait"]["thread_ns"] < rows["wait"]["total_ns"] / 4
    assert 29_900_000 <= rows["compute"]["thread_ns"] <= rows["compute"]["total_ns"]
    assert sum(row["self_thread_ns"] for row in rows.values()) == rows["both"]["thread_ns"]
    assert "Self on-CPU" in profile.key_averages().table()


def test_a_coroutines_calls_are_on_its_tasks_track():
    async def job():
        mark("before")
        await asyncio.sleep(0)
        leaf()

    async def main():
        await asyncio.gather(*(asyncio.create_task(job(), name=name) for name in "ab"))

    for calls in ("own", "all"):
        trace = record(lambda: asyncio.run(main()), calls=calls)
        tracks = [span["track"] for span in spans(trace) if ".job (" in span["name"]]
        assert (tracks, trace.notes) == (["a", "b", "a", "b"], [])


def test_code_that_exec_makes_for_no_module_belongs_to_whoever_ran_it(tmp_path):
    making = "def make(name): exec(f'def {name}(): (lambda: 1)()', g := {}); return g[name]"
    write_script(tmp_path, making, "site-packages/library.py")
    source = f"""
        import sys, tickline
        sys.path.append(sys.argv[1])
        import library
        {making}
        with tickline.profile(calls="own") as profile:
            library.make("theirs")(), make("ours")()
        made = [row.key for row in profile.key_averages() if "<string>" in row.key]
        print(*sorted(name.split()[0] for name in made))
    """
    printed = run_script(tmp_path, source, tmp_path / "site-packages").stdout
    assert printed == "<module> ours ours.<locals>.<lambda>\n"
