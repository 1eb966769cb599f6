"""Sampling leaves the program alone, and whatever becomes of the sampler, the profile goes on."""

import itertools
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import tickline
from support.recording import mark, python, record, write_script
from support.samples import memory_reads, rows_at, run_sampled, sampled_tracks, samples_of
from tickline import _recorder

SLEEPS = """
    import os, time
    def rest():
        time.sleep(0.2)  # rest
    child = os.fork()
    rest()
    child and os.waitpid(child, 0)
"""

OBSERVANT = """
    import contextlib, os, signal, sys, time, warnings
    import tickline

    def footprint():
        with open(f"/proc/self/task/{os.getpid()}/children") as children:
            return len(os.listdir("/proc/self/task")), children.read()

    warnings.simplefilter("error")
    caught, forks = [], []
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, lambda number, frame: caught.append(number))
    os.register_at_fork(before=lambda: forks.append(1))
    reading, writing = os.pipe()
    os.set_inheritable(writing, True)
    is_under_run = "run" in sys.argv
    with contextlib.nullcontext() if is_under_run else tickline.profile(sample_hz=1000):
        time.sleep(0.1)
        os.close(writing)
        assert os.read(reading, 1) == b"", "the sampler holds the program's pipe"
        assert footprint() == (1, ""), footprint()
        with contextlib.suppress(ChildProcessError):
            sys.exit(f"it has the child {os.wait()}")
        assert not caught and not forks, (caught, forks)
        if (child := os.fork()) == 0:
            os._exit(0)
        os.waitpid(child, 0)
    time.sleep(0.1)
    assert caught == [signal.SIGCHLD], caught
"""


def missing(trace):
    return [note.message for note in trace.notes if note.code == "samples_missing"]


def is_running(pid):
    return os.path.exists(f"/proc/{pid}/exe")


def await_end(pid):
    deadline = time.monotonic() + 30
    while is_running(pid):
        assert time.monotonic() < deadline, "the sampler has not ended"
        time.sleep(0.01)


def sampler_pid():
    return _recorder.sampler_of(_recorder.active()).pid


@pytest.mark.parametrize("launcher", [[], ["-m", "tickline", "run"]])
def test_the_program_gets_no_thread_child_signal_or_warning(tmp_path, launcher):
    python(*launcher, write_script(tmp_path, OBSERVANT), *launcher)


def test_a_profile_takes_no_samples_unless_asked_and_run_takes_none_at_rate_zero(tmp_path):
    assert not len(samples_of(record(lambda: time.sleep(0.05))))
    trace, _ = run_sampled(tmp_path, SLEEPS, "--sample-hz", "0")
    assert "No samples" in str(tickline.summarize(trace, by="line"))


@pytest.mark.parametrize("rate", [-1, 0.5, 10_001, float("nan"), True, "200", None])
def test_a_bad_rate_is_refused(rate):
    with pytest.raises(ValueError, match="sample_hz must be 0 for no samples, or from 1 to 10,000"):
        tickline.profile(sample_hz=rate)


@pytest.mark.parametrize("mode", ["refuse", "kill"])
def test_where_reads_are_refused_one_note_says_how_to_allow_them(tmp_path, mode):
    trace, _ = run_sampled(tmp_path, SLEEPS, env=memory_reads(mode, tmp_path))
    (message,) = missing(trace)
    assert len(trace.notes) == 1
    assert "SYS_PTRACE" in message
    assert {row.key.split()[0]: row.count for row in tickline.summarize(trace)}["rest"] == 2


def test_under_yama_each_process_names_the_sampler(tmp_path):
    (tmp_path / "named").mkdir()
    rules = memory_reads("yama", tmp_path) | {"YAMA_FOLDER": tmp_path / "named"}
    trace, _ = run_sampled(tmp_path, SLEEPS, env=rules)
    assert not missing(trace)
    assert len({track.process.pid for track in sampled_tracks(trace)}) == 2


def test_the_tracer_that_a_program_has_named_is_kept_where_reads_are_allowed(tmp_path):
    (tmp_path / "named").mkdir()
    run_sampled(
        tmp_path, SLEEPS, env=memory_reads("allow", tmp_path) | {"YAMA_FOLDER": tmp_path / "named"}
    )
    assert not list((tmp_path / "named").iterdir())


def test_garbage_in_place_of_frames_does_not_end_the_sampler():
    python(Path(__file__).parents[3] / "fuzz" / "frames.py", "--seeds", 2, "--seconds", 0.5)


def test_a_profile_outlives_its_sampler():
    with tickline.profile(sample_hz=200) as profile:
        time.sleep(0.1)
        os.kill(pid := sampler_pid(), 9)
        await_end(pid)
        mark("later")
    assert len(missing(profile.trace)) == len(profile.trace) == 1
    assert len(samples_of(profile.trace))


def test_the_sampler_ends_with_its_profile_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    for pause in (0, 0.05):
        with tickline.profile(sample_hz=200, children=False):
            pid = sampler_pid()
            time.sleep(pause)
        await_end(pid)
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), 9)", "os.execv('/bin/true', ['true'])"])
@pytest.mark.parametrize("has_folder", [True, False])
def test_samples_survive_a_crash_and_the_sampler_does_not(tmp_path, ending, has_folder):
    (temporary := tmp_path / "temporary").mkdir()
    source = f"""
        import os, time, tickline
        tickline.profile(sample_hz=200, capture_dir={"'capture'" if has_folder else None}).start()
        print(tickline._recorder.sampler_of(tickline._recorder.active()).pid, flush=True)
        time.sleep(0.2)
        {ending}
    """
    script = write_script(tmp_path, source)
    await_end(python(script, check=False, cwd=tmp_path, env={"TMPDIR": temporary}).stdout.strip())
    assert not list(temporary.iterdir())
    if has_folder:
        assert rows_at(tickline.load(tmp_path / "capture"), 5)[0].states["sleep"] > 0.1e9


def test_a_live_folder_shows_where_the_program_is_stuck(tmp_path):
    script = write_script(tmp_path, "import sys\nprint(flush=True)\nsys.stdin.read()")
    command = [sys.executable, "-m", "tickline", "run", "--capture-dir", tmp_path / "live", script]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as program:
        program.stdout.readline()
        time.sleep(0.3)
        (row, *_) = rows_at(tickline.load(tmp_path / "live"), 3)
        program.communicate()
    assert row.callee == "TextIOWrapper.read"
    assert row.states["file"] > 0.1e9


def test_samples_that_are_written_while_a_snapshot_is_read_are_not_called_damaged():
    def wander():
        for number in itertools.count():
            if done.is_set():
                return
            exec(compile("time.sleep(0.0002)", f"place_{number}.py", "exec"))

    done, deadline, codes = threading.Event(), time.monotonic() + 60, set()
    with tickline.profile(sample_hz=5000) as profile:
        (thread := threading.Thread(target=wander)).start()
        while len(samples_of(trace := profile.snapshot())) < 2000 and time.monotonic() < deadline:
            codes |= {note.code for note in trace.notes}
        done.set()
        thread.join()
    assert "still_recording" in codes
    assert "damaged_records" not in codes


@pytest.mark.parametrize(("on_full", "code"), [("drop", "dropped"), ("overwrite", "overwritten")])
def test_samples_and_spans_together_keep_to_max_bytes(tmp_path, on_full, code):
    def work():
        deadline = time.monotonic() + 60
        while not any(x.code == f"{code}_samples" for x in profile.snapshot().notes):
            assert time.monotonic() < deadline
            mark("busy", 20_000)

    options = {"max_bytes": 128 << 10, "on_full": on_full, "capture_dir": tmp_path}
    with tickline.profile(sample_hz=5000, **options) as profile:
        pid = sampler_pid()
        work()
    await_end(pid)
    header_bytes = 2 * os.sysconf("SC_PAGE_SIZE")
    assert sum(x.stat().st_blocks * 512 for x in tmp_path.iterdir()) <= (128 << 10) + header_bytes
    assert len(samples_of(profile.trace)) > 0
    assert "damaged_records" not in {note.code for note in profile.trace.notes}


def test_a_stack_that_recurs_is_stored_once(tmp_path):
    def descend(depth):
        if depth:
            return descend(depth - 1)
        for _ in range(200):
            time.sleep(0.001)

    with tickline.profile(sample_hz=1000, capture_dir=tmp_path) as profile:
        descend(400)
    (path,) = tmp_path.glob("*.samples")
    used = len(path.read_bytes().replace(bytes(8), b""))
    assert len(samples_of(profile.trace)) > 20
    assert used < 20_000 + 64 * len(samples_of(profile.trace))


def test_a_paused_profile_takes_no_samples():
    def paused():
        time.sleep(0.1)

    with tickline.profile(sample_hz=500) as profile:
        profile.toggle_collection_dynamic(False, [tickline.profiler.ProfilerActivity.CPU])
        paused()
        profile.toggle_collection_dynamic(True, [tickline.profiler.ProfilerActivity.CPU])
        time.sleep(0.1)
    functions = {
        row.function.rpartition(".")[2] for row in tickline.summarize(profile.trace, by="line")
    }
    assert "test_a_paused_profile_takes_no_samples" in functions
    assert "paused" not in functions


def test_a_pause_in_the_middle_of_a_round_is_respected(tmp_path):
    source = """
        import time, tickline
        def spin(seconds):
            end = time.monotonic() + seconds
            while time.monotonic() < end: pass
        def paused(): spin(0.02)
        def recorded(): spin(0.03)
        activities = [tickline.profiler.ProfilerActivity.CPU]
        with tickline.profile(sample_hz=1000, capture_dir="capture") as profile:
            for _ in range(30):
                profile.toggle_collection_dynamic(False, activities)
                paused()
                profile.toggle_collection_dynamic(True, activities)
                recorded()
    """
    python(write_script(tmp_path, source), cwd=tmp_path, env=memory_reads("slow", tmp_path))
    functions = {frame.function for frame in samples_of(tickline.load(tmp_path / "capture")).frames}
    assert "recorded" in functions
    assert "paused" not in functions


def test_run_goes_on_sampling_around_the_programs_own_profiles(tmp_path):
    source = """
        import time, tickline
        only_warming_up = lambda step: tickline.profiler.ProfilerAction.WARMUP
        with tickline.profile(sample_hz=200, schedule=only_warming_up):
            pass
        time.sleep(0.1)
        with tickline.profile(sample_hz=200) as own:
            time.sleep(0.1)
        assert tickline.summarize(own.trace, by="line")[0].callee == "sleep"
        time.sleep(0.1)
    """
    write_script(tmp_path, source)
    python("-m", "tickline", "run", "-o", "t.json", "program.py", cwd=tmp_path)
    trace = tickline.load(tmp_path / "t.json")
    assert [rows_at(trace, line)[0].callee for line in (6, 10)] == ["sleep", "sleep"]
