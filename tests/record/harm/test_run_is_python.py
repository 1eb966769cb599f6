"""A program cannot tell `tickline run` from `python`."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import tickline
from support.recording import counts, python, write_script
from support.traces import note_counts

RUN = ["-m", "tickline", "run"]

SURROUNDINGS = """
import sys
hidden = {"resource", "token", "json", "inspect", "argparse", "sitecustomize"} & set(sys.modules)
print(sys.argv, sys.path, sys.flags, sys.warnoptions, sys._xoptions, sys.stdout.line_buffering)
print(sys.executable, sys.stdout.encoding, sorted(globals()))
if not sys.flags.ignore_environment:
    print(hidden, sys.orig_argv, sys._getframe().f_back and sys._getframe().f_back.f_code.co_name)
"""


@pytest.mark.parametrize("flags", [[], ["-u", "-X", "dev", "-Wdefault"], ["-P"], ["-I"]], ids=str)
@pytest.mark.parametrize("words", [["program.py"], ["-c", SURROUNDINGS], ["-"]], ids=lambda w: w[0])
def test_sys_is_the_same(tmp_path, flags, words):
    write_script(tmp_path, SURROUNDINGS)
    words = [*words, "-o", "--", "two words"]
    options = {"cwd": tmp_path, "input": SURROUNDINGS, "env": {"LC_ALL": "", "LANG": "C"}}
    plain, ours = (python(*flags, *start, *words, **options) for start in ([], RUN))
    assert ours.stdout == plain.stdout


@pytest.mark.parametrize("flags", [[], ["-E"]], ids=str)
def test_the_programs_own_modules_win_in_it_and_in_its_subprocesses(tmp_path, flags):
    names = ["resource", "token", "json", "argparse", "typing", "select"]
    for name in names:
        write_script(tmp_path, f"print('own {name}')", f"app/{name}.py")
    write_script(tmp_path, "print('own sysconfig')", "later/sysconfig.py")
    source = f"""
        import os, sys
        import {", ".join(names)}
        if not sys.flags.ignore_environment:
            sys.path.insert(0, "../later")
            import sysconfig
            sys.stdout.flush()
            if len(sys.argv) == 1:
                os.system(f"{{sys.executable}} program.py child")
    """
    write_script(tmp_path / "app", source)
    plain, ours = (python(*flags, *s, "program.py", cwd=tmp_path / "app") for s in ([], RUN))
    assert "own token" in ours.stdout
    assert (ours.stdout, "The run took" in ours.stderr) == (plain.stdout, True)


def start(tmp_path, source, **options):
    """Returns once the program has printed a line."""
    command = [sys.executable, *RUN, write_script(tmp_path, source)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen(command, text=True, process_group=0, **pipes | options)
    return process, process.stdout.readline()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_every_signal_that_can_be_caught_arrives_once(tmp_path, send):
    source = """
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        print(flush=True)
        while sent := signal.sigtimedwait(signal.valid_signals(), 60):
            print(sent.si_signo, flush=True)
    """
    *numbers, last = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
    process, _ = start(tmp_path, source)
    with process:
        try:
            for number in numbers:
                send(process.pid, number)
                assert process.stdout.readline() == f"{number:d}\n"
                os.kill(process.pid, last)  # a second copy would be passed on before this one
                assert process.stdout.readline() == f"{last:d}\n"
        finally:
            process.kill()


def until_state(pid, states):
    deadline = time.monotonic() + 60
    while Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in states:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("continued", ["group", "command", "program"])
def test_the_command_stops_and_continues_with_the_program(tmp_path, continued):
    source = """
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        print(os.getpid(), flush=True)
        for _ in range(2):
            signal.sigwait([signal.SIGUSR1])
            print("running", flush=True)
    """
    process, pid = start(tmp_path, source)
    with process:
        try:
            for send in (os.killpg, os.kill):
                send(process.pid, signal.SIGTSTP)
                until_state(int(pid), "T")
                until_state(process.pid, "T")
                targets = {"group": -process.pid, "command": process.pid, "program": int(pid)}
                os.kill(targets[continued], signal.SIGCONT)
                # The command passes this on only while it is running.
                os.kill(process.pid, signal.SIGUSR1)
                assert process.stdout.readline() == "running\n"
            process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 0


def test_a_signal_for_the_programs_parent_goes_to_the_commands(tmp_path):
    source = f"""
        import signal, subprocess, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        ready = "import os, signal, sys; os.kill(os.getppid(), signal.SIGUSR1); sys.stdin.read()"
        command = [sys.executable, *{RUN}, "-c", ready]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as server:
            print(signal.sigtimedwait([signal.SIGUSR1], 60).si_pid == server.pid)
    """
    assert python(write_script(tmp_path, source)).stdout == "True\n"


@pytest.mark.parametrize("closing", [">&-", "2>&-", "<&-", "<&- >&- 2>&-", "2> /dev/full"])
def test_closed_streams_are_as_under_python_and_the_trace_is_saved(tmp_path, closing):
    source = """
        import os, sys
        streams = [stream is None for stream in (sys.stdin, sys.stdout, sys.stderr)]
        with open("seen.txt", "a") as file:
            print(streams, file.fileno(), file=file)
        print("output")
        sys.exit(3)
    """
    write_script(tmp_path, source)
    plain, ours = (
        subprocess.run(
            ["bash", "-c", f'"$@" program.py {closing}', "-", sys.executable, *words],
            cwd=tmp_path,
            capture_output=True,
        )
        for words in ([], [*RUN, "-o", "trace.json"])
    )
    assert (ours.returncode, ours.stdout) == (plain.returncode, plain.stdout)
    first, second = (tmp_path / "seen.txt").read_text().splitlines()
    assert (first, len(tickline.load(tmp_path / "trace.json")) > 0) == (second, True)


def test_a_pipe_ends_when_the_program_closes_it(tmp_path):
    receive, send = os.pipe()
    source = f"import os; print(flush=True); os.close(1); os.close({send}); os.read(0, 1)"
    process, _ = start(tmp_path, source, pass_fds=[send])
    with process, open(receive) as extra:
        os.close(send)
        assert (process.stdout.read(), extra.read(), process.poll()) == ("", "", None)
        process.stdin.close()
        process.stderr.close()  # so the report goes to a broken pipe
    assert process.returncode == 0


@pytest.mark.parametrize(("own", "expected"), [(0, 2), (5, 5)])
def test_an_output_that_cannot_be_written_fails_only_a_program_that_succeeded(
    tmp_path, own, expected
):
    (tmp_path / "out").mkdir()
    words = "-o", "out/trace.json", "-c", f"import os; os.rmdir('out'); raise SystemExit({own})"
    result = python(*RUN, *words, cwd=tmp_path, env={"TMPDIR": tmp_path}, check=False)
    assert (result.returncode, "The run took" in result.stderr) == (expected, True)
    assert "cannot write" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(("ending", "has_report"), [("", True), ("os._exit(0)", False)])
def test_a_cleaner_of_temporary_folders_does_not_change_the_status(tmp_path, ending, has_report):
    source = f"import os, shutil; shutil.rmtree(os.environ['TMPDIR']); {ending}"
    (scratch := tmp_path / "tmp").mkdir()
    report = python(*RUN, "-c", source, env={"TMPDIR": scratch}).stderr
    assert ("The run took" in report, "was removed" in report) == (has_report, True)


def test_a_program_with_a_profile_of_its_own_gets_its_results(tmp_path):
    source = """
        import tickline
        def mark(name):
            with tickline.span(name):
                pass
        mark("before")
        with tickline.profile(schedule=tickline.schedule(wait=0, warmup=1, active=1)) as own:
            for name in ("between", "inside") * 2:
                mark(name)
                own.step()
        mark("after")
        print(sorted(row.key for row in own.key_averages()))
    """
    result = python(*RUN, "-o", tmp_path / "trace.json", write_script(tmp_path, source))
    assert result.stdout == "['ProfilerStep*', 'inside']\n"
    trace = tickline.load(tmp_path / "trace.json")
    assert [counts(trace).get(x) for x in ("before", "between", "inside", "after")] == [
        1,
        2,
        None,
        1,
    ]
    assert note_counts(trace)["own_profile"] == 2
