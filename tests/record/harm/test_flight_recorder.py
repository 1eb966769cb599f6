"""A flight recorder stays bounded however many threads, executors and children come and go."""

import os
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import tickline
from support.recording import counts, mark, on_thread, record, spans
from support.traces import note_counts

RING = {"max_bytes": 128 << 10, "on_full": "overwrite"}


def disk_bytes(folder):
    return sum(file.stat().st_blocks * 512 for file in folder.iterdir())


@pytest.mark.parametrize("on_disk", [False, True])
def test_short_threads_leave_room_for_names_and_keep_their_own(tmp_path, on_disk):
    def work():
        for number in range(5000):
            on_thread(mark, "work", name=f"thread {number}")
        mark("incident")

    trace = record(work, **RING, capture_dir=tmp_path if on_disk else None)
    names = [span["track"] for span in spans(trace, "work")]
    assert names[-100:] == [f"thread {number}" for number in range(4900, 5000)]
    assert counts(trace)["incident"] == 1
    assert note_counts(trace) == {"overwritten_spans": 5000 - len(names)}


def test_short_executors_leave_room_for_names():
    def work():
        for _ in range(1500):
            with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
                first.submit(int), second.submit(int)
        mark("incident")

    trace = record(work, **RING, executors=True)
    assert (counts(trace)["incident"], "unnamed_events" in note_counts(trace)) == (1, False)
    assert max(queue.max_depth for queue in tickline.queue_depth(trace).queues) == 1


def test_short_threads_share_the_blocks_of_a_file(tmp_path):
    record(lambda: [on_thread(mark, "work") for _ in range(3000)], capture_dir=tmp_path)
    assert disk_bytes(tmp_path) < 3000 * 640
    assert len({span["track"] for span in spans(tickline.load(tmp_path))}) == 3000


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_threads_that_take_over_a_log_keep_their_own_spans_names_and_ids(tmp_path, seed, on_disk):
    chance, expected = random.Random(seed), {}

    def thread(name, marks, leaves_open, renames):
        mark(name, marks)
        if leaves_open:
            tickline.span(name).__enter__()
        track = name + "x" * renames
        threading.current_thread().name = track
        expected[name] = [(track, threading.get_native_id(), False)] * marks
        expected[name] += [(track, threading.get_native_id(), True)] * leaves_open

    def work():
        for wave in range(30):
            plans = [
                (f"{wave}.{at}", chance.choice([1, 5, 60, 700]), chance.random() < 0.3, size)
                for at, size in enumerate(chance.choices([0, 0, 9, 300], k=chance.randrange(1, 5)))
            ]
            threads = [threading.Thread(target=thread, args=plan) for plan in plans]
            for each in threads:
                each.start()
            for each in threads:
                each.join()

    found = {}
    for span in spans(record(work, capture_dir=tmp_path if on_disk else None)):
        found.setdefault(span["name"], []).append((span["track"], span["tid"], span["clipped"]))
    assert found == expected


def test_the_files_of_children_that_have_ended_make_way_and_are_counted(tmp_path):
    def work():
        for number in range(40):
            if (pid := os.fork()) == 0:
                mark("request", 10_000)
                mark(f"child {number}")
                os._exit(0)
            os.waitpid(pid, 0)

    recorded = record(work, **RING, capture_dir=tmp_path)
    assert disk_bytes(tmp_path) < 8 * RING["max_bytes"]
    for trace in (recorded, tickline.load(tmp_path)):
        notes, kept = Counter(), len(os.listdir(tmp_path)) - 1
        for note in trace.notes:
            notes[note.code] += note.count
        assert {"child 38", "child 39"} <= counts(trace).keys()
        lost = 40 * 10_001 - len(trace)
        assert notes == {"overwritten_children": 40 - kept, "overwritten_spans": lost}
