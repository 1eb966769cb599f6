"""Greenlets and trio's tasks have tracks of their own, as asyncio's tasks do."""

import contextvars
import gc
import time

import pytest

import tickline
from support.recording import (
    counts,
    mark,
    on_thread,
    record,
    run_script,
    spans,
    without_collections,
)

REASON = "needs gevent and trio; make test-all installs them"
gevent = pytest.importorskip("gevent", reason=REASON)
greenlet = pytest.importorskip("greenlet", reason=REASON)
trio = pytest.importorskip("trio", reason=REASON)

SPIN_NS = 50_000_000


def spin():
    until = time.thread_time_ns() + SPIN_NS
    while time.thread_time_ns() < until:
        pass


def with_gevent():
    """Two tasks whose spans overlap.

    The first to enter leaves first, and only the second computes.
    """

    def request(number, before, after):
        with tickline.span("request", number=number):
            before.wait()
            if number == 2:
                spin()
            after.set()
            gevent.sleep(0.2 * number - 0.2)

    worked, entered = gevent.event.Event(), gevent.event.Event()
    both = [gevent.spawn(request, 1, worked, entered), gevent.spawn(request, 2, entered, worked)]
    gevent.spawn(entered.set)
    gevent.joinall(both)


def with_trio():
    async def request(number, before, after):
        with tickline.span("request", number=number):
            await before.wait()
            if number == 2:
                spin()
            after.set()
            await trio.sleep(0.2 * number - 0.2)

    async def main():
        worked, entered = trio.Event(), trio.Event()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(request, 1, worked, entered)
            await trio.sleep(0.01)
            nursery.start_soon(request, 2, entered, worked)
            await trio.sleep(0.01)
            entered.set()

    trio.run(main)


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize("calls", ["none", "all"])
@pytest.mark.parametrize("serve", [with_gevent, with_trio])
def test_overlapping_spans_keep_their_own_wall_and_cpu_times(serve, calls, elsewhere):
    with tickline.profile(calls=calls, thread_time=True) as profile:
        on_thread(serve) if elsewhere else serve()
    trace = profile.trace
    first, second = (event for event in profile.events() if event.name == "request")
    assert first.thread != second.thread
    assert second.time_range.start < first.time_range.end < second.time_range.end
    assert first.thread_ns < SPIN_NS / 2 < SPIN_NS <= second.thread_ns
    assert "unmatched_ends" not in [note.code for note in trace.notes]
    assert greenlet.gettrace() is None


def test_calls_are_on_their_greenlets_tracks_and_the_main_one_is_the_thread():
    def inner():
        greenlet.getcurrent().parent.switch()

    def work():
        both = [greenlet.greenlet(inner), greenlet.greenlet(inner)]
        for each in both * 2:
            each.switch()

    trace = record(work, calls="own")
    tracks = {
        span["track"]: span["name"].split()[0] for span in spans(trace) if "(" in span["name"]
    }
    assert tracks.pop("MainThread").endswith("work")
    assert [name.rpartition(".")[2] for name in tracks.values()] == ["inner", "inner"]
    assert (sum(without_collections(counts(trace)).values()), trace.notes) == (3, [])


def test_the_programs_own_greenlet_tracer_goes_on_working():
    def work():
        greenlet.greenlet(tickline.span("work")(spin)).switch()

    events = []
    greenlet.settrace(tracer := lambda event, greenlets: events.append(event))
    try:
        record(work, thread_time=True)
    finally:
        assert greenlet.settrace(None) is tracer
    assert events == ["switch", "switch"]


def test_threads_that_use_no_greenlets_are_given_none():
    def work():
        contextvars.copy_context().run(mark, "work")
        made.append(greenlet._greenlet.get_total_main_greenlets())

    made = []
    greenlet.getcurrent()
    before = greenlet._greenlet.get_total_main_greenlets()
    record(lambda: on_thread(work), thread_time=True)
    assert made[0] <= before


def test_threads_that_gevent_makes_out_of_greenlets_have_tracks_too(tmp_path):
    source = """
        from gevent import monkey
        monkey.patch_all()
        import threading, time, tickline

        def work():
            with tickline.span("work"):
                time.sleep(0.01)

        with tickline.profile() as profile:
            threads = [threading.Thread(target=work) for _ in range(3)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            work()
        tracks = set(profile.trace.to_pandas()["track"])
        print(len(tracks), "MainThread" in tracks, profile.trace.notes)
    """
    assert run_script(tmp_path, source).stdout == "4 True []\n"


@pytest.mark.parametrize("threshold", range(1, 8))
def test_a_finalizer_that_records_as_a_greenlet_is_first_seen_does_not_split_its_track(threshold):
    class Litter:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            mark("finalizer")
            if littering:
                Litter()

    def run():
        with tickline.span("step"):
            greenlet.getcurrent().parent.switch()

    littering, thresholds = True, gc.get_threshold()
    with tickline.profile(thread_time=True) as profile:
        Litter()
        gc.set_threshold(threshold)
        try:
            for each in [greenlet.greenlet(run) for _ in range(20)] * 2:
                each.switch()
        finally:
            littering = False
            gc.set_threshold(*thresholds)
            gc.collect()
    assert (counts(profile.trace)["step"], profile.trace.notes) == (20, [])
