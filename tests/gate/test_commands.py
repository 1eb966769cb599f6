"""Real programs. Verdicts rest on counts, or on a ratio that no load could hide."""

import os
import subprocess
from pathlib import Path

import pytest

from support.recording import python, write_script
from tickline._gate.command import Command
from tickline._gate.rules import Rules

COUNTING = """
    import sys, tickline
    def helper(): pass
    print("not part of the report")
    with tickline.span("step"):
        for _ in range(int(sys.argv[1])):
            helper()
"""
EXACT = "--threshold", "off", "--exact-count"


def git(*arguments):
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.invalid"
    return subprocess.check_output(["git", *identity, *arguments], text=True)


def test_an_unmarked_script_fails_with_its_slow_function_named(gate, tmp_path):
    source = """
        import sys, time
        def wait(): time.sleep(float(sys.argv[1]))
        wait()
    """
    write_script(tmp_path, source, "my script.py")
    answer = gate("'my script.py' 0.02", "python 'my script.py' 0.2", "--max-time", "300")
    assert answer.status == 1
    assert answer.json["culprits"][0]["name"] == "wait (my script.py)"


def test_a_plain_functions_calls_are_gated_against_a_saved_baseline(gate, tmp_path):
    write_script(tmp_path, COUNTING)
    assert gate(None, "-m program 3", "--save", "base.json", *EXACT, "helper").status == 0
    answer = gate("base.json", "program.py 4", *EXACT, "helper")
    (check,) = answer.json["checks"]
    assert (answer.status, check["baseline"], check["candidate"]) == (1, 3, 4)
    Path("base.json").write_text(Path("base.json").read_text().replace('"cpu": "', '"cpu": "x'))
    assert gate("base.json", "program.py 3").codes == ["other_machine"]


@pytest.mark.parametrize("name", ["fetch", "rows", "stream", "marked rows"])
def test_a_count_is_of_calls_and_not_of_resumptions(gate, tmp_path, name):
    source = """
        import asyncio, sys, tickline
        calls, pauses = map(int, sys.argv[1:])
        async def fetch():
            for _ in range(pauses): await asyncio.sleep(0)
        def rows(): yield from range(pauses)
        async def stream():
            for row in range(pauses): yield row
        @tickline.span("marked rows")
        def other_rows(): yield from range(pauses)
        async def main():
            for _ in range(calls):
                await fetch(), [*rows()], [*other_rows()], [row async for row in stream()]
        asyncio.run(main())
    """
    write_script(tmp_path, source)
    answer = gate("program.py 1 20", "program.py 5 1", *EXACT, name)
    (check,) = answer.json["checks"]
    assert (answer.status, check["baseline"], check["candidate"]) == (1, 1, 5)


def test_a_program_that_freezes_the_clocks_is_timed_all_the_same(tmp_path, gate):
    source = """
        import time
        time.sleep(0.05)
        time.perf_counter_ns = time.monotonic_ns = time.time_ns = lambda: 0
    """
    write_script(tmp_path, source)
    assert Command(["program.py"]).run("none", Rules(), 600 * 10**9)[1] >= 50_000_000


def test_what_torch_allocates_is_measured_for_exact_checks(gate, tmp_path):
    pytest.importorskip("torch", reason="needs torch; make test-all installs it")
    source = """
        import sys, tickline, torch
        with tickline.span("step"):
            torch.empty(int(sys.argv[1]), dtype=torch.uint8)
    """
    write_script(tmp_path, source)
    rules = Rules(exact_bytes=["step"])
    totals, _ = Command(["program.py", "4096"]).run("none", rules, 600 * 10**9)
    assert totals.names["step"].allocated_bytes == 4096


@pytest.mark.parametrize(
    ("source", "code", "cause"),
    [
        ("raise KeyError('oops')", "command_failed", "exit status 1: KeyError: 'oops'"),
        ("import os; os.kill(os.getpid(), 9)", "command_failed", "signal 9"),
        ("import os; os._exit(0)", "incomplete", "os._exit"),
        ("import time; time.sleep(0.01)", "empty", "has no spans"),
    ],
)
def test_a_candidate_that_does_not_do_its_work_cannot_pass(gate, tmp_path, source, code, cause):
    write_script(tmp_path, COUNTING)
    write_script(tmp_path, source, "broken.py")
    answer = gate("program.py 1", "broken.py")
    assert (answer.status, answer.codes) == (2, [code])
    assert cause in answer.err


def test_a_program_that_hangs_is_ended(gate, tmp_path, monkeypatch):
    monkeypatch.setattr("tickline._gate.rounds._GRACE_NS", 0)
    write_script(tmp_path, "import time; time.sleep(600)")
    assert gate("program.py", "program.py", "--max-time", "0.3").codes == ["command_hung"]


@pytest.fixture
def repository(gate, tmp_path):
    """A package whose uncommitted version makes one more call."""
    source = "import tickline\nfor _ in range({}):\n    with tickline.span('step'): pass"
    write_script(tmp_path, source.format(1), "src/library/__init__.py")
    write_script(tmp_path, "__pycache__", ".gitignore")
    write_script(tmp_path, "import library", "bench/program.py")
    write_script(tmp_path, f"import sys; sys.path += [{str(tmp_path / 'src')!r}]; import library")
    git("init", "--quiet")
    git("add", ".")
    git("commit", "--quiet", "--no-gpg-sign", "--message", "Start")
    write_script(tmp_path, source.format(2), "src/library/__init__.py")
    state = git("status", "--porcelain"), git("worktree", "list"), git("diff")
    yield tmp_path
    assert (git("status", "--porcelain"), git("worktree", "list"), git("diff")) == state


def test_against_runs_the_revisions_own_code_and_leaves_the_checkout_alone(repository):
    path = os.pathsep.join([str(repository / "src"), os.environ.get("PYTHONPATH", "")])
    flags = "--against", "HEAD", "--candidate", "program.py", *EXACT, "step"
    options = {"env": {"PYTHONPATH": path}, "cwd": repository / "bench", "check": False}
    result = python("-m", "tickline", "gate", *flags, **options)
    assert result.returncode == 1, result.stderr
    assert result.stdout.splitlines()[-1].split()[:4] == ["step", "calls", "1", "2"]


def test_a_baseline_that_imports_the_candidates_code_is_refused(gate, repository):
    assert gate(None, "program.py", "--against", "HEAD").codes == ["wrong_revision"]


def test_an_unknown_revision_is_refused(gate, repository):
    assert "no commit 'nope'" in gate(None, "program.py", "--against", "nope").err


@pytest.fixture
def committed(gate, tmp_path):
    source = COUNTING.replace("int(sys.argv[1])", "len(sys.argv) + os.path.exists('more')")
    write_script(tmp_path, source.replace("import sys", "import os, sys"))
    git("init", "--quiet")
    git("add", ".")
    git("commit", "--quiet", "--no-gpg-sign", "--message", "Start")
    return lambda baseline=None, revision="HEAD": gate(
        baseline, "program.py", "--against", revision, *EXACT, "helper"
    )


def test_a_checkout_cannot_be_compared_with_its_own_commit(committed):
    assert committed().codes == committed("python ./program.py").codes == ["same_commit"]
    Path("output.log").touch()
    assert (committed().status, committed().codes) == (2, ["same_commit"])


def test_what_differs_from_the_commit_is_still_compared(committed):
    assert committed("program.py extra").status == 0
    git("commit", "--quiet", "--no-gpg-sign", "--allow-empty", "--message", "Next")
    assert committed(revision="HEAD~").status == 0
    Path("more").touch()
    assert committed().status == 1


def test_a_baseline_that_imports_an_installed_copy_of_a_module_is_refused(gate, repository):
    write_script(repository, "", "installed/site-packages/program.py")
    write_script(repository, "*", "installed/.gitignore")
    installed = str(repository / "installed/site-packages")
    source = f"import sys; sys.path.insert(0, {installed!r}); import program"
    script = write_script(repository, source, "installed/bench.py")
    assert gate(None, script, "--against", "HEAD").codes == ["wrong_revision"]
