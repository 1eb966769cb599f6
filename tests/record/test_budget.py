import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tickline
from support.recording import counts, mark, on_thread, record, spans
from support.traces import note_counts, strict_json
from tickline import span

SMALL = 64 << 10


def test_dropped_spans_are_counted_in_every_output(tmp_path):
    trace = record(lambda: mark("work", 50_000), max_bytes=SMALL)
    dropped = 50_000 - len(trace)
    assert SMALL / 2 < 16 * len(trace) < SMALL
    assert note_counts(trace) == {"dropped_spans": dropped}
    for analysis in (tickline.summarize, tickline.queue_depth, tickline.idle_time, tickline.copies):
        result = analysis(trace)
        assert f"({dropped:,} spans)" in str(result)
        assert result.to_dict()["notes"][0]["count"] == dropped
        assert result.to_pandas().attrs["notes"][0]["count"] == dropped
    tickline.export(trace, tmp_path / "trace.json")
    document = strict_json((tmp_path / "trace.json").read_bytes())
    assert document["tickline"]["notes"][0]["count"] == dropped


def test_spans_that_are_open_when_the_budget_fills_still_end():
    def descend(depth):
        with span("level"):
            descend(depth - 1) if depth else mark("level", 20_000)

    trace = record(lambda: descend(700), max_bytes=SMALL)
    assert note_counts(trace) == {"dropped_spans": 20_701 - len(trace)}
    # The ends of the dropped spans, which have the same name, closed none of the outer ones.
    outer, inner = spans(trace)[:701], spans(trace)[701:]
    assert min(s["end_ns"] for s in outer) > max(s["end_ns"] for s in inner)


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 2000), st.booleans()), max_size=6),
    st.sampled_from(["drop", "overwrite"]),
)
def test_spans_kept_plus_spans_counted_equal_spans_made(batches, on_full):
    def batch(count, size):
        with span("outer", padding="x" * size):
            mark("inner", count)

    def work():
        for count, size, threaded in batches:
            on_thread(batch, count, size) if threaded else batch(count, size)

    trace = record(work, max_bytes=SMALL, on_full=on_full)
    notes = note_counts(trace)
    lost = notes.get("dropped_spans", 0) + notes.get("overwritten_spans", 0)
    assert len(trace) + lost == sum(count + 1 for count, _, _ in batches)
    assert 16 * len(trace) < SMALL
    assert not notes.keys() & {"clipped_spans", "unmatched_ends", "dropped_ends"}


def test_dropped_marks_are_counted_apart_from_spans():
    trace = record(lambda: [tickline.counter("n", n) for n in range(10_000)], max_bytes=SMALL)
    assert 7000 < note_counts(trace)["dropped_marks"] < 10_000


def test_one_event_larger_than_the_budget_does_not_end_the_recording():
    def work():
        with span("huge", text="x" * SMALL):
            mark("inside")
        mark("after")

    trace = record(work, max_bytes=SMALL)
    assert counts(trace) == {"inside": 1, "after": 1}
    assert note_counts(trace) == {"dropped_spans": 1}


def test_names_count_against_the_budget_and_those_without_room_are_reported():
    trace = record(lambda: [mark(f"request {n}") for n in range(3000)], max_bytes=4 * SMALL)
    unnamed = note_counts(trace)["unnamed_events"]
    assert counts(trace)["[no room for name]"] == unnamed
    assert (len(trace), len(counts(trace))) == (3000, 3000 - unnamed + 1)


@pytest.mark.parametrize("max_bytes", [0, -1, 1000, "1GB", 1.5])
def test_a_budget_that_cannot_work_is_refused(max_bytes):
    with pytest.raises(tickline.TicklineError, match="max_bytes must be"):
        tickline.profile(max_bytes=max_bytes)


@pytest.mark.parametrize("on_disk", [False, True])
def test_overwriting_keeps_the_newest_events(tmp_path, on_disk):
    def work():
        for number in range(30_000):
            with span("request", number=number):
                pass

    folder = tmp_path if on_disk else None
    trace = record(work, max_bytes=4 * SMALL, on_full="overwrite", capture_dir=folder)
    numbers = [span["args"]["number"] for span in spans(trace)]
    assert len(numbers) > 3000
    assert numbers == list(range(30_000 - len(numbers), 30_000))
    assert note_counts(trace) == {"overwritten_spans": 30_000 - len(numbers)}
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 8 * SMALL


def test_ends_from_before_the_profile_do_not_take_the_room_kept_for_its_own(tmp_path):
    entered, leave = threading.Barrier(601), threading.Event()

    def wait_in_a_span():
        with span("from before"):
            entered.wait()
            leave.wait()

    def work():
        with span("outer"):
            mark("filler", 10_000)
            leave.set()
            for thread in threads:
                thread.join()

    threads = [threading.Thread(target=wait_in_a_span) for _ in range(600)]
    for thread in threads:
        thread.start()
    entered.wait()
    trace = record(work, max_bytes=SMALL, capture_dir=tmp_path)
    assert note_counts(trace) == {"dropped_spans": 10_001 - len(trace)}
