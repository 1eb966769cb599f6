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


def test_what_torch_allocates_is_measured_for_exact_checks(gate, tmp_path):
    pytest.importorskip("torch", reason="needs torch; make test-all installs it")
    source = """
        import sys, tickline, torch
        with tickline.span("step"):
            torch.empty(int(sys.argv[1]), dtype=torch.uint8)
    """
    write_script(tmp_path, source)
    rules = Rules(exact_bytes=["step"], max_time=600 * 10**9)
    totals, _ = Command(["program.py", "4096"]).run("none", rules)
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
    monkeypatch.setattr("tickline._gate.command._GRACE_SECONDS", 0)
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
