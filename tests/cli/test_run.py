import os
import signal
import subprocess
import sys
import sysconfig
import time
import zipfile
from pathlib import Path

import pytest

import tickline
from support.folders import EXAMPLES
from support.recording import python, write_script
from support.traces import strict_json

RUN = ("-m", "tickline", "run")

SURROUNDINGS = """
    import atexit, sys, threading, time
    print(__name__, sys.argv, sys.path[0], __file__, __spec__ and __spec__.name, sorted(globals()))
    print(input(), "numpy" in sys.modules)
    atexit.register(lambda: print("at exit", sys.modules["__main__"].__dict__ is globals()))
    threading.Thread(target=lambda: (time.sleep(0.05), print("late thread"))).start()
"""

RECORD_THEN = """
    import ctypes, os, signal, sys, time, tickline
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
    for _ in range(1000):
        with tickline.span("work"):
            pass
    with tickline.span("ending"):
        {ending}
"""


@pytest.fixture
def scratch(tmp_path):
    """The program's temporary folder, which must be left empty."""
    folder = tmp_path / "tmp"
    folder.mkdir()
    yield folder
    deadline = time.monotonic() + 10
    while os.listdir(folder) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert os.listdir(folder) == []


@pytest.fixture
def run(tmp_path, scratch):
    def run(*words, **options):
        return python(*RUN, *words, cwd=tmp_path, env={"TMPDIR": scratch}, check=False, **options)

    return run


def span_names(path):
    events = strict_json(path.read_bytes())["traceEvents"]
    return [e["name"] for e in events if e["ph"] == "X" and e["cat"] != "sampled_state"]


@pytest.mark.parametrize(
    "words",
    [["app/program.py"], ["-m", "app.program"], ["app"], ["app.zip"]],
    ids=" ".join,
)
def test_a_program_finds_what_python_would_give_it(run, tmp_path, words):
    script = write_script(tmp_path, SURROUNDINGS, "app/program.py")
    write_script(tmp_path, SURROUNDINGS, "app/__main__.py")
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.write(script, "__main__.py")
    words = [*words, "-o", "x", "--help", "--", "-m", "two words"]
    ours, plain = run(*words, input="typed\n"), python(*words, cwd=tmp_path, input="typed\n")
    assert (ours.returncode, ours.stdout) == (0, plain.stdout), ours.stderr
    assert sorted(os.listdir(tmp_path)) == ["app", "app.zip", "tmp"]


@pytest.mark.parametrize(
    ("ending", "status", "finished"),
    [
        ("pass", 0, True),
        ("sys.exit(7)", 7, True),
        ("sys.exit('message')", 1, True),
        ("raise KeyError('lost')", 1, True),
        ("signal.raise_signal(signal.SIGINT)", -signal.SIGINT, True),
        ("signal.raise_signal(signal.SIGTERM)", -signal.SIGTERM, False),
        ("signal.raise_signal(signal.SIGKILL)", -signal.SIGKILL, False),
        ("ctypes.string_at(0)", -signal.SIGSEGV, False),
        ("os._exit(5)", 5, False),
    ],
)
def test_the_report_and_the_status_survive_any_ending(run, tmp_path, ending, status, finished):
    script = write_script(tmp_path, RECORD_THEN.format(ending=ending))
    result = run("--tables", "--calls", "none", "-o", "trace.json", script)
    assert (result.returncode, result.stdout) == (status, "")
    assert span_names(tmp_path / "trace.json") == ["work"] * 1000 + ["ending"]
    assert "Self CPU time total" in result.stderr
    assert ("MainThread was in ending" in result.stderr) != finished


@pytest.mark.parametrize("source", ["def f():\n    1 / 0\nf()\n", "def f(:\n"])
def test_a_traceback_is_the_programs_own(run, tmp_path, source):
    script = write_script(tmp_path, source)
    assert run(script).stderr.startswith(python(script, check=False).stderr)


@pytest.fixture
def waiting(tmp_path, scratch):
    """A run whose program prints each SIGINT that it gets, and ends when its input does."""
    # If a signal comes just before a blocking call, Python runs its handler only after that call.
    # So the program waits in short turns. A handler also must not re-enter a buffered `print`.
    ending = (
        "import itertools, select; "
        "signal.signal(signal.SIGINT, lambda *_: os.write(1, b'interrupted\\n')); "
        "os.write(1, b'ready\\n'); "
        "any(select.select([0], [], [], 0.05)[0] for _ in itertools.count())"
    )
    command = [
        sys.executable,
        *RUN,
        "--tables",
        write_script(tmp_path, RECORD_THEN.format(ending=ending)),
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    env = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(command, text=True, env=env, start_new_session=True, **pipes) as process:
        process.stdout.readline()
        yield process
        process.kill()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_the_program_gets_a_signal_once_however_it_was_sent(waiting, send):
    send(waiting.pid, signal.SIGINT)
    assert waiting.stdout.readline() == "interrupted\n"
    time.sleep(0.2)  # for a second one to arrive, if it were going to
    output, report = waiting.communicate()
    assert (waiting.returncode, output) == (0, "")
    assert "work" in report


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_sigterm_from_outside_still_gives_the_report(waiting, send):
    send(waiting.pid, signal.SIGTERM)
    assert waiting.wait(60) == -signal.SIGTERM
    assert "1000" in waiting.stderr.read()


def test_killing_the_command_ends_the_program_too(waiting):
    waiting.kill()
    assert waiting.stdout.read() == ""  # the pipe ends only once the program has closed it


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "name a script"),
        (["-m"], "name a script"),
        (["missing.py"], "cannot run missing.py: No such file"),
        (["-m", "no_such_module"], "no module named"),
        (["-o", "trace.txt", "program.py"], "trace.txt"),
        (["-o", "missing/trace.json", "program.py"], "folder does not exist"),
        (["--capture-dir", "program.py/x", "program.py"], "cannot record into"),
        (["--calls", "some", "program.py"], "invalid choice"),
    ],
)
def test_bad_usage_is_one_line_and_runs_nothing(run, tmp_path, words, complaint):
    write_script(tmp_path, "print('ran')")
    result = run(*words)
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr
    assert result.stderr.count("\n") == 1


def test_the_example_shows_its_time_its_queue_and_its_copies(run):
    result = run("--tables", EXAMPLES / "archive_files.py", Path(os.__file__).with_name("email"))
    assert result.returncode == 0, result.stderr
    for heading in ("compress", "Self CPU time total", "archiver", "Peak depth", "FileToHost"):
        assert heading in result.stderr


def test_an_installed_command_runs_by_name_and_the_report_says_how_to_see_inside_it(tmp_path):
    write_script(
        tmp_path,
        "#!/usr/bin/python3\nimport sys, time; time.sleep(0.2); print(sys.argv[1:])",
        "bin/tool",
    ).chmod(0o755)
    write_script(tmp_path, "#!/bin/sh\necho shell", "bin/other").chmod(0o755)
    options = {"cwd": tmp_path, "env": {"PATH": tmp_path / "bin"}, "check": False}
    tool = python("-m", "tickline", "run", "--tables", "tool", "-x", **options)
    assert (tool.returncode, tool.stdout) == (0, "['-x']\n")
    assert "<module> (./tool:1)" in tool.stderr
    assert "includes the libraries that were called; --calls all" in tool.stderr
    other = python("-m", "tickline", "run", "other", **options)
    assert (other.returncode, "is not a Python script" in other.stderr) == (2, True)


@pytest.mark.parametrize("file", ["app.wsgi", "tool-3.11"])
def test_a_script_with_any_suffix_is_the_programs_own_code(run, tmp_path, file):
    report = run("--tables", write_script(tmp_path, "pass", file)).stderr
    assert f"<module> (./{file}:1)" in report
    assert "all library code" not in report


def test_a_program_that_is_all_library_code_is_not_passed_off_as_its_garbage_collections(tmp_path):
    # The command's own script is no library, and an exit unwinds through it.
    command = Path(sysconfig.get_path("scripts"), "tickline")
    for start in (["-m", "tickline"], [command]):
        assert (
            "all library code"
            in python(*start, "run", "--tables", "-m", "pytest", "--version").stderr
        )
    saved = tmp_path / "pydoc.json"
    traced = python("-m", "tickline", "run", "--calls", "all", "-o", saved, "-m", "pydoc", "json")
    assert "--calls all" not in traced.stderr
    # Which rows are printed depends on the timing, but what is saved does not.
    assert "cli (pydoc.py:" in saved.read_text()


def test_own_code_in_a_file_of_any_name_is_not_taken_for_library_code(run, tmp_path):
    source = "def work(): sum(range(3_000_000))\nwork()"
    said = run(write_script(tmp_path, source, "tool.py3")).stderr
    assert "work (" in said
    assert "all library code" not in said


def test_an_import_is_a_span_that_holds_what_a_library_imports_for_itself(run, tmp_path):
    write_script(tmp_path, "import colorsys", "helper.py")
    result = run("-o", "trace.json", write_script(tmp_path, "import helper, http.client"))
    rows = tickline.summarize(tmp_path / "trace.json")
    imports = {row.key for row in rows if row.key.startswith("import ")}
    assert imports == {"import helper", "import colorsys", "import http.client"}
    assert ". hotspot" in result.stderr


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("trace.json.gz", "trace.rank1.json.gz"),
        ("run2.json", "run2.rank1.json"),
        ("trace-1.json", "trace-1.json"),
    ],
)
def test_ranks_never_share_an_output_file(tmp_path, given, written):
    python(*RUN, "-o", given, "-c", "pass", cwd=tmp_path, env={"RANK": 1, "WORLD_SIZE": 2})
    assert [path.name for path in tmp_path.iterdir()] == [written]


def test_a_tickline_on_pythonpath_records_the_program_although_another_is_installed(tmp_path):
    (folder := tmp_path / "path").mkdir()
    (folder / "tickline").symlink_to(Path(tickline.__file__).parent)
    program = "import tickline; print(tickline.__file__)"
    result = python("-m", "tickline", "run", "-c", program, env={"PYTHONPATH": folder})
    assert result.stdout.startswith(str(folder))
