"""Recordings that span a suspend of the machine, on simulated clocks."""

import json
import platform
import textwrap
from pathlib import Path

import pytest

from support.preloading import preloading
from support.recording import run_script
from tickline import _recorder

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="simulates x86's counter")

PROGRAM = """
import ctypes, json, os, sys
clocks = ctypes.CDLL(None)
assert clocks.simulate() == 0
def suspend(seconds=3600): getattr(clocks, "suspend_and_" + sys.argv[1])(seconds)

import tickline
def work(name, ms, **arguments):
    with tickline.span(name, **arguments):
        clocks.pass_ms(ms)

def show(trace):
    spans, labels = trace._timeline.spans, trace._timeline.labels
    rows = zip(spans.label.tolist(), spans.start.tolist(), spans.duration.tolist())
    print(json.dumps({labels[label].name: times for label, *times in rows}))
clocks.pass_ms(20)
"""


@pytest.fixture(scope="module")
def simulated_clocks(tmp_path_factory):
    source = Path(__file__).with_name("simulated_clocks.cpp")
    return preloading(source, tmp_path_factory.mktemp("clocks"))


@pytest.fixture(params=["stop", "go_on", "reset"])
def counter(request):
    return request.param


@pytest.fixture
def times(tmp_path, simulated_clocks, counter):
    """Runs a program, and gives each span's start and duration, to the nearest millisecond."""

    def times(source, clock=""):
        if not clock and not _recorder.uses_cycle_counter():
            clock = "monotonic"
        env = simulated_clocks | {"TICKLINE_CLOCK": clock, "OPENBLAS_NUM_THREADS": 1}
        shown = run_script(tmp_path, PROGRAM + textwrap.dedent(source), counter, env=env).stdout
        return {name: [round(ns / 1e6) for ns in two] for name, two in json.loads(shown).items()}

    return times


@pytest.mark.parametrize("clock", ["", "monotonic"])
def test_time_stands_still_while_the_machine_sleeps(times, clock):
    source = """
        with tickline.profile() as profile:
            work("before", 30_000)
            with tickline.span("across"):
                work("first", 10)
                suspend(1)
                work("second", 20, with_arguments=True)
                clocks.pass_ms(500)
                suspend()
                clocks.pass_ms(5)
            work("after", 300)
            suspend()
        show(profile.trace)
    """
    assert times(source, clock) == {
        "before": [0, 30_000],
        "across": [30_000, 535],
        "first": [30_000, 10],
        "second": [30_010, 20],
        "after": [30_535, 300],
    }


def test_processes_still_agree_on_the_time(times):
    source = """
        def in_child(name, ms):
            if os.fork() == 0:
                work(name, ms)
                suspend()
                work(name + " woke", ms)
                os._exit(0)
            os.wait()

        with tickline.profile() as profile:
            with tickline.span("parent"):
                in_child("one", 100)
                in_child("two", 700)
            work("last", 1)
        show(profile.trace)
    """
    assert times(source) == {
        "parent": [0, 1600],
        "one": [0, 100],
        "one woke": [100, 100],
        "two": [200, 700],
        "two woke": [900, 700],
        "last": [1600, 1],
    }


def test_a_suspend_before_the_recording_or_between_its_cycles_does_no_harm(times):
    source = """
        suspend()
        schedule = tickline.schedule(wait=1, warmup=0, active=1)
        import warnings; warnings.simplefilter("ignore")
        with tickline.profile(schedule=schedule, acc_events=True) as profile:
            for step in range(4):
                work(f"step {step}", 200)
                if step == 2:
                    suspend()
                profile.step()
        show(profile.trace)
    """
    found = times(source)
    assert (found["step 1"], found["step 3"]) == ([0, 200], [400, 200])


@pytest.mark.parametrize("counter", ["go_on"])
def test_events_from_torchs_own_profiler_keep_their_places(times):
    source = """
        import time
        from tickline._model.kinds import Kind
        with tickline.profile() as profile:
            importer, events = tickline._recorder.Importer(), []
            for name in ("before", "after"):
                began = time.time_ns()
                clocks.pass_ms(100)
                events.append((name, "", began, time.time_ns()))
                clocks.pass_ms(100)
                if name == "before":
                    suspend()
            for event in events:
                importer.host(Kind.OPERATOR, *event, -1, os.getpid(), -1)
        show(profile.trace)
    """
    assert times(source) == {"before": [0, 100], "after": [200, 100]}


@pytest.mark.parametrize(("ending", "open_for"), [("", 500), ("os._exit(0)", 200)])
def test_a_folder_is_read_rightly_while_it_is_live_and_after_a_crash(times, ending, open_for):
    source = f"""
        ready, tell = os.pipe()
        done, release = os.pipe()
        if os.fork() == 0:
            os.close(release)
            tickline.profile(capture_dir="capture").start()
            with tickline.span("open"):
                work("before", 100)
                suspend()
                work("after", 100)
                suspend()
                clocks.pass_ms(300)
                {ending}
                os.close(tell)
                os.read(done, 1)
                os._exit(0)
        os.close(tell)
        os.read(ready, 1)
        if {bool(ending)}:
            os.wait()
        show(tickline.load("capture"))
    """
    assert times(source) == {"open": [0, open_for], "before": [0, 100], "after": [100, 100]}
