import asyncio
import os
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import tickline
from support.recording import counts, mark, on_thread, record, run_script, spans
from support.traces import strict_json


def test_threads_from_before_the_start_and_threads_that_exit_early_are_all_recorded():
    def fill(pool, work):
        barrier = threading.Barrier(4)
        list(pool.map(lambda _: (barrier.wait(), work()), range(4)))

    with ThreadPoolExecutor(4, "old") as old:
        fill(old, lambda: None)
        with tickline.profile() as profile:
            fill(old, lambda: mark("work", 100))
            with ThreadPoolExecutor(4, "new") as new:
                fill(new, lambda: mark("work", 100))
    expected = {f"{age}_{number}": 100 for age in ("old", "new") for number in range(4)}
    assert Counter(span["track"] for span in spans(profile.trace)) == expected


@pytest.mark.parametrize("start_in_pool", [False, True])
@pytest.mark.parametrize("stop_in_pool", [False, True])
def test_any_thread_can_start_and_any_can_stop(start_in_pool, stop_in_pool):
    profile = tickline.profile()

    async def call(function, in_pool):
        return await asyncio.to_thread(function) if in_pool else function()

    async def main():
        await call(profile.start, start_in_pool)
        for in_pool in (False, True):
            await call(lambda: mark("work", 1000), in_pool)
        await call(profile.stop, stop_in_pool)

    asyncio.run(main())
    assert counts(profile.trace) == {"work": 2000}


def test_profiles_come_and_go_while_other_threads_write():
    done = threading.Event()

    def write():
        while not done.is_set():
            with tickline.span("outer"):
                mark("inner", 3)

    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(write) for _ in range(2)]
        try:
            traces = [record(lambda: (mark("ours"), done.wait(0.001))) for _ in range(30)]
        finally:
            done.set()
    assert [writer.exception() for writer in writers] == [None, None]
    for trace in traces:
        found = counts(trace)
        assert found["ours"] == 1
        # Each writer may be part-way through a round at either end.
        assert abs(found.get("inner", 0) - 3 * found.get("outer", 0)) <= 6


def test_threads_with_one_name_get_tracks_of_their_own(tmp_path):
    trace = record(lambda: [on_thread(mark, "work", name="twin") for _ in range(50)])
    tickline.export(trace, tmp_path / "trace.json")
    events = strict_json((tmp_path / "trace.json").read_bytes())["traceEvents"]
    tids = {event["tid"] for event in events if event["ph"] == "X"}
    assert len(tids) == 50
    assert all(0 < tid < 2**31 for tid in tids)


def test_a_renamed_thread_has_its_last_name():
    main = threading.current_thread()
    try:
        trace = record(lambda: (mark("work"), setattr(main, "name", "renamed")))
    finally:
        main.name = "MainThread"
    assert spans(trace)[0]["track"] == "renamed"


def test_exiting_with_a_profile_running_and_daemons_writing_is_quiet(tmp_path):
    source = """
        import threading, time, tickline
        def write():
            while True:
                with tickline.span("forever", size=1):
                    pass
        tickline.profile().start()
        for _ in range(3):
            threading.Thread(target=write, daemon=True).start()
        time.sleep(0.05)
    """
    assert run_script(tmp_path, source).stderr == ""


def test_an_export_holds_one_moment_and_lets_other_threads_run():
    with tickline.profile() as profile:
        mark("work", 300_000)
    # Into a pipe, so that the export cannot finish before this thread has recorded.
    reading, writing = os.pipe()
    pieces = []
    with ThreadPoolExecutor(1) as pool, tickline.profile() as later, open(reading, "rb") as pipe:
        export = pool.submit(profile.export_chrome_trace, f"/dev/fd/{writing}")
        export.add_done_callback(lambda _: os.close(writing))
        while piece := pipe.read(1 << 20):
            pieces.append(piece)
            mark("later")
    assert export.exception() is None
    text = b"".join(pieces)
    assert (text.count(b'"work"'), text.count(b'"later"')) == (300_000, 0)
    assert counts(later.trace)["later"] == len(pieces) > 1


def test_naming_threads_does_not_fail_when_many_end_at_once():
    def end_together(count):
        barrier = threading.Barrier(count)
        threads = [threading.Thread(target=barrier.wait) for _ in range(count)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    with tickline.profile(sample_hz=200) as profile:
        for _ in range(120):
            end_together(16)
    assert "hook_failed" not in [note.code for note in profile.trace.notes]
