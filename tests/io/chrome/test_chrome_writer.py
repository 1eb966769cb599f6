"""Exports of traces built by hand."""

import gzip
import json
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tickline
from support.folders import FIXTURES
from support.traces import (
    HOST,
    TraceBuilder,
    answers_of,
    events_of,
    exported,
    spans_of,
    strict_json,
    worked_example,
)
from tickline._io.chrome import writer as chrome_writer
from tickline._io.export import export_chrome_trace
from tickline._model.columns import Events
from tickline._model.kinds import Kind
from tickline._model.notes import Note
from tickline._model.trace import Label, Timeline, Trace
from tickline._model.tracks import Process, Track

VERSION_1 = FIXTURES / "export_version_1.json"
AWKWARD = ['a"b', "C:\\new\\x.py", "two\nlines", "\x10", "名前 😀"]
SLICES = "SELECT name, ts, dur FROM slice ORDER BY ts, dur DESC"


def one_of_everything():
    child = Track(Process(100, "worker", source=1), 1, "main")
    builder = worked_example().span("crossing", 40, 70, args={"bytes": 3}, thread_time=20)
    builder.span("fold", 0, 30, Kind.OPERATOR, 3, external_id=4, sequence=5)
    builder.span("fold", 5, 25, Kind.OPERATOR, 3).span("late", 50, 300, thread=3, clipped=1)
    builder.span("elsewhere", 60, 90, thread=3, async_=1).span("child", 0, 9, track=child)
    builder.span("coroutine", 0, 9, track=Track(HOST, None, "Task-1"))
    builder.span("Memcpy HtoH", 0, 10, Kind.HOST_COPY, 4, bytes=100)
    builder.kernel(140, 150, "Memcpy HtoD", Kind.DEVICE_COPY, stream=8, bytes=4096)
    builder.enqueue("decode", 1, 9).task("decode", 5, 20, 9).enqueue("decode", 2, 10)
    builder.mark("tokens", 3, Kind.COUNTER, value=7.5).mark("loss", 4, Kind.COUNTER, value=np.inf)
    builder.mark("[memory]", 6, Kind.ALLOCATION, 3, bytes=-64, device=0)
    builder.mark("saved", 8, args={"ok": True}).mark("ProfilerStep#0", 0, Kind.STEP)
    notes = [Note("dropped", 3, "events were dropped")]
    return builder.build(origin_ns=10**18, metadata={"job": "x", "traceEvents": 1}, notes=notes)


def test_everything_reads_back_with_equal_answers(tmp_path):
    trace = one_of_everything()
    first = exported(trace, tmp_path / "first.json")
    again = tickline.load(tmp_path / "first.json")
    assert answers_of(again) == answers_of(trace)
    assert (again.notes, again.metadata) == (trace.notes, trace.metadata)
    second = exported(again, tmp_path / "second.json")
    for phase in "XCi":
        before, after = (
            sorted(json.dumps(e | {"tid": 0}, sort_keys=True) for e in events_of(document, phase))
            for document in (first, second)
        )
        assert before == after


def test_an_export_of_version_1_still_reads():
    trace = tickline.load(VERSION_1)
    assert answers_of(trace) == answers_of(one_of_everything())
    assert trace.notes == [Note("dropped", 3, "events were dropped")]


@pytest.mark.parametrize("respell", [str, float])
def test_an_export_whose_whole_numbers_another_tool_respelt_reads_alike(load, respell):
    document = json.loads(VERSION_1.read_text(), parse_int=respell)
    assert answers_of(load(document)) == answers_of(one_of_everything())


def test_spans_that_cross_in_any_way_keep_their_self_times(tmp_path):
    @given(st.lists(st.tuples(st.integers(-20, 20), st.integers(0, 20), st.integers(1, 2))))
    def check(spans):
        builder = TraceBuilder().span("first", 0, 0)
        for at, (start, duration, thread) in enumerate(spans):
            builder.span(str(at), start, start + duration, thread=thread)
        trace = builder.build()
        tickline.export(trace, tmp_path / "out.json")
        again = tickline.load(tmp_path / "out.json")
        assert answers_of(again) == answers_of(trace)
        assert sorted(spans_of(again)) == sorted(spans_of(trace))

    check()


@pytest.mark.parametrize("text", AWKWARD)
def test_awkward_text_comes_back_unchanged_from_everywhere(tmp_path, text):
    builder = TraceBuilder().span(text, 0, 1, track=Track(HOST, 1, text), args={text: text})
    document = exported(
        builder.enqueue(text, 0, 1).task(text, 2, 3, 1).build(metadata={text: text}),
        tmp_path / "t.json",
    )
    span, task = events_of(document, "X")
    assert (span["name"], span["args"], task["args"]["queue"]) == (text, {text: text}, text)
    assert text in [event["args"]["name"] for event in events_of(document, "M")]
    assert document[text] == events_of(document, "C")[0]["name"] == text


def test_a_lone_surrogate_is_spelt_out(tmp_path):
    document = exported(TraceBuilder().span("a\udc80", 0, 1).build(), tmp_path / "t.json")
    assert events_of(document, "X")[0]["name"] == "a\\udc80"


def test_non_finite_numbers_are_written_as_strings(tmp_path):
    builder = TraceBuilder().span("Memcpy HtoH", 5, 5, Kind.HOST_COPY, bytes=200)
    trace = builder.mark("loss", 1, Kind.COUNTER, value=np.nan).build(metadata={"x": -np.inf})
    document = exported(trace, tmp_path / "t.json")
    assert events_of(document, "X")[0]["args"] == {"bytes": 200, "memory bandwidth (GB/s)": "inf"}
    assert (events_of(document, "i")[0]["args"], document["x"]) == ({"value": "nan"}, "-inf")


def test_exporting_again_gives_the_same_bytes_plain_or_gzipped(tmp_path):
    trace = one_of_everything()
    paths = [tmp_path / name for name in ("a.json", "b.json", "a.json.gz", "b.json.gz")]
    for path in paths:
        tickline.export(trace, path)
    plain, plain_again, packed, packed_again = (path.read_bytes() for path in paths)
    assert plain == plain_again == gzip.decompress(packed)
    assert packed == packed_again


@pytest.mark.parametrize(("origin", "first"), [(1_700_000_000_000_000_000, 0), (0, 17 * 10**17)])
def test_times_far_from_the_epoch_stay_exact(tmp_path, origin, first):
    builder = TraceBuilder().span("a", first + 7, first + 307).span("b", first + 8, first + 108)
    document = exported(builder.build(origin_ns=origin), tmp_path / "t.json")
    base = document["baseTimeNanoseconds"] - origin - first
    assert max(event["ts"] for event in events_of(document, "X")) < 1
    spans = spans_of(tickline.load(tmp_path / "t.json"))
    assert [(start + base, duration) for _, start, duration in spans] == [(7, 300), (8, 100)]


def test_an_unwritable_path_raises_and_leaves_the_trace_usable(tmp_path):
    trace = worked_example().build()
    with pytest.raises(OSError, match="folder does not exist"):
        tickline.export(trace, tmp_path / "missing" / "t.json")
    with pytest.raises(tickline.TicklineError, match=r"end it in \.json"):
        tickline.export(trace, tmp_path / "t.txt")
    assert len(events_of(exported(trace, tmp_path / "t.json"), "X")) == len(trace)


def test_a_failed_export_leaves_the_old_file_and_no_partial_one(tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    (tmp_path / "t.json").write_text("old")
    monkeypatch.setattr(chrome_writer._Writer, "templates", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tickline.export(worked_example().build(), tmp_path / "t.json")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"t.json": "old"}


def test_a_trace_too_large_for_a_viewer_warns_and_can_be_cut_small(tmp_path):
    count = 5_000_000
    duration, zeros = np.full(count, 10), np.zeros(count, np.int32)
    duration[::500_000] = 900
    spans = Events(1000 * np.arange(count), duration, zeros, zeros)
    trace = Trace(Timeline(labels=[Label("a", Kind.SPAN)], tracks=[Track(HOST, 1)], spans=spans))
    with pytest.warns(tickline.TicklineWarning, match="5,000,000 events.*one step"):
        export_chrome_trace(trace, os.devnull)
    for cut in ({"min_duration": "0.5us"}, {"start": "1ms", "end": "1.01ms"}):
        document = exported(trace, tmp_path / "t.json", **cut)
        assert len(events_of(document, "X")) == 10
        assert [note["count"] for note in document["tickline"]["notes"]] == [count - 10]
    assert tickline.summarize(trace)[0].count == count


def test_perfetto_shows_spans_tasks_counters_depth_and_arrows(perfetto, tmp_path):
    trace = one_of_everything()
    document = exported(trace, tmp_path / "t.json")
    slices, counters, arrows = perfetto(
        tmp_path / "t.json",
        SLICES,
        "SELECT name, max(value) AS peak FROM counter "
        "JOIN counter_track t ON t.id = track_id GROUP BY 1",
        "SELECT a.name AS source, b.name AS target FROM flow "
        "JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in",
    )
    assert len(slices) == len(trace) + len(events_of(document, "i"))
    assert set(spans_of(trace)) <= {tuple(row.values()) for row in slices}
    peaks = {row["name"]: row["peak"] for row in counters}
    assert peaks == {"device 0 stream 7 depth": 4, "decode depth": 1, "tokens value": 7.5}
    expected = [("cudaLaunchKernel", "kernel")] * 5 + [("decode", "task")]
    assert sorted(tuple(row.values()) for row in arrows) == expected


def test_perfetto_keeps_overlapping_slices_and_awkward_names(perfetto, tmp_path):
    builder = TraceBuilder().span("a", 0, 10_000).span('名前 "b"', 5000, 15_000)
    trace = builder.kernel(1, 10_001, "k1").kernel(5001, 15_001, "k2").build()
    tickline.export(trace, tmp_path / "t.json.gz")
    (slices,) = perfetto(tmp_path / "t.json.gz", SLICES)
    assert [tuple(row.values()) for row in slices] == spans_of(trace)
    assert tickline.queue_depth(trace).devices[0].busy_ns == 15_000


def test_threads_with_huge_ids_and_one_name_stay_apart(perfetto, tmp_path):
    builder = TraceBuilder()
    for tid in (2**40, 2**40 + 2**32):
        builder.span("work", 0, 10, track=Track(HOST, tid, "worker"))
    tickline.export(builder.build(), tmp_path / "t.json")
    (threads,) = perfetto(
        tmp_path / "t.json",
        "SELECT thread.name, tid FROM slice "
        "JOIN thread_track t ON t.id = track_id JOIN thread USING (utid)",
    )
    assert [row["name"] for row in threads] == ["worker", "worker"]
    assert len({row["tid"] for row in threads if 0 < row["tid"] < 2**31}) == 2


def test_an_empty_trace_exports_as_valid_json(tmp_path):
    tickline.export(TraceBuilder().build(), tmp_path / "t.json")
    assert strict_json((tmp_path / "t.json").read_bytes())["traceEvents"] == []
