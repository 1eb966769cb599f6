"""What is said of a run that died, or of which only a part was recorded."""

import time

import pytest

import tickline
from support.recording import mark, python, record, write_script
from tickline._analysis.run import Run


def report_of(folder, source, *words):
    write_script(folder, source, "test_app.py")
    return python("-m", "tickline", "run", *words, "test_app.py", cwd=folder, check=False).stderr


def test_a_program_that_died_at_once_is_told_only_that(tmp_path):
    said = report_of(tmp_path, "def main(): raise KeyError('secret')\nmain()", "-o", "t.json")
    assert "The program died of an uncaught exception after" in said
    assert "uncaught KeyError" in said
    assert "No known pattern" not in said
    assert "secret" not in (tmp_path / "t.json").read_text()
    explanation = tickline.explain(tmp_path / "t.json")
    assert (str(explanation).startswith("The program died"), explanation.findings) == (True, [])


@pytest.mark.parametrize("end", ["1 / 0", "os.kill(os.getpid(), 9)"])
def test_a_program_that_died_after_some_work_also_gets_its_hotspot(tmp_path, end):
    said = report_of(tmp_path, f"import os, time\ndef work(): time.sleep(0.3)\nwork()\n{end}")
    assert said.index("\nThe program ") < said.index("(sleep) in work")
    assert "No known pattern" not in said


def test_a_failed_test_is_no_death(tmp_path):
    assert "uncaught" not in report_of(tmp_path, "def test_it(): assert False", "-m", "pytest")


def long_run():
    with tickline.span("main"):
        mark("work", 30_000)
        with tickline.span("late"):
            time.sleep(0.3)
        mark("work", 30_000)


def test_the_time_of_dropped_spans_is_charged_to_nobody(tmp_path):
    trace = record(long_run, max_bytes=128 << 10)
    tickline.export(trace, tmp_path / "t.json")
    for source in (trace, tmp_path / "t.json"):
        (main,) = (row for row in tickline.summarize(source) if row.key == "main")
        assert main.total_ns - main.self_ns > 0.3e9
        assert "is not in the recording" in str(tickline.explain(source))


def test_a_run_whose_start_was_overwritten_has_its_true_length():
    run = Run.of(record(long_run, max_bytes=128 << 10, on_full="overwrite"))
    assert run.whole.length - run.working.length > 0.3e9


def test_a_program_that_died_in_its_imports_has_no_hotspot(tmp_path):
    write_script(tmp_path, "import time\ntime.sleep(0.3)", "heavy.py")
    said = report_of(tmp_path, "import heavy, not_installed")
    assert ("The program died" in said, "hotspot" in said) == (True, False)


LAUNCHER = """
    import os, subprocess, sys, time
    def work(): time.sleep(0.2)
    if "RANK" in os.environ:
        work()
    else:
        for rank in "01":
            environment = os.environ | {"RANK": rank, "WORLD_SIZE": "2"}
            subprocess.run([sys.executable, __file__], env=environment)
        time.sleep(0.5)
        raise RuntimeError("a rank failed")
"""


def test_a_job_whose_launcher_died_is_told_so_whether_its_ranks_are_read_apart_or_merged(tmp_path):
    report_of(tmp_path, LAUNCHER, "--capture-dir", "capture")
    sources = tmp_path / "capture", tickline.load(tmp_path / "capture")
    apart, merged = (str(tickline.explain(source)).partition("\n")[0] for source in sources)
    assert apart.startswith("2 ranks. The program died")
    assert apart == merged
