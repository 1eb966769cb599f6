"""Samples in each export."""

import gzip
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tickline
from support.samples import samples_of, with_samples
from support.traces import TraceBuilder

FIXTURES = Path(__file__).parents[1] / "fixtures"
MS = 1_000_000


@pytest.fixture(scope="module")
def recorded():
    with tickline.profile(sample_hz=500) as profile, ThreadPoolExecutor() as pool:
        for _ in range(3):
            pool.submit(time.sleep, 0.05)
            with tickline.span("work"):
                sum(range(500_000))
                time.sleep(0.05)
            profile.step()
    return profile.trace


def answers(trace, **options):
    return [tickline.summarize(trace, raw, by="line", **options).to_dict() for raw in (False, True)]


def test_an_export_loads_with_the_same_answers_however_often_it_is_saved(
    recorded, tmp_path, monkeypatch
):
    monkeypatch.setattr("tickline._io.chrome.samples._ROWS_PER_MEMBER", 7)
    trace = recorded
    for name in ("first.json", "second.json.gz"):
        tickline.export(trace, tmp_path / name)
        trace = tickline.load(tmp_path / name)
        assert answers(trace) == answers(recorded)
        assert answers(trace, step=1) == answers(recorded, step=1)
        assert tickline.summarize(trace).to_dict() == tickline.summarize(recorded).to_dict()


def test_a_cut_keeps_only_its_own_samples(recorded, tmp_path):
    tickline.export(recorded, tmp_path / "step.json", step=1)
    assert answers(tmp_path / "step.json")[0]["rows"] == answers(recorded, step=1)[0]["rows"]
    tickline.export(recorded, tmp_path / "window.json", start="20ms", end="60ms")
    kept = samples_of(tickline.load(tmp_path / "window.json"))
    assert 0 < kept.end().max() - kept.start.min() <= 40 * MS


@pytest.mark.parametrize("suffix", [".json", ".pftrace"])
def test_perfetto_shows_each_threads_state(tmp_path, suffix):
    pytest.importorskip("perfetto")
    from support.perfetto_query import LOSS_SQL, query

    seen = [(0, MS, ["f:1"], "running"), (MS, MS, ["f:1"], "running"), (2 * MS, MS, ["f:2"], "gil")]
    tickline.export(
        with_samples(TraceBuilder().span("f", 0, 3 * MS), seen), tmp_path / f"t{suffix}"
    )
    states = """SELECT thread.name AS lane, slice.name, dur,
        coalesce(extract_arg(own, 'args.line'), extract_arg(own, 'debug.line')) AS line
        FROM (SELECT *, arg_set_id AS own FROM slice) slice
        JOIN thread_track t ON t.id = track_id JOIN thread USING (utid)
        WHERE category = 'sampled_state' ORDER BY ts"""
    found, lost = query(tmp_path / f"t{suffix}", states, LOSS_SQL)
    assert [tuple(row.values()) for row in found] == [
        ("thread 1 (state)", "running", 2 * MS, 1),
        ("thread 1 (state)", "gil", MS, 2),
    ]
    assert not lost


def test_folded_stacks_have_the_times_of_the_table_and_keep_names_as_text(tmp_path):
    seen = [(0, MS, ["a;b\n:1", "library/c:2"], "running"), (MS, 2 * MS, ["a;b\n:1"], "socket")]
    tickline.export(with_samples(TraceBuilder(), seen), tmp_path / "t.folded")
    assert sorted((tmp_path / "t.folded").read_text().splitlines()) == [
        "a_b\\n (app.py:1);[waiting: socket] 2000",
        "a_b\\n (app.py:1);c (library.py:2) 1000",
    ]


def test_without_samples_folded_stacks_are_those_of_the_spans(tmp_path):
    trace = TraceBuilder().span("outer", 0, 3 * MS).span("inner one", 0, MS).build()
    tickline.export(trace, tmp_path / "t.folded")
    assert (tmp_path / "t.folded").read_text() == "outer 2000\nouter;inner one 1000\n"


@pytest.mark.parametrize(
    "damage",
    [
        {"parent": [0]},
        {"stack": [5]},
        {"state": [9]},
        {"count": []},
        {"frames": [[1]]},
        {"start": "x"},
    ],
)
def test_damaged_samples_get_a_clear_error(tmp_path, damage):
    tickline.export(
        with_samples(TraceBuilder(), [(0, MS, ["f:1"], "gil")]), path := tmp_path / "t.json"
    )
    content = json.loads(path.read_text())
    content["tickline.samples.0"] |= damage
    path.write_text(json.dumps(content))
    with pytest.raises(tickline.TicklineError, match="samples are damaged"):
        tickline.load(path)


@pytest.mark.parametrize("stored", ["capture-v3-samples", "export_version_2.json"])
def test_stored_samples_still_open(tmp_path, stored):
    if (path := FIXTURES / stored).is_dir():
        for packed in path.iterdir():
            (tmp_path / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
        path = tmp_path
    expected = json.loads((FIXTURES / "samples.expected.json").read_text())
    assert answers(path)[0]["rows"] == expected["lines"]
    totals = {row.key: row.total_ns for row in tickline.summarize(path)}
    assert expected["totals"].items() <= totals.items()
