"""table, queue, copies, steps and export."""

import contextlib
import csv
import io
import json
import os
import pty
import subprocess
import sys

import pytest

import tickline
from support.traces import complete, strict_json, write_rank, write_trace
from tickline._cli import progress
from tickline._cli.main import main

KEYS = {
    "table": {"rows": "name side count total_ns self_ns device_ns"},
    "queue": {
        "queues": "name device stream tasks matched max_depth mean_depth busy_ns idle_ns",
        "devices": "device busy_ns starved_ns latency_ns unknown_ns",
        "blame": "name starved_ns",
    },
    "copies": {"copies": "kind count bytes total_ns"},
    "steps": {"steps": "step total_ns device_ns data_wait_ns host_ns"},
}


@pytest.fixture
def run(capsys):
    def run(*words, status=0):
        try:
            outcome = main(list(map(str, words)))
        except SystemExit as stop:
            outcome = stop.code
        captured = capsys.readouterr()
        assert outcome == status, captured.err
        return captured

    return run


@pytest.fixture
def trace(tmp_path):
    return write_rank(tmp_path, 0, 50)


@pytest.mark.parametrize("command", KEYS)
def test_json_has_the_documented_keys_and_a_folder_adds_the_rank(run, trace, command):
    for path, more in [(trace, set()), (trace.parent, {"rank"})]:
        answer = strict_json(run(command, path, "--json", "--raw").out.encode())
        assert answer["notes"] == []
        for table, keys in KEYS[command].items():
            assert answer[table][0].keys() >= set(keys.split()) | more


@pytest.mark.parametrize(
    ("command", "analysis"), [("queue", "queue_depth"), ("copies", "copies"), ("steps", "steps")]
)
def test_a_command_prints_what_its_function_gives(run, trace, command, analysis):
    result = getattr(tickline, analysis)(tickline.load(trace))
    assert run(command, trace).out == f"{result}\n"
    assert json.loads(run(command, trace, "--json").out) == result.to_dict()
    rows = list(csv.DictReader(io.StringIO(run(command, trace, "--csv").out)))
    expected = next(iter(result.to_dict().values()))
    assert rows == [{k: "" if v is None else str(v) for k, v in row.items()} for row in expected]


def test_the_table_is_sorted_and_limited_but_its_json_is_whole(run, trace):
    text = run(
        "table", trace, "--sort-by", "self_cuda_time_total", "--rows", 2, "--time-unit", "ms"
    ).out
    assert ("gemm" in text, "ncclKernel" in text, "0.100ms" in text) == (True, False, True)
    assert "Showing 2 of 6 rows" in text
    rows = json.loads(run("table", trace, "--rows", 1, "--json").out)["rows"]
    assert (len(rows), rows[0]["name"]) == (6, "ProfilerStep*")


def test_raw_keeps_names_as_written(run, trace):
    for command in ("table", "queue"):
        assert "ProfilerStep#2" in run(command, trace, "--raw").out
        assert "ProfilerStep#2" not in run(command, trace).out


def test_a_table_of_ranks_follows_the_options(run, trace):
    write_rank(trace.parent, 1, 70)
    text = run(
        "table", trace.parent, "--sort-by", "count", "--rows", 1, "--time-unit", "s", "--workers", 1
    ).out
    assert "Count, across ranks (top 1 of 6)" in text
    assert "us " not in text


def test_names_stay_text_in_a_spreadsheet_and_on_a_terminal(run, tmp_path):
    names = ["=SUM(A1)", "+1", "-1", "@x", " =x", "\t=x", 'a;=b,"c"', "\x1b[2Jclear\nscreen"]
    events = [complete(name, 100 * at, 50 - at) for at, name in enumerate(names)]
    path = write_trace(tmp_path / "t.json", [*events, {}])
    output = run("table", path, "--csv")
    assert [row["name"] for row in csv.DictReader(io.StringIO(output.out))] == [
        "'=SUM(A1)",
        "'+1",
        "'-1",
        "'@x",
        "' =x",
        "'\t=x",
        'a;=b,"c"',
        "\\x1b[2Jclear\nscreen",
    ]
    assert "no phase" in output.err
    assert "\x1b" not in run("table", path).out
    assert [row["name"] for row in json.loads(run("table", path, "--json").out)["rows"]] == names


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["table", "missing.json"], "No such file"),
        (["table", "missing.json", "--sort-by", "speed"], "use one of: self_cpu_time_total"),
        (["table", "worker0.json", "--time-unit", "h"], "invalid choice"),
        (["queue", "worker0.json", "--json", "--csv"], "not allowed with"),
        (["queue", ".", "--workers", "0"], "above 0"),
        (["steps", "worker0.json", "--scheduler", "unused"], "is not one"),
        (["export", "worker0.json", "-o", "out.txt"], "end it in .json"),
        (["export", "worker0.json", "-o", "out.json", "--from", "5"], "give a number and s, ms"),
        (["export", "worker0.json", "missing.json", "-o", "out.json"], "No such file"),
    ],
)
def test_bad_usage_or_input_gets_one_line_and_status_2(run, trace, monkeypatch, words, complaint):
    monkeypatch.chdir(trace.parent)
    output = run(*words, status=2)
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert complaint in output.err


def test_a_scheduler_without_dask_names_the_extra(run, trace, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    said = run("steps", trace.parent, "--scheduler", "unused", status=2).err
    assert "pip install '.[dask]'" in said


def test_export_merges_and_cuts_and_says_what_it_left_out(run, trace, tmp_path):
    other, output = write_rank(tmp_path, 1, 70), tmp_path / "out.json.gz"
    said = run("export", trace, other, "-o", output, "--step", 2, "--min-duration", "10us").err
    assert said.splitlines() == [
        f"Wrote 6 of 28 spans to {output}",
        "Note: events outside step 2 were left out of the export (14 events)",
        "Note: events shorter than 10.000us were left out of the export (8 events)",
    ]
    assert [(s.rank, s.step) for s in tickline.steps(tickline.load(output)).steps] == [
        (0, 2),
        (1, 2),
    ]


def test_a_trace_can_be_piped_in_and_needs_neither_torch_nor_a_utf8_terminal(tmp_path):
    script = (
        "import sys; from tickline._cli.main import main; status = main(['table', '/dev/stdin']); "
        "assert not {'torch', 'pandas', 'rich', 'distributed'} & set(sys.modules); sys.exit(status)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script],
        input=json.dumps([complete("größe", 0, 1)]).encode(),
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"gr\\xf6\\xdfe" in done.stdout


@pytest.mark.parametrize(("folder", "caption"), [(False, b"Reading worker0"), (True, b"Analysing")])
def test_a_long_wait_shows_progress_only_on_a_terminal(run, trace, monkeypatch, folder, caption):
    path = trace.parent if folder else trace
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    assert run("steps", path).err == ""
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stderr, open(screen, "rb", 0) as shown:
        with contextlib.redirect_stderr(stderr):
            assert "Step" in run("steps", path).out
        seen = b""
        while b"100%" not in seen:
            seen += shown.read(4096)
    assert caption in seen
