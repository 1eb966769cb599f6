"""`.pftrace` exports, read back by the real Perfetto engine."""

import asyncio
import gzip
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tickline
from support.traces import TraceBuilder, complete, spans_of, worked_example, write_trace
from tickline._cli.main import main
from tickline._model.kinds import Extra, Kind
from tickline._model.trace import timeline_of
from tickline._model.tracks import Process, Track

_FOLDER = os.environ.get("TICKLINE_TEST_TRACES")
_ANSWERS = sorted(Path(_FOLDER).rglob("*.expected.json")) if _FOLDER else []
REAL = [str(path.relative_to(_FOLDER)).replace(".expected.json", ".json.gz") for path in _ANSWERS]

SLICES = "SELECT name, ts, dur FROM slice"
ARGS = "SELECT key, display_value AS value FROM slice JOIN args USING (arg_set_id)"
ARROWS = """SELECT a.ts AS sent, b.ts AS received FROM flow
    JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in ORDER BY 1, 2"""
COUNTERS = """SELECT name, ts, value FROM counter
    JOIN counter_track t ON t.id = track_id ORDER BY name, ts"""
# A JSON export also has the async events of other tools, which are on no thread and in no table.
TOTALS = {
    ".pftrace": "SELECT name, count(*) AS n, sum(dur) AS ns FROM slice GROUP BY name",
    ".json": """SELECT s.name, count(*) AS n, sum(dur) AS ns FROM slice s
        JOIN thread_track t ON t.id = track_id GROUP BY s.name""",
}


@pytest.fixture
def ask(perfetto, tmp_path):
    def ask(trace, *statements, suffix=".pftrace"):
        tickline.export(trace, path := tmp_path / f"out{suffix}")
        return [[tuple(row.values()) for row in rows] for rows in perfetto(path, *statements)]

    return ask


def assert_totals_agree(ask, trace, suffix):
    """Compare Perfetto's totals with our table, after adding the instants and annotations that no
    table has.
    """
    counts, times = Counter(), Counter()
    for row in tickline.summarize(trace, raw=True):
        counts[row.key] += row.count
        times[row.key] += row.total_ns
    timeline = timeline_of(trace)
    # A resumption is a slice, though it is no call.
    for index in timeline.spans.label[timeline.spans.extra(Extra.RESUMED).rows].tolist():
        counts[timeline.labels[index].name] += 1
    for events in (timeline.overlays, timeline.marks):
        for index, duration in zip(events.label.tolist(), events.duration.tolist(), strict=True):
            label = timeline.labels[index]
            if label.kind not in (Kind.COUNTER, Kind.FOREIGN):
                counts[label.name] += 1
                times[label.name] += duration
    (rows,) = ask(trace, TOTALS[suffix], suffix=suffix)
    assert {name or "": (n, ns) for name, n, ns in rows} == {
        name: (counts[name], times[name]) for name in counts
    }


@pytest.mark.parametrize("suffix", TOTALS)
@pytest.mark.parametrize("name", [*REAL, "ranks"])
def test_a_real_trace_has_our_counts_and_durations(real_traces, ask, name, suffix):
    assert_totals_agree(ask, tickline.load(real_traces / name), suffix)


@pytest.mark.parametrize("suffix", TOTALS)
def test_a_recording_has_our_counts_and_durations(ask, suffix):
    async def fetch():
        with tickline.span("fetch", attempt=1):
            await asyncio.sleep(0.001)

    async def fetch_both():
        await asyncio.gather(fetch(), fetch())

    with tickline.profile(executors=True, calls="own", thread_time=True) as prof:
        with ThreadPoolExecutor(2) as pool, tickline.memcpy("HtoH", nbytes=64):
            list(pool.map(abs, range(2000)))
        tickline.counter("tokens", 3)
        tickline.instant("saved")
        asyncio.run(fetch_both())
    assert_totals_agree(ask, prof.trace, suffix)


def test_times_are_exact_and_crossing_spans_keep_their_ends(ask):
    random, builder = np.random.default_rng(0), TraceBuilder()
    names = ['a"b', "two\nlines", "名前 😀", "long " * 5000]
    for start, length, name in random.integers([0, 0, 0], [400, 30, 4], (600, 3)).tolist():
        builder.span(names[name], 2 * 10**18 + start, 2 * 10**18 + start + length, thread=name % 2)
    (found,) = ask(trace := builder.build(), SLICES)
    assert sorted(found) == sorted(spans_of(trace))


def test_times_before_zero_are_moved_up(ask):
    trace = TraceBuilder().span("early", -50, -20).span("late", 5, 6).build()
    assert ask(trace, SLICES) == [[("early", 0, 30), ("late", 55, 1)]]


def test_arguments_keep_their_types_and_their_span(ask):
    args = {"n": -3, "big": 2**70, "x": 0.5, "ok": True, "no": None, "s": 'é"\n'}
    args |= {"dims": [[2, 3], []], "inner": {"k": "v"}}
    builder = TraceBuilder().span("first", 0, 10).span("last", 30, 40, sequence=9)
    builder.span("crossing", 5, 20, args=args, clipped=1)
    (found,) = ask(builder.build(), ARGS + " WHERE name = 'crossing'")
    assert {key.removeprefix("debug."): value for key, value in found} == {
        **{"n": "-3", "big": str(2**70), "x": "0.5", "ok": "true", "no": "null", "s": 'é"\n'},
        **{"dims[0][0]": "2", "dims[0][1]": "3", "dims[1]": "[]", "inner.k": "v"},
        "tickline_clipped": "true",
    }


def test_arrows_fan_out_from_each_launch(ask):
    builder = worked_example().kernel(300, 310, correlation=5).span("crossing", 12, 22)
    builder.mark("n", 0, Kind.COUNTER, value=1.0).enqueue("jobs", 1, 9).task("jobs", 7, 20, 9)
    assert ask(builder.build(), ARROWS) == [
        [(1, 7), (10, 50), (20, 70), (30, 90), (40, 110), (200, 210), (200, 300)]
    ]


def test_counters_and_queue_depth_are_plotted(ask):
    builder = worked_example().mark("loss", 4, Kind.COUNTER, value=0.25)
    builder.mark("loss", 2, Kind.COUNTER, thread=2, value=-7.0)
    builder.mark("loss", 6, Kind.COUNTER, value=np.nan)
    points, instants = ask(builder.build(), COUNTERS, SLICES + " WHERE name = 'loss'")
    assert points[-2:] == [("loss", 2, -7.0), ("loss", 4, 0.25)]
    assert {name for name, _, _ in points[:-2]} == {"device 0 stream 7 depth"}
    assert [value for _, _, value in points[:-2]] == [1, 2, 3, 4, 3, 2, 1, 0, 1, 0]
    assert instants == [("loss", 6, 0)]


def test_threads_with_equal_ids_stay_apart(ask):
    builder = TraceBuilder()
    for source, pid in enumerate([100, 100, 200]):
        track = Track(Process(pid, f"worker {source}", source), 100, f"main {source}")
        builder.span("work", source, 10 + source, track=track)
    places = """SELECT p.name AS process, t.name AS thread, dur FROM slice s JOIN thread_track k
        ON k.id = track_id JOIN thread t USING (utid) JOIN process p USING (upid) ORDER BY ts"""
    assert ask(builder.build(), places) == [[(f"worker {n}", f"main {n}", 10) for n in range(3)]]


def test_what_the_format_cannot_hold_is_counted(perfetto, tmp_path, capsys):
    pair = [{"ph": ph, "name": "io", "cat": "c", "id": 1, "pid": 1, "ts": 1} for ph in "be"]
    source = write_trace(tmp_path / "in.json", [complete("work", 0, 5), *pair])
    assert main(["export", str(source), "-o", str(tmp_path / "out.pftrace")]) == 0
    assert ".json keeps them (2 events)" in capsys.readouterr().err
    stored = "SELECT str_value FROM metadata WHERE name GLOB '*not_in_pftrace'"
    ((note,),) = perfetto(tmp_path / "out.pftrace", stored)
    assert note["str_value"].endswith("(2 events)")


def test_names_are_stored_once_and_gz_compresses(tmp_path):
    builder = TraceBuilder()
    for start in range(0, 100_000, 2):
        builder.span("the only name", start, start + 1)
    for name in ("t.pftrace", "t.pftrace.gz"):
        tickline.export(builder.build(), tmp_path / name)
    data = (tmp_path / "t.pftrace").read_bytes()
    assert data.count(b"the only name") == 1
    assert gzip.decompress((tmp_path / "t.pftrace.gz").read_bytes()) == data
