"""Programs that end badly, record from odd places, or have little room."""

import errno
import os
import sys

import pytest

import tickline
from support.recording import counts, python, record, run_script
from support.traces import note_counts
from tickline._record.capture_files import capture_files
from tickline._record.control_groups import cpu_quotas, memory_limits


@pytest.mark.parametrize(
    "work",
    [
        "mark()",
        "tickline.instant('mark', path=Described())",
        "asyncio.run(task())",
        "profile.snapshot()",
        "str(tickline.summarize(earlier.trace))",
        "tickline.export(earlier.trace, 'trace.json')",
        "tickline.load('earlier.json')",
    ],
)
def test_exiting_while_daemon_threads_are_inside_tickline_is_quiet(tmp_path, work):
    source = f"""
        import asyncio, threading, time, tickline
        class Described:
            def __fspath__(self):
                time.sleep(0.001)
                return "path"
        class SlowToDie:
            def __del__(self, sleep=time.sleep):
                sleep(0.05)  # so that the daemons want the GIL after the interpreter has ended
        def mark():
            with tickline.span("work", size=1):
                pass
        async def task():
            mark()
        def repeat(warm):
            while True:
                {work}
                warm.set()
        with tickline.profile() as earlier:
            for _ in range(50_000):
                mark()
        earlier.export_chrome_trace("earlier.json")
        profile = tickline.profile(calls="own", max_bytes=1 << 20)
        profile.start()
        for _ in range(2):
            threading.Thread(target=repeat, args=[warm := threading.Event()], daemon=True).start()
            warm.wait()
        __import__("json").last = SlowToDie()
    """
    assert run_script(tmp_path, source).stderr == ""


def test_a_missing_file_that_is_reported_as_an_interruption_is_still_missing(tmp_path, monkeypatch):
    """Free-threaded Python 3.14 can lose a failed call's errno, to a signal during a collection."""

    def garbled(call):
        def wrapper(*arguments, **options):
            try:
                return call(*arguments, **options)
            except FileNotFoundError:
                raise InterruptedError(errno.EINTR, "Interrupted system call") from None

        return wrapper

    export, trace = tickline.export, record(lambda: tickline.instant("mark"))
    with monkeypatch.context() as patch:
        for name in ("listdir", "stat", "unlink"):
            patch.setattr(os, name, garbled(getattr(os, name)))
        export(trace, tmp_path / "trace.json")
        assert capture_files(tmp_path / "absent") == []
    assert os.listdir(tmp_path) == ["trace.json"]


def test_finalizers_and_exit_handlers_record_up_to_the_end_and_do_no_harm_after(tmp_path):
    source = """
        import atexit, tickline
        class Last:
            def __del__(self, span=tickline.span, instant=tickline.instant):
                with span("too late", sizes=[1], what=self):
                    instant("too late")
                print("finalized")
        tickline.profile(capture_dir="capture").start()
        last = Last()
        atexit.register(tickline.span("exit handler")(lambda: None))
    """
    result = run_script(tmp_path, source)
    assert (result.stdout, result.stderr) == ("finalized\n", "")
    trace = tickline.load(tmp_path / "capture")
    assert (counts(trace), trace.notes) == ({"exit handler": 1}, [])


@pytest.mark.parametrize("suffix", [".json", ".pftrace", ".html"])
def test_an_exit_handler_can_stop_the_profile_and_export_it(tmp_path, suffix):
    source = f"""
        import atexit, tickline
        profile = tickline.profile()
        atexit.register(lambda: tickline.export(profile.trace, "out{suffix}"))
        atexit.register(profile.stop)
        profile.start()
        with tickline.span("the last work"):
            pass
    """
    assert run_script(tmp_path, source).stderr == ""
    assert b"the last work" in (tmp_path / f"out{suffix}").read_bytes()


def test_signal_handlers_and_finalizers_can_record_in_the_middle_of_other_spans(tmp_path):
    source = """
        import gc, pathlib, signal, tickline
        made = {"handler": 0, "finalizer": 0, "work": 0}
        class Garbage:
            def __del__(self):
                with tickline.span("finalizer", path=pathlib.Path("a")):
                    made["finalizer"] += 1
        def handler(*_):
            with tickline.span("handler"):
                made["handler"] += 1
            if made["handler"] % 100 == 0:
                profile.snapshot()
            if made["handler"] < 300:
                signal.setitimer(signal.ITIMER_REAL, 0.0001)
        gc.set_threshold(3)
        signal.signal(signal.SIGALRM, handler)
        with tickline.profile(calls="all") as profile:
            handler()
            while made["handler"] < 300:
                garbage = Garbage()
                garbage.cycle, garbage = garbage, None
                with tickline.span("work", path=pathlib.Path("b")):
                    made["work"] += 1
            gc.collect()
        found = {row.key: row.count for row in profile.key_averages() if row.key in made}
        assert found == made and not profile.trace.notes, (found, made, profile.trace.notes)
    """
    assert run_script(tmp_path, source).stderr == ""


UNDER_A_CAP = """
    import resource, tickline, numpy
    size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (size + (64 << 20), before[1]))
    with tickline.profile({options}) as profile, tickline.span("outer"):
        for _ in range(6_000_000):
            with tickline.span("work"):
                pass
    {afterwards}
    notes = {{note.code: note.count for note in profile.trace.notes}}
    assert sum(row.count for row in profile.key_averages()) + notes["dropped_spans"] == 6_000_001
    print(*sorted(notes))
"""


def test_under_a_memory_cap_the_default_budget_leaves_room_for_the_program_and_a_table(tmp_path):
    source = UNDER_A_CAP.format(options="", afterwards="bytearray(40 << 20)")
    assert run_script(tmp_path, source).stdout == "dropped_spans\n"


def test_a_budget_past_the_memory_cap_ends_the_recording_and_loses_no_count(tmp_path):
    afterwards = """
    try:
        raise SystemExit(f"there was room for {profile.trace}")
    except (MemoryError, ImportError):  # the second, if an extension cannot be mapped
        resource.setrlimit(resource.RLIMIT_AS, before)
    """
    source = UNDER_A_CAP.format(options="max_bytes=1 << 30", afterwards=afterwards)
    assert run_script(tmp_path, source).stdout == "dropped_spans recording_failed\n"


@pytest.mark.parametrize("free_bytes", range(16 << 10, 80 << 10, 16 << 10))
def test_the_analysis_code_loads_after_an_attempt_that_ran_out_of_memory(tmp_path, free_bytes):
    # The extension is mapped and `enum` is imported beforehand, and then all of the C heap but
    # `free_bytes` is used up. Memory thus runs out while the extension registers its types.
    source = f"""
        import ctypes, enum, importlib.util, resource, tickline
        spec = importlib.util.find_spec("tickline._kernels")
        ctypes.CDLL(spec.origin)
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        malloc, free = libc.malloc, libc.free
        reserve = ctypes.c_void_p(malloc({free_bytes}))
        before = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (0, before[1]))
        while malloc(256):
            pass
        free(reserve)
        try:
            spec.loader.exec_module(importlib.util.module_from_spec(spec))
        except (MemoryError, ImportError):
            resource.setrlimit(resource.RLIMIT_AS, before)
            from tickline import _kernels
            print(_kernels.demangle("_Z4loadv"))
    """
    assert run_script(tmp_path, source).stdout == "load()\n"


def root_with(folder, membership, limits):
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return str(folder)


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/pod/box\n", {"pod/memory.max": "1000\n", "pod/box/memory.max": "max\n"}),
        ("0::/\n", {"memory.max": "1000\n"}),
        ("5:cpu:/box\n4:memory:/box\n", {"memory/memory.limit_in_bytes": "1000\n"}),
    ],
)
def test_a_containers_memory_limit_is_found(tmp_path, membership, limits):
    assert memory_limits(root_with(tmp_path, membership, limits)) == [1000]


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/pod/box\n", {"pod/cpu.max": "50000 100000\n", "pod/box/cpu.max": "max 100000\n"}),
        (
            "5:cpu,cpuacct:/box\n",
            {"cpu/box/cpu.cfs_quota_us": "500\n", "cpu/box/cpu.cfs_period_us": "1000\n"}
            | {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "1000\n"},
        ),
    ],
)
def test_a_containers_cpu_quota_is_found(tmp_path, membership, limits):
    assert cpu_quotas(root_with(tmp_path, membership, limits)) == [0.5]


def test_a_million_distinct_names_are_all_kept_and_none_outlives_its_profile():
    def name_each_request():
        for number in range(1_000_000):
            with tickline.span(f"request {number}"):
                pass

    before = sys.getallocatedblocks()
    trace = record(name_each_request)
    assert note_counts(trace) == {}
    assert counts(trace) == {f"request {number}": 1 for number in range(1_000_000)}
    del trace
    assert sys.getallocatedblocks() - before < 100_000


def test_no_part_of_tickline_turns_the_gil_back_on():
    source = (
        "import sys; gil = getattr(sys, '_is_gil_enabled', lambda: True); before = gil();"
        "import tickline._api; assert gil() == before == ('t' not in sys.abiflags)"
    )
    assert python("-c", source).stderr == ""
