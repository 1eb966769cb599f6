"""A recording outlives any failure of its report, and no command leaves part of a file."""

import os
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import pytest

import tickline
from support.kept import advised_commands, table_of_kept, writer_among_children
from support.recording import counts, mark, python, record, write_script
from support.traces import write_rank

RUN = "-m", "tickline", "run", "--max-overhead", "off"
# Its export is larger than a pipe holds.
PROGRAM = "-c", "def work(): pass\nfor _ in range(20_000): work()"


@pytest.fixture
def place(tmp_path):
    (tmp_path / "tmp").mkdir()
    return {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path / "tmp")}}


@contextmanager
def held_in_export(place, on_hangup=signal.SIG_DFL):
    """A run whose export has begun, and cannot end until the pipe that it goes to is read."""

    def set_signals():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits SIG_IGN
        signal.signal(signal.SIGHUP, on_hangup)

    os.mkfifo(output := place["cwd"] / "out.json")
    words = [sys.executable, *RUN, "-o", output, *PROGRAM]
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True, **place}
    with subprocess.Popen(words, preexec_fn=set_signals, **options) as run:
        with open(output, "rb") as pipe:
            pipe.read(1)
            yield run, pipe


def test_after_a_full_disk_the_printed_commands_read_and_save_the_recording(tmp_path, place):
    (output := tmp_path / "a trace.json").symlink_to("/dev/full")
    result = python(*RUN, "-o", output, *PROGRAM, check=False, **place)
    assert (result.returncode, "No space left" in result.stderr) == (2, True)
    assert " 20000" in table_of_kept(result.stderr)
    output.unlink()
    subprocess.run(advised_commands(result.stderr)["export"], check=True)
    assert counts(tickline.load(output))["work (<string>:1)"] == 20_000


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_report_keeps_the_recording(place, send, number):
    with held_in_export(place) as (run, _):
        send(run.pid, number)
        said = run.communicate()[1]
    assert (run.returncode, "Traceback" in said) == (2, False)
    assert signal.strsignal(number) in said
    assert " 20000" in table_of_kept(said)


def test_under_nohup_a_hangup_leaves_the_report_alone(tmp_path, place):
    with held_in_export(place, on_hangup=signal.SIG_IGN) as (run, pipe):
        os.killpg(run.pid, signal.SIGHUP)
        pipe.read()
        assert "Saved 20," in run.communicate()[1]
    assert (run.returncode, os.listdir(tmp_path / "tmp")) == (0, [])


def test_a_report_that_is_killed_keeps_the_recording(tmp_path, place):
    with held_in_export(place) as (run, _):
        os.kill(writer_among_children(run.pid, tmp_path / "out.json"), signal.SIGKILL)
        said = run.communicate()[1]
    assert (run.returncode, "lack of memory" in said) == (2, True)
    assert " 20000" in table_of_kept(said)


def test_a_supervisor_that_is_killed_during_the_report_keeps_the_recording(place):
    with held_in_export(place) as (run, pipe):
        run.kill()
        pipe.close()
        said = run.communicate()[1]
    assert " 20000" in table_of_kept(said)


def test_with_no_memory_even_to_begin_the_report_it_says_why(place):
    source = f"""{PROGRAM[1]}
import os, resource
pages = int(open(f"/proc/{{os.getppid()}}/statm").read().split()[0])
limit = pages * resource.getpagesize() + (4 << 20)
resource.prlimit(os.getppid(), resource.RLIMIT_AS, (limit, limit))"""
    # On one core, the report's process starts only after the program, and so inherits the limit.
    one_core = {min(os.sched_getaffinity(0))}
    result = python(
        *RUN, "-c", source, preexec_fn=lambda: os.sched_setaffinity(0, one_core), **place
    )
    assert result.stderr.splitlines()[-1].startswith("tickline: ")
    assert " 20000" in table_of_kept(result.stderr)


def test_the_report_is_made_even_if_the_process_that_waited_to_make_it_was_killed(place):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("on one core, no process waits")
    source = f"""{PROGRAM[1]}
import os, signal, time
def waiting():
    siblings = open("/proc/{{0}}/task/{{0}}/children".format(os.getppid())).read().split()
    return [pid for pid in siblings if "numpy" in open(f"/proc/{{pid}}/maps").read()]
while not waiting(): time.sleep(0.01)
os.kill(int(waiting()[0]), signal.SIGKILL)"""
    result = python(*RUN, "-c", source, timeout=60, **place)
    assert "The run took" in result.stderr
    assert "tickline: " not in result.stderr


def test_a_report_that_cannot_be_printed_keeps_the_recording(tmp_path, place):
    with open("/dev/full", "w") as full:
        subprocess.run([sys.executable, *RUN, *PROGRAM], stderr=full, check=True, **place)
    (folder,) = (tmp_path / "tmp").glob("*/*")
    assert counts(tickline.load(folder))["work (<string>:1)"] == 20_000


def test_after_sigterm_the_folder_is_named_before_the_report_begins(tmp_path, place):
    source = "import os, signal; os.killpg(0, signal.SIGTERM)"
    result = python(*RUN, "-c", source, check=False, start_new_session=True, **place)
    assert f"the recording is in {tmp_path / 'tmp'}" in result.stderr.splitlines()[0]
    assert (result.returncode, os.listdir(tmp_path / "tmp")) == (-signal.SIGTERM, [])


# A command that gets a signal when it has written its file, and has not yet put it in place.
STRUCK = """
    import contextlib, os, signal, sys
    from tickline._cli.main import main
    from tickline._io import output

    number, file_system = int(sys.argv[1]), sys.argv[2]
    if file_system == "nfs":
        del os.O_TMPFILE
    write_whole = output.write_whole

    @contextlib.contextmanager
    def struck(path):
        with write_whole(path) as file:
            yield file
            signal.raise_signal(number)

    output.write_whole = struck
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    sys.exit(main(sys.argv[3:]))
"""


def can_make_unnamed_files(folder):
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        return False
    return True


@pytest.mark.parametrize(
    ("command", "number", "file_system"),
    [
        ("export TRACE -o out/t.json", signal.SIGTERM, "nfs"),
        ("export TRACE -o out/t.pftrace.gz", signal.SIGHUP, "nfs"),
        ("export TRACE -o out/t.json", signal.SIGKILL, "local"),
        ("report TRACE -o out/t.html", signal.SIGTERM, "nfs"),
        ("gate --candidate TRACE --save out/t.json", signal.SIGTERM, "nfs"),
        ("run -o out/t.json -c pass", signal.SIGKILL, "nfs"),
    ],
)
def test_no_partial_file_is_left(tmp_path, place, command, number, file_system):
    (tmp_path / "out").mkdir()
    trace = write_rank(tmp_path, 0, 10)
    words = [trace if word == "TRACE" else word for word in command.split()]
    script = write_script(tmp_path, STRUCK)
    result = python(script, int(number), file_system, *words, check=False, **place)
    expected = [2] if words[0] == "run" else [-number, 128 + number]
    assert result.returncode in expected, result.stderr
    is_unavoidable = file_system == "local" and not can_make_unnamed_files(tmp_path)
    assert len(os.listdir(tmp_path / "out")) == is_unavoidable


def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    (path := tmp_path / "trace.json").touch(0o600)
    tickline.export(record(partial(mark, "work")), path)
    assert (stat.S_IMODE(path.stat().st_mode), len(tickline.load(path))) == (0o600, 1)
