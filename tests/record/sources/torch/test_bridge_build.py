"""Each test is a fresh process, since a process loads the bridge once."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from support.models import torch
from support.recording import python, run_script, write_script

LATE_IMPORT = """
    import json, time, warnings, tickline
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", tickline.TicklineWarning)
        for cycle in range(2):
            with tickline.profile(profile_memory=True, with_flops=True) as profile:
                began = time.monotonic_ns()
                with tickline.span("outer"):
                    import torch
                    with torch.profiler.record_function("scope"):
                        product = torch.ones(4, 4).mm(torch.ones(4, 4))
                wall = time.monotonic_ns() - began
            if cycle == 0:
                rows = {row.key: row for row in profile.key_averages(group_by_input_shape=True)}
                mm, unseen = rows["aten::mm"], wall - rows["outer"].total_ns
                notes = [note.code for note in profile.trace.notes]
    print(json.dumps({
        "mm": [mm.count, mm.input_shapes, mm.flops, mm.cpu_memory_usage, mm.cpu_parent.name],
        "unseen_ns": unseen,
        "notes": notes,
        "warnings": [str(w.message) for w in caught if w.category is tickline.TicklineWarning],
    }))
"""
ONE_PRODUCT = [1, [[4, 4], [4, 4]], 128, 64, "scope"]
NOTICE = "tickline: compiling its bridge"


def test_ranks_that_start_at_once_compile_once_and_no_span_is_charged_for_it(tmp_path):
    # A compiler that also says for how long it ran.
    timed = write_script(
        tmp_path,
        f"""\
        #!/bin/sh
        began=$(date +%s%N); c++ "$@" && echo $(($(date +%s%N) - began)) >> {tmp_path}/compiled
        """,
        "compiler",
    )
    timed.chmod(0o700)
    env = {**os.environ, "TICKLINE_CACHE": str(tmp_path / "cache"), "CXX": str(timed)}
    command = [sys.executable, write_script(tmp_path, LATE_IMPORT)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    ranks = [subprocess.Popen(command, env=env, text=True, **pipes) for _ in range(8)]
    outputs = [rank.communicate(timeout=900) for rank in ranks]

    [compiling_ns] = map(int, (tmp_path / "compiled").read_text().split())
    [compiler] = [json.loads(out) for out, errors in outputs if NOTICE in errors]
    assert compiler["unseen_ns"] >= compiling_ns
    for answer in (json.loads(out) for out, _ in outputs):
        assert (answer["mm"], answer["notes"], answer["warnings"]) == (ONE_PRODUCT, [], [])
    assert stat.S_IMODE((tmp_path / "cache").stat().st_mode) == 0o700
    assert sorted(path.suffix for path in (tmp_path / "cache").iterdir()) == [".lock", ".so"]

    doctor = python("-m", "tickline", "doctor", env=env | {"CXX": "false"})
    assert f"{torch.__version__}, through the bridge" in doctor.stdout
    assert doctor.stderr == ""


@pytest.mark.parametrize(
    ("compiler", "mode", "reason"),
    [
        ("false", 0o700, "false failed with status 1"),
        ("no-such-compiler", 0o700, "was not found"),
        ("c++", 0o777, "only you can write"),
    ],
)
def test_without_a_bridge_torchs_profiler_stands_in_with_one_warning(
    tmp_path, compiler, mode, reason
):
    cache = tmp_path / "cache"
    cache.mkdir()
    cache.chmod(mode)
    env = {"TICKLINE_CACHE": cache, "CXX": compiler}
    answer = json.loads(run_script(tmp_path, LATE_IMPORT, env=env).stdout)
    [warning] = answer["warnings"]
    assert reason in warning
    assert (answer["mm"], answer["notes"]) == (ONE_PRODUCT, ["torch_profiler_used"])
    if compiler == "false":
        assert reason in python("-m", "tickline", "doctor", env=env).stdout


def test_run_records_the_operators_of_an_unmodified_program(tmp_path):
    source = "import torch\ndef square(x):\n    return x.mm(x)\nsquare(torch.ones(4, 4))\n"
    python("-m", "tickline", "run", "-o", tmp_path / "trace.json", write_script(tmp_path, source))
    rows = json.loads(python("-m", "tickline", "table", "--json", tmp_path / "trace.json").stdout)[
        "rows"
    ]
    found = {row["name"]: row["count"] for row in rows}
    assert (found["aten::mm"], found["square (program.py:2)"]) == (1, 1)


def no_compiler(folder):
    return {"TICKLINE_CACHE": folder / "cache", "CXX": "no-such-compiler"}


def test_the_fallback_gives_the_answers_that_torchs_profiler_gives(tmp_path):
    differential = Path(__file__).with_name("test_against_torch.py")
    allowed = "ignore:torch's own, slower profiler:tickline.TicklineWarning"
    options = ["-q", "-p", "no:cacheprovider", "-W", allowed, "--basetemp", tmp_path / "tests"]
    result = python("-m", "pytest", *options, differential, env=no_compiler(tmp_path), check=False)
    assert result.returncode == 0, result.stdout


BROKEN = """
    import json, sys, warnings, torch, tickline
    from tickline._cli.main import main

    def fail(*arguments, **options):
        raise TypeError("it has changed")

    def run():
        with tickline.profile(record_shapes=True) as profile, tickline.span("span"):
            torch.ones(1)
        names = {{row.key for row in profile.key_averages()}} & {{"span", "aten::ones"}}
        return [sorted(names), [note.code for note in profile.trace.notes]]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", tickline.TicklineWarning)
        {scenario}
    print(json.dumps([runs, [str(w.message) for w in caught if "Tickline" in w.category.__name__]]))
    main(["doctor"])
"""
SPANS_ONLY = [["span"], ["operators_missing"]]
FALLEN_BACK = [["aten::ones", "span"], ["torch_profiler_used"]]


def broken(folder, *lines):
    source = BROKEN.format(scenario="; ".join(lines))
    first, *doctor = run_script(folder, source, env=no_compiler(folder)).stdout.splitlines()
    return *json.loads(first), next(line for line in doctor if line.startswith("PyTorch"))


@pytest.mark.parametrize(
    "damage",
    [
        "torch.autograd.profiler.profile.__init__ = fail",
        "torch.autograd.profiler.profile._start_trace = fail",
        "torch.autograd.profiler.profile.__exit__ = fail",
        "torch._C._autograd._KinetoEvent.start_ns = fail",
        "del torch.autograd.profiler._run_on_profiler_start",
    ],
)
def test_a_torch_that_breaks_both_routes_gives_one_warning_and_a_profile_of_spans(tmp_path, damage):
    runs, (warning,), doctor = broken(tmp_path, damage, "runs = [run(), run()]")
    assert runs == [SPANS_ONLY] * 2
    assert "only spans" in warning
    assert "operators are not recorded" in doctor


def test_a_failed_stop_does_not_block_the_next_profile(tmp_path):
    runs, warned, doctor = broken(
        tmp_path,
        "theirs = torch.autograd.profiler.profile; runs, whole = [run()], theirs.__exit__",
        "theirs.__exit__ = fail; runs.append(run())",
        "theirs.__exit__ = whole; runs.append(run())",
    )
    assert runs == [FALLEN_BACK, SPANS_ONLY, FALLEN_BACK]
    assert "failed at stop (TypeError: it has changed)" in warned[1]
    assert "through its own, slower profiler" in doctor


def test_an_execution_trace_has_the_fallbacks_operators(tmp_path):
    source = """
        import torch, tickline
        observer = tickline.ExecutionTraceObserver().register_callback("graph.json")
        with tickline.profile(execution_trace_observer=observer):
            torch.ones(1)
    """
    run_script(tmp_path, source, env=no_compiler(tmp_path))
    assert "aten::ones" in (tmp_path / "graph.json").read_text()
