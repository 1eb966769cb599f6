"""Traces from a dozen producers, against answers worked out apart from tickline."""

import json
import os
from pathlib import Path

import pytest

import tickline
from support.traces import answers_of, note_counts, strict_json

_FOLDER = os.environ.get("TICKLINE_TEST_TRACES")
_ANSWERS = sorted(Path(_FOLDER).rglob("*.expected.json")) if _FOLDER else []
NAMES = [str(path.relative_to(_FOLDER)).removesuffix(".expected.json") for path in _ANSWERS]


@pytest.fixture(scope="module", params=NAMES or ["none"])
def real(request, real_traces):
    expected = json.loads((real_traces / f"{request.param}.expected.json").read_text())
    return tickline.load(real_traces / f"{request.param}.json.gz"), expected


def test_names_have_their_reference_counts_and_times(real):
    trace, expected = real
    rows = tickline.summarize(trace, raw=True).to_dict()["rows"]
    by_name = {(row["side"], row["name"]): row for row in rows}
    for side, names in expected["names"].items():
        assert (
            sum(r["count"] for r in rows if r["side"] == side) == expected["notes"][f"{side}_spans"]
        )
        for name, figures in names.items():
            known = {key: value for key, value in figures.items() if value is not None}
            assert {key: by_name[side, name][key] for key in known} == known, name
    assert all(0 <= row["self_ns"] <= row["total_ns"] for row in rows)


def test_queues_have_their_reference_depth_and_busy_time(real):
    trace, expected = real
    report = tickline.queue_depth(trace, raw=True)
    keys = ("device", "stream", "tasks", "matched", "max_depth", "busy_ns")
    found = [{key: getattr(queue, key) for key in keys} for queue in report.queues]
    assert sorted(found, key=repr) == sorted(expected["queues"], key=repr)
    assert sum(b.starved_ns for b in report.blame) == sum(d.starved_ns for d in report.devices)
    assert sum(row.tasks for row in report.operators) == expected["notes"]["device_spans"]


def test_copies_have_their_reference_sizes(real):
    trace, expected = real
    found = {c.kind: (c.count, c.bytes, c.total_ns) for c in tickline.copies(trace).copies}
    assert found == {
        kind: (c["count"], c["bytes"] + c.get("bytes_on_launch", 0), c["total_ns"])
        for kind, c in expected["copies"].items()
    }


def test_every_slice_left_out_is_counted(real):
    trace, expected = real
    codes = ("not_work", "bad_duration", "unmatched_end", "unmatched_begin")
    counted = sum(note_counts(trace).get(code, 0) for code in codes)
    assert counted == sum(expected["notes"]["left_out"].values())


def test_an_export_reads_back_with_equal_answers_and_notes(real, tmp_path):
    trace, _ = real
    tickline.export(trace, tmp_path / "out.json")
    strict_json((tmp_path / "out.json").read_bytes())
    again = tickline.load(tmp_path / "out.json")
    assert answers_of(again) == answers_of(trace)
    assert (note_counts(again), again.metadata) == (note_counts(trace), trace.metadata)


@pytest.mark.parametrize("name", ["cuda-h100-bert", "mtia-inference", "paddle", "clang-19"])
def test_perfetto_finds_every_span_of_an_export(real_traces, perfetto, tmp_path, name):
    trace = tickline.load(real_traces / f"{name}.json.gz")
    tickline.export(trace, tmp_path / "out.json")
    written = strict_json((tmp_path / "out.json").read_bytes())["traceEvents"]
    ((found,),) = perfetto(tmp_path / "out.json", "SELECT count(*) AS n FROM slice")
    assert found["n"] == sum(event["ph"] in "Xib" for event in written) >= len(trace)


def test_a_real_execution_trace_is_recognised(real_traces):
    with pytest.raises(tickline.TicklineError, match="it is a PyTorch execution trace"):
        tickline.load(real_traces / "execution-trace-simple-add.json.gz")


def test_the_table_of_a_fresh_torch_export_agrees_with_torchs_own(tmp_path):
    torch = pytest.importorskip("torch")
    layer, batch = torch.nn.Linear(8, 8), torch.randn(4, 8)
    with torch.profiler.profile() as profile:
        for _ in range(3):
            with torch.profiler.record_function("train"):
                layer(batch).relu().sum().backward()
    profile.export_chrome_trace(str(tmp_path / "torch.json"))
    ours = {row.key: row for row in tickline.summarize(tickline.load(tmp_path / "torch.json"))}
    theirs = {row.key: row for row in profile.key_averages()}
    assert ours.keys() == theirs.keys()
    for key, row in theirs.items():
        assert ours[key].count == row.count
        assert ours[key].self_cpu_time_total == pytest.approx(row.self_cpu_time_total, abs=0.01)
