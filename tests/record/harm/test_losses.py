"""Each way in which a recording can end early, or miss a process, is recorded or noted."""

import os
import sys

import pytest

import tickline
from support.recording import counts, python, run_script, write_script
from support.traces import note_counts

# Only root can change its user. Anyone else closes the folder to themselves, to the same effect.
SHUT_OUT = "os.setuid(65534) if os.getuid() == 0 else os.chmod({folder!r}, 0)"
FORK = """
if (pid := os.fork()) == 0:
    with tickline.span("child"):
        pass
    os._exit(0)
os.waitpid(pid, 0)
"""


def messages(trace):
    return {note.code: note.message for note in trace.notes}


def test_a_child_that_cannot_open_its_file_is_noted_with_the_cause(tmp_path):
    start = "import os, tickline\ntickline.profile(capture_dir='capture').start()\n"
    result = run_script(tmp_path, start + SHUT_OUT.format(folder="capture") + FORK * 2)
    (tmp_path / "capture").chmod(0o700)
    trace = tickline.load(tmp_path / "capture")
    assert (result.stderr, note_counts(trace)["children_lost"]) == ("", 2)
    assert "Permission denied" in messages(trace)["children_lost"]


def test_run_records_workers_that_have_changed_their_user(tmp_path):
    source = "import os, tickline\nos.getuid() or os.setuid(65534)" + FORK
    python("-m", "tickline", "run", "-o", tmp_path / "trace.json", write_script(tmp_path, source))
    trace = tickline.load(tmp_path / "trace.json")
    assert (counts(trace)["child"], trace.notes) == (1, [])


def test_a_folder_under_a_closed_one_is_not_taken_for_empty(tmp_path):
    (tmp_path / "closed/capture").mkdir(parents=True)
    (tmp_path / "closed").chmod(0o700)
    source = f"""
        import os
        from tickline._record.capture_files import capture_files
        {SHUT_OUT.format(folder="closed")}
        capture_files("closed/capture")
    """
    errors = run_script(tmp_path, source, check=False).stderr
    (tmp_path / "closed").chmod(0o700)
    assert "PermissionError" in errors


def test_a_process_that_replaces_itself_is_noted_unless_that_failed(tmp_path):
    source = """
        import os, sys, tickline
        tickline.profile(capture_dir="capture").start()
        try:
            os.execvp("no-such-program", ["no-such-program"])
        except FileNotFoundError:
            print(*(note.code for note in tickline.load("capture").notes), flush=True)
        assert os.execve in os.supports_fd
        os.execlp("echo", "echo", "replaced")
    """
    assert run_script(tmp_path, source).stdout == "still_recording\nreplaced\n"
    assert note_counts(tickline.load(tmp_path / "capture")) == {
        "incomplete": 1,
        "replaced_itself": 1,
    }


def test_a_childs_subprocess_that_records_nothing_is_counted(tmp_path):
    inner = "import subprocess, sys; subprocess.run([sys.executable, '-I', '-c', ''])"
    source = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {inner!r}])"
    python("-m", "tickline", "run", "-o", tmp_path / "trace.json", "-c", source)
    assert note_counts(tickline.load(tmp_path / "trace.json")) == {"unrecorded_children": 1}


def test_a_child_that_outlives_the_program_is_noted(tmp_path):
    receive, send = os.pipe()
    source = "import os\nif os.fork() == 0:\n    os.closerange(1, 3); os.read(0, 1)"
    source += "\nelse:\n    import time; time.sleep(0.5)"
    try:
        report = python("-m", "tickline", "run", "-c", source, stdin=receive).stderr
    finally:
        os.close(send)
        os.close(receive)
    assert "child processes were still running when the program ended" in report


if sys.version_info < (3, 12):
    BORROWINGS = [
        "ours = sys.getprofile(); sys.setprofile(None); work(); sys.setprofile(ours)",
        "cProfile.run('work()', os.devnull)",
        "t = threading.Thread(target=cProfile.run, args=['1', os.devnull]); t.start(); t.join()",
    ]
else:
    BORROWINGS = ["sys.monitoring.set_events(4, 0)", "sys.monitoring.free_tool_id(4)"]


@pytest.mark.parametrize("borrowing", BORROWINGS)
def test_another_tool_that_took_the_hook_for_a_while_is_noted(tmp_path, borrowing):
    source = f"""
        import cProfile, os, sys, threading, tickline
        def work(): pass
        with tickline.profile(calls="own", capture_dir="capture"):
            {borrowing}
            work()
    """
    run_script(tmp_path, source)
    assert "another" in messages(tickline.load(tmp_path / "capture"))["calls_untraced"]
