import gzip
import json
import os
import random
import shutil
import struct
import subprocess
import sys
import time

import pytest

import tickline
from support.folders import FIXTURES
from support.recording import (
    counts,
    mark,
    on_thread,
    python,
    record,
    run_script,
    spans,
    write_script,
)
from support.traces import note_counts, strict_json
from tickline._io.capture import reader

RECORD_THEN = """
    import ctypes, os, signal, sys, tickline
    with tickline.profile(capture_dir="capture"), tickline.span("main"):
        for number in range(1000):
            with tickline.span("work", number=number):
                pass
        with tickline.span("last words"):
            {ending}
"""


def varied_work():
    with tickline.span("outer", text="é", rate=0.5):
        mark("inner", 300)
        tickline.instant("mark", step=1)
        tickline.counter("level", 2)
        ticket = tickline.enqueue("jobs")
        on_thread(lambda: tickline.dequeue(ticket)(mark)("on a thread"), name="worker")
        with tickline.memcpy("HtoH", nbytes=64):
            pass


def test_a_folder_holds_what_the_profile_does(tmp_path):
    trace = record(varied_work, capture_dir=tmp_path / "new" / "folder")
    loaded = tickline.load(tmp_path / "new" / "folder")
    assert spans(loaded) == spans(trace)
    assert tickline.queue_depth(loaded).to_dict() == tickline.queue_depth(trace).to_dict()
    assert (loaded.notes, loaded.metadata) == ([], trace.metadata)


@pytest.mark.parametrize(
    "ending",
    [
        "os.kill(os.getpid(), signal.SIGKILL)",
        "os.kill(os.getpid(), signal.SIGTERM)",
        "ctypes.string_at(0)",
        "os._exit(3)",
    ],
)
def test_a_crash_loses_nothing_and_the_open_spans_say_where_it_was(tmp_path, ending):
    assert run_script(tmp_path, RECORD_THEN.format(ending=ending), check=False).returncode
    trace = tickline.load(tmp_path / "capture")
    assert [span["args"]["number"] for span in spans(trace, "work")] == list(range(1000))
    assert [span["name"] for span in spans(trace) if span["clipped"]] == ["main", "last words"]
    assert note_counts(trace).keys() == {"incomplete", "open_at_end", "clipped_spans"}
    table = python("-m", "tickline", "table", tmp_path / "capture").stdout
    assert "MainThread was in main > last words" in table


def test_an_exception_keeps_everything(tmp_path):
    run_script(tmp_path, RECORD_THEN.format(ending="raise KeyError"), check=False)
    trace = tickline.load(tmp_path / "capture")
    assert (len(trace), trace.notes) == (1002, [])


def test_times_are_right_even_if_the_process_is_killed_after_a_long_silence(tmp_path):
    source = """
        import os, time, tickline
        tickline.profile(capture_dir="capture").start()
        before = time.monotonic_ns()
        with tickline.span("sleep"):
            first = time.monotonic_ns()
            time.sleep(0.3)
            last = time.monotonic_ns()
        print(last - first, time.monotonic_ns() - before, flush=True)
        os._exit(0)
    """
    inside, outside = map(int, run_script(tmp_path, source).stdout.split())
    assert (
        inside - 1000
        <= spans(tickline.load(tmp_path / "capture"))[0]["duration_ns"]
        <= outside + 1000
    )


WRITE_FOREVER = """
    import itertools, mmap, sys, tickline
    with open("progress", "r+b") as file:
        done = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
    budget = {"max_bytes": 1 << 20, "on_full": "overwrite"} if sys.argv[1] == "overwrite" else {}
    tickline.profile(capture_dir="capture", **budget).start()
    print(flush=True)
    for number in itertools.count():
        with tickline.span(f"name {number % 500}", number=number):
            pass
        done[0] = number + 1
"""


@pytest.fixture
def writer(tmp_path):
    """Starts a process that numbers its spans, and keeps the count of finished ones in a file."""
    processes = []

    def start(mode="drop"):
        shutil.rmtree(tmp_path / "capture", ignore_errors=True)
        (tmp_path / "progress").write_bytes(bytes(8))
        command = [sys.executable, write_script(tmp_path, WRITE_FOREVER), mode]
        processes.append(subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE))
        processes[-1].stdout.readline()
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def finished(folder):
    return struct.unpack("q", (folder / "progress").read_bytes())[0]


def numbers_in(trace):
    frame = trace.to_pandas()
    numbers = [arguments["number"] for arguments in frame["args"]]
    assert frame["name"].tolist() == [f"name {number % 500}" for number in numbers]
    return numbers


@pytest.mark.parametrize("seed", range(8))
def test_a_kill_at_any_moment_loses_no_published_event(writer, tmp_path, seed):
    process = writer()
    time.sleep(random.Random(seed).uniform(0, 0.03))
    process.kill()
    process.wait()
    numbers = numbers_in(tickline.load(tmp_path / "capture"))
    assert numbers == list(range(len(numbers)))
    assert len(numbers) - finished(tmp_path) in (0, 1)


def test_a_folder_can_be_read_while_it_is_written(writer, tmp_path):
    writer()
    for _ in range(2):
        at_least = finished(tmp_path)
        trace = tickline.load(tmp_path / "capture")
        assert len(trace) >= at_least
        assert note_counts(trace).keys() <= {"still_recording", "clipped_spans"}
        assert "still_recording" in note_counts(trace)
        if at_least < 50_000:
            assert numbers_in(trace) == list(range(len(trace)))


def test_a_flight_recorder_can_be_read_as_it_overwrites(writer, tmp_path):
    writer("overwrite")
    while finished(tmp_path) < 100_000:
        time.sleep(0.01)
    for _ in range(10):
        trace = tickline.load(tmp_path / "capture")
        numbers = numbers_in(trace)
        assert numbers == sorted(set(numbers))
        assert "overwritten_spans" in note_counts(trace)
        assert not any(code.startswith("damaged") for code in note_counts(trace))


def test_a_full_disk_ends_the_recording_and_not_the_program(tmp_path):
    source = """
        import resource, tickline
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
        with tickline.profile(capture_dir="capture"), tickline.span("outer"):
            for _ in range(100_000):
                with tickline.span("work"):
                    pass
    """
    assert run_script(tmp_path, source).stderr == ""
    trace = tickline.load(tmp_path / "capture")
    assert note_counts(trace) == {"recording_failed": 1, "dropped_spans": 100_001 - len(trace)}
    assert os.strerror(27) in trace.notes[0].message
    assert len(trace) > 5000


def test_a_folder_that_cannot_be_written_is_an_error_at_the_start(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(tickline.TicklineError, match="cannot record into"):
        tickline.profile(capture_dir=tmp_path / "file" / "folder").start()
    assert len(record(lambda: mark("work"))) == 1


def test_an_earlier_run_is_neither_overwritten_nor_mixed_in(tmp_path):
    record(lambda: mark("earlier"), capture_dir=tmp_path)
    [earlier] = tmp_path.iterdir()
    record(lambda: mark("later"), capture_dir=tmp_path)
    trace = tickline.load(tmp_path)
    assert (counts(trace), note_counts(trace)) == ({"later": 1}, {"earlier_runs": 1})
    assert counts(tickline.load(earlier)) == {"earlier": 1}


def test_every_cycle_of_one_profile_is_read_together(tmp_path):
    with tickline.profile(
        capture_dir=tmp_path, schedule=tickline.schedule(wait=1, warmup=1, active=1)
    ) as profile:
        for _ in range(9):
            mark("work")
            profile.step()
    assert "Steps: 2, 5, 8" in tickline.summarize(tmp_path).table()
    assert counts(tickline.load(tmp_path))["work"] == 3


def test_ranks_can_share_a_folder_with_an_earlier_job(tmp_path, monkeypatch):
    for job, size in (("earlier", 3), ("later", 2)):
        monkeypatch.setenv("WORLD_SIZE", str(size))
        for rank in range(size):
            monkeypatch.setenv("RANK", str(rank))
            record(lambda: mark(job, rank + 1), capture_dir=tmp_path)  # noqa: B023
    answer = json.loads(python("-m", "tickline", "table", "--json", tmp_path).stdout)
    assert [(r["rank"], r["name"], r["count"]) for r in answer["rows"]] == [
        (0, "later", 1),
        (1, "later", 2),
    ]
    assert note_counts(tickline.load(tmp_path)) == {"earlier_runs": 3}
    assert ("earlier_runs", 3) in [(note["code"], note["count"]) for note in answer["notes"]]


@pytest.mark.parametrize("seed", range(12))
def test_a_summary_from_slices_equals_that_of_the_whole(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(reader, "EVENTS_PER_WINDOW", 500)
    choose = random.Random(seed)
    markers = [kind(name) for kind in (tickline.span, tickline.record_function) for name in "ab"]

    def work():
        held = []
        for _ in range(6000):
            if choose.random() < (0.55 if len(held) < 4 else 0.4) or not held:
                held.append(choose.choice(markers[seed % 2 * 2 :]).__enter__())
            else:
                crosses = choose.random() < 0.05
                held.pop(choose.randrange(len(held)) if crosses else -1).__exit__()

    record(lambda: (work(), on_thread(work)), capture_dir=tmp_path, max_bytes=256 << 10)
    for raw in (False, True):
        whole = tickline.summarize(tickline.load(tmp_path), raw).to_dict()
        assert tickline.summarize(tmp_path, raw).to_dict() == whole


def test_a_resumption_that_spans_several_slices_is_no_further_call(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "EVENTS_PER_WINDOW", 500)

    def batches():
        for _ in range(4):
            yield mark("row", 3000)

    record(lambda: list(batches()), calls="own", capture_dir=tmp_path, max_bytes=1 << 20)
    assert [row.count for row in tickline.summarize(tmp_path) if "batches" in row.key] == [1]


@pytest.mark.parametrize("stepping", ["marks", "spans", "optimizer", "none"])
def test_a_table_of_ranks_works_in_slices_and_equals_that_of_the_whole(
    tmp_path, monkeypatch, stepping
):
    every_step = tickline.schedule(wait=0, warmup=1, active=99) if stepping == "spans" else None
    for rank in range(2):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", "2")
        with tickline.profile(capture_dir=tmp_path, schedule=every_step) as profile:
            with tickline.span("main"):
                for _ in range(5):
                    mark("work", 3000 * (1 + rank))
                    time.sleep(0.1 * rank)  # a lag that a busy machine cannot hide
                    with tickline.span("gloo:all_reduce"):
                        mark("inside", 1000)
                    if stepping == "optimizer":
                        mark("Optimizer.step#SGD.step")
                    elif stepping != "none":
                        profile.step()
                mark("after", 3000)
                time.sleep(0.1 * rank)  # this is a step too, and may be one of few steady ones
    whole = tickline.summarize(tmp_path).to_dict()
    assert (len(whole["ranks"]), whole["straggler"]["steps"] > 0) == (2, stepping != "none")

    monkeypatch.setattr(reader, "EVENTS_PER_WINDOW", 500)
    monkeypatch.setattr(reader.CapturedProfile, "read", None)
    assert tickline.summarize(tmp_path).to_dict() == whole


@pytest.fixture
def capture_file(tmp_path):
    record(varied_work, capture_dir=tmp_path / "capture")
    return next((tmp_path / "capture").iterdir())


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (
            lambda data: data[:8] + struct.pack("I", 4) + data[12:],
            "capture format 4.*upgrade tickline",
        ),
        (lambda data: b"<html>" + data, "not a tickline capture file"),
        (lambda data: data[:60], "header is"),
        (lambda data: b"", "ended before it had recorded anything"),
    ],
)
def test_a_newer_or_foreign_file_gets_a_clear_message(capture_file, change, complaint):
    capture_file.write_bytes(change(capture_file.read_bytes()))
    with pytest.raises(tickline.TicklineError, match=complaint):
        tickline.load(capture_file.parent)


@pytest.mark.parametrize("lost", [1, 4096, 8192])
def test_a_file_that_was_cut_off_says_so(capture_file, lost):
    os.truncate(capture_file, capture_file.stat().st_size - lost)
    assert "damaged_bytes" in note_counts(tickline.load(capture_file.parent))


def test_random_damage_never_crashes_and_never_spoils_an_export(capture_file, tmp_path):
    whole, choose = capture_file.read_bytes(), random.Random(1)
    written = [at for at in range(len(whole)) if any(whole[at & ~7 : (at | 7) + 1])]
    opened = 0
    for _ in range(300):
        damaged = bytearray(whole)
        for at in choose.sample(written, choose.choice([1, 5, 50])):
            damaged[at] = choose.randrange(256)
        capture_file.write_bytes(damaged)
        try:
            trace = tickline.load(capture_file.parent)
        except tickline.TicklineError:
            continue
        opened += 1
        for analysis in (tickline.summarize, tickline.queue_depth, tickline.copies, tickline.steps):
            str(analysis(trace))
        tickline.export(trace, tmp_path / "trace.json")
        strict_json((tmp_path / "trace.json").read_bytes())
    assert opened > 200


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_folder_of_each_format_version_still_opens(tmp_path, version):
    """Made by a program with a child, an asyncio task and every sort of event, then killed.

    From version 2 it also had short threads, which share a log, and in version 3 generators.
    """
    for packed in (FIXTURES / f"capture-v{version}").iterdir():
        (tmp_path / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    trace = tickline.load(tmp_path)
    expected = json.loads((FIXTURES / f"capture-v{version}.expected.json").read_text())
    found = [
        [s[key] for key in ("name", "track", "start_ns", "duration_ns", "args")]
        for s in spans(trace)
    ]
    assert found == expected["spans"]
    assert note_counts(trace) == expected["notes"]
    assert expected.get("calls", {}).items() <= counts(trace).items()
    assert tickline.copies(trace).copies[0].bytes == 64
    assert tickline.queue_depth(trace).queues[0].matched == 1
