"""No failure of tickline's reaches the program, and none of the program's code runs for it."""

import asyncio
import functools
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from fractions import Fraction
from unittest import mock

import pytest

import tickline
from support.recording import counts, mark, on_thread, python, record, run_script, write_script
from support.traces import note_counts
from tickline._record.patching import patch

EVERYTHING = {"calls": "own", "executors": True, "children": "all", "thread_time": True}


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (subprocess, "Popen"),
        (subprocess.Popen, "_execute_child"),
        (threading.Thread, "_delete"),
        (ThreadPoolExecutor, "submit"),
        (asyncio.events.Handle, "_run"),
        (os, "execv"),
    ],
)
@pytest.mark.parametrize("autospec", [None, True])
def test_a_mock_is_left_alone_and_is_no_loss(owner, name, autospec):
    with mock.patch.object(owner, name, autospec=autospec) as stand_in:
        with tickline.profile(**EVERYTHING) as prof:
            mark("work")
            assert (getattr(owner, name), stand_in.mock_calls) == (stand_in, [])
    assert (counts(prof.trace)["work"], note_counts(prof.trace)) == (1, {})


@pytest.mark.parametrize("module", ["subprocess", "concurrent.futures.thread", "torch"])
def test_a_mocked_module_is_no_loss(module):
    with mock.patch.dict(sys.modules, {module: mock.MagicMock()}):
        with tickline.profile(**EVERYTHING) as prof:
            mark("work")
    assert (counts(prof.trace)["work"], note_counts(prof.trace)) == (1, {})


def test_a_fake_executor_gets_the_programs_own_function(monkeypatch):
    given = []
    monkeypatch.setattr(ThreadPoolExecutor, "submit", lambda self, task: given.append(task))
    trace = record(lambda: (mark("work"), ThreadPoolExecutor().submit(print)), executors=True)
    queues = tickline.queue_depth(trace)
    assert (given, list(queues.queues), list(queues.notes)) == ([print], [], [])


@pytest.mark.parametrize("way", ["spy", "class", "undone"])
def test_tasks_that_reach_the_real_executor_past_a_mock_are_recorded(way):
    real = ThreadPoolExecutor.submit
    patcher = {
        "spy": mock.patch.object(ThreadPoolExecutor, "submit", autospec=True, side_effect=real),
        "class": mock.patch("concurrent.futures.thread.ThreadPoolExecutor"),
        "undone": mock.patch.object(ThreadPoolExecutor, "submit"),
    }[way]
    with ExitStack() as mocks:
        mocks.enter_context(patcher)
        with tickline.profile(executors=True) as prof, ThreadPoolExecutor(1) as pool:
            if way == "undone":
                mocks.close()
            assert pool.submit(int, "11", base=2).result() == 3
    (queue,) = tickline.queue_depth(prof.trace).queues
    assert (queue.matched, counts(prof.trace)["int"], note_counts(prof.trace)) == (1, 1, {})


def test_a_missing_method_is_noted(monkeypatch):
    monkeypatch.delattr(subprocess.Popen, "_execute_child")
    (note,) = record(lambda: mark("work")).notes
    assert "subprocess.Popen._execute_child is missing" in note.message


def test_a_hook_that_fails_is_noted_once_and_the_call_goes_on():
    def work():
        with ExitStack() as undo:
            hooks = dict.fromkeys(("before", "after"), lambda arguments: {}["key"])
            patch(undo, "fractions", "Fraction.limit_denominator", "halves are missing", **hooks)
            assert [Fraction(1, 2).limit_denominator(most) for most in (2, 4)] == [0.5, 0.5]
            with pytest.raises(ValueError, match="at least 1"):
                Fraction(1, 2).limit_denominator(0)

    (note,) = (note for note in record(work).notes if note.code != "empty")
    assert (note.code, note.count) == ("hook_failed", 1)
    assert note.message == "halves are missing: KeyError: key"


def test_the_exception_of_a_signal_handler_that_runs_inside_a_hook_is_the_programs():
    def time_out(number, frame):
        raise TimeoutError

    with ExitStack() as undo:
        undo.callback(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, time_out))
        interrupted = {"before": lambda arguments: signal.raise_signal(signal.SIGUSR1)}
        patch(undo, "fractions", "Fraction.limit_denominator", "nothing", **interrupted)
        with pytest.raises(TimeoutError):
            Fraction(1, 2).limit_denominator()


def test_naming_runs_no_code_of_the_programs():
    touched = []

    class Watching(type):
        def __getattribute__(cls, name):
            touched.append(name)
            return super().__getattribute__(name)

    class Proxy(metaclass=Watching):
        def __getattribute__(self, name):
            touched.append(name)
            raise AttributeError(name)

        def __call__(self):
            return 7

    class Task(asyncio.Task):
        def get_name(self):
            touched.append("get_name")

    async def in_task():
        mark("in task")

    async def main():
        await Task(in_task(), name="named")

    proxy, wrapped = Proxy(), functools.partial(Proxy())
    touched.clear()
    with tickline.profile(executors=True, thread_time=True) as profile:
        with ThreadPoolExecutor() as pool:
            assert [pool.submit(task).result() for task in (proxy, wrapped)] == [7, 7]
        tickline.instant("mark", argument=proxy)
        asyncio.run(main())
    assert touched == []
    assert [n for name, n in counts(profile.trace).items() if name.endswith("Proxy")] == [2]
    assert "named" in set(profile.trace.to_pandas()["track"])


def test_every_thread_runs_and_is_traced_under_an_audit_hook(tmp_path):
    source = """
        import select, sys, threading, tickline

        def audit(event, arguments):
            select.select([], [], [], 0.0001)  # lets other threads run, as a write would

        def work():
            pass

        sys.addaudithook(audit)
        with tickline.profile(calls="own") as profile:
            threads = [threading.Thread(target=work) for _ in range(300)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        print([row.count for row in profile.key_averages() if row.key.startswith("work")])
    """
    assert run_script(tmp_path, source).stdout == "[300]\n"


@pytest.mark.parametrize("refused", ["sys.", "import", "open", "os.", "object."])
def test_an_audit_hook_that_refuses_what_tickline_does_fails_nothing(tmp_path, refused):
    source = f"""
        import sys, tickline

        def audit(event, arguments):
            if is_strict and event.startswith({refused!r}):
                raise RuntimeError("refused")

        profile = tickline.profile(with_stack=True, capture_dir="capture", **{EVERYTHING!r})
        is_strict = False
        sys.addaudithook(audit)
        is_strict = True
        with profile, tickline.span("work"):
            pass
        is_strict = False
        print(sum(row.count for row in profile.key_averages() if row.key == "work"))
    """
    (tmp_path / "capture").mkdir()
    assert run_script(tmp_path, source).stdout == "1\n"


def test_a_profile_can_start_while_another_thread_imports_a_module(tmp_path):
    write_script(tmp_path, "import __main__\n__main__.half_way()\nwhole = True", "slow.py")
    source = """
        import threading
        from tickline._record.import_hooks import when_imported

        began, go = threading.Event(), threading.Event()
        half_way = lambda: (began.set(), go.wait())
        importer = threading.Thread(target=__import__, args=["slow"])
        importer.start()
        began.wait()
        when_imported("slow", lambda module: print(module.whole))
        print("waiting")
        go.set()
        importer.join()
    """
    assert run_script(tmp_path, source).stdout == "waiting\nTrue\n"


def test_subinterpreters_run_as_they_do_alone(tmp_path):
    source = """
        import concurrent.futures, importlib.util
        if importlib.util.find_spec("_testcapi"):
            import _testcapi
            check = "import sys; assert 'tickline' not in sys.modules"
            assert _testcapi.run_in_subinterp(check) == 0
        default = concurrent.futures.ThreadPoolExecutor
        with getattr(concurrent.futures, "InterpreterPoolExecutor", default)() as pool:
            print(pool.submit(pow, 2, 5).result())
    """
    result = python("-m", "tickline", "run", write_script(tmp_path, source))
    assert result.stdout == "32\n"
    assert ("InterpreterPoolExecutor are missing" in result.stderr) == (sys.version_info >= (3, 14))


def test_a_removed_folder_is_noted_and_the_profile_keeps_its_own_events(tmp_path):
    def work():
        mark("before")
        if (pid := os.fork()) == 0:
            os._exit(0)
        os.waitpid(pid, 0)
        shutil.rmtree(tmp_path / "capture")
        mark("after", 10_000)

    trace = record(work, capture_dir=tmp_path / "capture")
    assert counts(trace) == {"before": 1, "after": 10_000}
    assert note_counts(trace) == {"capture_removed": 1, "children_lost": 1}


def test_a_snapshot_does_not_wait_for_on_trace_ready():
    def handler(profile):
        thread = threading.Thread(target=lambda: seen.append(counts(profile.snapshot())["work"]))
        thread.start()
        thread.join(60)

    seen, plan = [], tickline.schedule(wait=0, warmup=1, active=2)
    with tickline.profile(schedule=plan, on_trace_ready=handler) as profile:
        for _ in range(4):
            profile.step()
            on_thread(mark, "work")
    assert seen == [2, 1]


def test_importing_tickline_changes_next_to_nothing():
    source = """
import gc, os, signal, sys, threading, subprocess, warnings

def state():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    low = [number for number in range(256) if os.path.exists(f"/proc/self/fd/{number}")]
    classes = dict(vars(threading.Thread)), dict(vars(subprocess.Popen)), dict(vars(os))
    hooks = sys.getprofile(), threading.getprofile(), gc.callbacks[:], sys.path_hooks[:]
    return handlers, low, classes, hooks, dict(os.environ), sys.path[:], warnings.filters[:]

before, threads = state(), os.listdir("/proc/self/task")
import tickline
assert (state(), os.listdir("/proc/self/task")) == (before, threads)
"""
    python("-c", source)
