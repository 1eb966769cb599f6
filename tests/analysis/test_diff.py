import json

import pytest

import tickline
from support.recording import python, write_script
from support.traces import TraceBuilder, complete, worked_example, write_trace
from tickline._cli.main import main
from tickline._model.kinds import Kind
from tickline._model.notes import Note


def in_a_row(durations, kind=Kind.SPAN):
    builder, start = TraceBuilder(), 0
    for name, duration in durations.items():
        builder.span(name, start, start := start + duration, kind)
    return builder.build()


def self_times(before, after):
    rows = tickline.diff(in_a_row(before, Kind.CALL), in_a_row(after, Kind.CALL)).to_dict()["rows"]
    return [
        (row["name"], *(side and side["self_ns"] for side in (row["baseline"], row["candidate"])))
        for row in rows
    ]


def test_the_largest_change_comes_first_whether_faster_slower_new_or_gone():
    before = {"same": 900, "slower": 10, "faster": 500, "gone": 70}
    after = {"same": 900, "slower": 40, "faster": 100, "new": 200}
    assert self_times(before, after) == [
        ("faster", 500, 100),
        ("new", None, 200),
        ("gone", 70, None),
        ("slower", 10, 40),
        ("same", 900, 900),
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Net.forward (model.py:10)", "Net.forward (model.py:42)"),
        ("load (/ci/a/pkg/io.py:3)", "load (/home/b (copy)/pkg/io.py:9)"),
        ("load (C:\\a\\pkg\\io.py:3)", "load (pkg/io.py:3)"),
        ("main (./tool:3)", "main (./tool:9)"),
        ("f (/tmp/ipykernel_42/111.py:1)", "f (/tmp/ipykernel_57/222.py:4)"),
        ("f (ipykernel_42/111.py:1)", "f (ipykernel_42/222.py:1)"),
        ("f (<ipython-input-3-0a1b2c3d4e5f>:1)", "f (<ipython-input-9-f5e4d3c2b1a0>:1)"),
        ("f (/tmp/ipython-input-111.py:1)", "f (/tmp/ipython-input-4-222.py:1)"),
        ("f (<python-input-1>:1)", "f (<python-input-5>:1)"),
        (
            "f (/tmp/marimo_1/__marimo__cell_Hbol_.py:1)",
            "f (/tmp/marimo_2/__marimo__cell_aqbW_.py:1)",
        ),
        ("f (/root/.ipykernel/13/command-17-204:1)", "f (/root/.ipykernel/13/command-17-999:1)"),
        ("/tmp/ipykernel_42/111.py(1): f", "/tmp/ipykernel_42/222.py(1): f"),
        ("/ci/a/io.py(3): load", "/ci/b/io.py(8): load"),
        (
            "<built-in method mm of type object at 0x7f1>",
            "<built-in method mm of type object at 0x2>",
        ),
    ],
)
def test_a_function_that_only_moved_is_the_same_function(old, new):
    assert self_times({old: 5}, {new: 7}) == [(new, 5, 7)]


def test_functions_of_one_name_in_different_files_stay_apart():
    before = {"f (/a/x/util.py:1)": 10, "f (/a/y/util.py:1)": 20, "g (one.py:1)": 3}
    after = {"f (/b/y/util.py:2)": 29, "f (/b/x/util.py:2)": 15, "g (two.py:1)": 4}
    assert self_times(before, after) == [
        ("f (/b/y/util.py:2)", 20, 29),
        ("f (/b/x/util.py:2)", 10, 15),
        ("g (two.py:1)", None, 4),
        ("g (one.py:1)", 3, None),
    ]


@pytest.mark.parametrize("name", ["layer (block:{})", "parse (rules.py:{})"])
def test_a_number_in_the_name_of_a_marked_span_is_not_a_line(name):
    before, after = (in_a_row({name.format(number): 5}) for number in (1, 2))
    assert len(tickline.diff(before, after).rows) == 2


def test_bytes_count_for_every_span_around_them_and_frees_are_not_taken_off():
    def trace(size):
        builder = TraceBuilder().span("step", 0, 100).span("other", 100, 110)
        builder.span("Memcpy HtoH", 10, 20, Kind.HOST_COPY, bytes=size).launch(30, 35, 1)
        builder.kernel(200, 210, "Memcpy HtoD", Kind.DEVICE_COPY, correlation=1, bytes=2 * size)
        builder.mark("[memory]", 50, Kind.ALLOCATION, bytes=5 * size)
        return builder.mark("[memory]", 60, Kind.ALLOCATION, bytes=-5 * size).build()

    result = tickline.diff(trace(1), trace(100))
    rows = {row["name"]: row["candidate"] for row in result.to_dict()["rows"]}
    sizes = {name: (row["copied_bytes"], row["allocated_bytes"]) for name, row in rows.items()}
    assert sizes == {
        "step": (300, 500),
        "other": (0, 0),
        "Memcpy HtoH": (100, 0),
        "cudaLaunchKernel": (200, 0),
        "Memcpy HtoD": (200, 0),
    }
    assert "Copied: 3 B -> 300 B" in str(result)


def test_a_queues_idle_time_is_compared():
    longer = worked_example().launch(300, 305, 6).kernel(310, 330, correlation=6)
    (queue,) = tickline.diff(worked_example().build(), longer.build()).to_dict()["queues"]
    assert (queue["baseline"]["idle_ns"], queue["candidate"]["idle_ns"]) == (80, 160)


def test_a_loss_is_shown_with_its_side():
    lossy = TraceBuilder().span("a", 0, 1).build(notes=[Note("dropped_spans", 9, "dropped")])
    assert "candidate: dropped (9 spans)" in str(tickline.diff(in_a_row({"a": 5}), lossy))


def test_the_command_prints_what_the_function_returns(tmp_path, capsys):
    a = write_trace(tmp_path / "a.json", [complete("x\x1b[2J", 0, 10)])
    b = write_trace(tmp_path / "b.json", [complete("x\x1b[2J", 0, 30)])
    assert main(["diff", str(a), str(b), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == tickline.diff(a, b).to_dict()
    assert main(["diff", str(a), str(b)]) == 0
    text = capsys.readouterr().out
    assert "+200.0%" in text
    assert "\x1b" not in text
    assert main(["diff", str(a), str(tmp_path / "missing.json")]) == 2


def test_real_runs_from_two_checkouts_line_up(tmp_path):
    for name, padding, calls in (("a", "", 2), ("b", "\n\n\n", 3)):
        source = f"{padding}def work(): pass\nfor _ in range({calls}): work()"
        script = write_script(tmp_path / name, source)
        python("-m", "tickline", "run", "-o", tmp_path / f"{name}.json", script)
    rows = tickline.diff(tmp_path / "a.json", tmp_path / "b.json").to_dict()["rows"]
    (work,) = (row for row in rows if row["name"].startswith("work"))
    assert (work["baseline"]["count"], work["candidate"]["count"]) == (2, 3)


@pytest.mark.parametrize("file", ["tool.py3", "/opt/bin/tool", "<frozen os>"])
def test_a_function_is_known_by_its_kind_whatever_its_file_is_called(file):
    assert self_times({f"main ({file}:3)": 5}, {f"main ({file}:9)": 7}) == [
        (f"main ({file}:9)", 5, 7)
    ]
