"""`tickline attach`, on processes that these tests start."""

import contextlib
import http.client
import io
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import pytest

import tickline
from support.kept import table_of_kept, writer_among_children
from support.recording import counts, python, spans, write_script
from tickline._cli.attach.remote_folder import RemoteFolder
from tickline._cli.run.report import Report

ATTACH = sys.executable, "-m", "tickline", "attach"

# It answers each line of input with the value of that expression.
PROGRAM = """
    import os, sys, threading, time
    import tickline
    from tickline import _recorder

    def tick():
        time.sleep(0.005)

    def serve_forever():
        while True:
            tick()

    def stuck():
        threading.Event().wait()

    def state():
        hooks = sys.getprofile(), threading.Condition.wait, threading.Thread.join
        tools = [sys.monitoring.get_tool(x) for x in range(6)] if hasattr(sys, "monitoring") else 0
        threads = [thread.name for thread in threading.enumerate()]
        return hooks, tools, threads, dict(os.environ), _recorder.active()

    {setup}
    for target in (serve_forever, stuck):
        threading.Thread(target=target, name=target.__name__, daemon=True).start()
    print("ready", flush=True)
    for line in sys.stdin:
        print(repr(eval(line)), flush=True)
"""


class Target(subprocess.Popen):
    def ask(self, expression):
        print(expression, file=self.stdin, flush=True)
        return self.stdout.readline().strip()

    def wait_until(self, expression):
        deadline = time.monotonic() + 60
        while self.ask(expression) != "True":
            assert time.monotonic() < deadline, expression
            time.sleep(0.02)


@pytest.fixture
def start(tmp_path):
    (tmp_path / "temporary").mkdir()
    with contextlib.ExitStack() as stack:

        def start(setup="tickline.listen()", source=PROGRAM):
            script = write_script(tmp_path, source.replace("{setup}", setup))
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            env = os.environ | {"TMPDIR": str(tmp_path / "temporary")}
            target = Target(
                [sys.executable, script], text=True, env=env, start_new_session=True, **pipes
            )
            stack.enter_context(target)
            stack.callback(kill_group, target)
            assert target.stdout.readline() == "ready\n", target.stderr.read()
            return target

        yield start


def kill_group(target):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(target.pid, signal.SIGKILL)


def attach(target, *options, duration="500ms", check=True):
    return python(*ATTACH[1:], target.pid, "--duration", duration, *options, check=check)


@contextlib.contextmanager
def attached(target, *options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    words = [*ATTACH, str(target.pid), "--duration", "300s", *options]
    # A background job inherits SIG_IGN.
    with_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(words, preexec_fn=with_ctrl_c, **pipes) as command:
        try:
            while "Recording process" not in (line := command.stderr.readline()):
                assert line
            time.sleep(0.2)
            yield command
        finally:
            command.kill()


def bare_counts(path):
    return {name.partition(" (")[0]: n for name, n in counts(tickline.load(path)).items()}


def test_a_process_is_recorded_and_left_as_it_was(start, tmp_path):
    target = start()
    before = target.ask("state()")
    for _ in range(2):
        result = attach(target, "-o", tmp_path / "t.json")
        assert "stuck: " in result.stdout
        assert " in tick (" in result.stdout.partition("The heaviest work is")[2]
        found = bare_counts(tmp_path / "t.json")
        assert found["tick"] > 3
        assert (found["serve_forever"], found["stuck"], found["<module>"]) == (1, 1, 1)
        assert target.ask("state()") == before
    rows = {row.key.partition(" (")[0]: row for row in tickline.summarize(tmp_path / "t.json")}
    assert rows["serve_forever"].self_ns == rows["serve_forever"].total_ns - rows["tick"].total_ns
    assert not os.listdir(tmp_path / "temporary")
    assert (target.communicate()[1], target.returncode) == ("", 0)


def test_a_thread_that_starts_meanwhile_has_no_time_from_before_that(start, tmp_path):
    target = start()
    with attached(target, "--calls", "all", "-o", str(tmp_path / "t.json")) as command:
        target.ask("tickline.span('before')(tick)()")
        target.ask("(late := threading.Thread(target=tick, name='late')).start() or late.join()")
        command.send_signal(signal.SIGINT)
        command.communicate(timeout=60)
    found = spans(tickline.load(tmp_path / "t.json"))
    (before,) = [each["start_ns"] for each in found if each["name"] == "before"]
    assert min(each["start_ns"] for each in found if each["track"] == "late") > before


def test_listening_opens_no_port_and_no_thread_that_python_lists(start):
    target = start("tickline.listen(); tickline.listen()")
    assert target.ask("threading.active_count()") == "3"
    links = [os.readlink(x.path) for x in os.scandir(f"/proc/{target.pid}/fd")]
    (inode,) = (link[8:-1] for link in links if link.startswith("socket:"))
    with open("/proc/net/unix") as file:
        assert any(inode in line.split() for line in file)


def test_workers_that_were_forked_earlier_are_recorded(start, tmp_path):
    target = start("tickline.listen(); os.fork() or serve_forever()")
    attach(target, "-o", tmp_path / "t.json", duration="1s")
    frame = tickline.load(tmp_path / "t.json").to_pandas()
    assert frame[frame.name.str.startswith("tick ")].pid.nunique() == 2


def test_it_still_listens_after_the_program_has_closed_every_descriptor(start):
    target = start("tickline.listen(); time.sleep(0.2); os.closerange(3, 2000)")
    for _ in range(2):
        assert "tick (" in attach(target).stdout


def test_the_process_stops_recording_when_attach_is_killed(start, tmp_path):
    target = start()
    with attached(target) as command:
        assert "already has a profile" in attach(target, check=False).stderr
        assert target.ask("_recorder.active() is None") == "False"
        command.kill()
    target.wait_until("_recorder.active() is None and not os.listdir(os.environ['TMPDIR'])")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_reports_early(start, number):
    with attached(start()) as command:
        command.send_signal(number)
        assert ("tick (" in command.communicate(timeout=60)[0], command.returncode) == (True, 0)


@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), 9)", "sys.exit()"])
def test_a_process_that_ends_meanwhile_is_reported_up_to_then(start, tmp_path, ending):
    target = start()
    with attached(target) as command:
        target.ask(ending)
        output, errors = command.communicate(timeout=60)
    assert ("has ended" in errors, "tick (" in output, command.returncode) == (True, True, 0)
    assert not os.listdir(tmp_path / "temporary")
    assert target.stderr.read() == ""


BUSY = "tickline.listen(); spans = lambda: [tickline.span('work').__enter__() for _ in range(5000)]"


@contextlib.contextmanager
def held_in_export(target, output):
    """An `attach` whose export has begun, and cannot end until its pipe is read."""
    os.mkfifo(output)
    with attached(target, "-o", output) as command:
        target.ask("len(spans())")
        command.send_signal(signal.SIGINT)
        with open(output, "rb") as pipe:
            pipe.read(1)
            yield command, pipe


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_report_that_is_cut_short_keeps_the_recording(start, tmp_path, number):
    target, output = start(BUSY), tmp_path / "t.json"
    with held_in_export(target, output) as (command, _):
        is_killed = number == signal.SIGKILL
        os.kill(writer_among_children(command.pid, output) if is_killed else command.pid, number)
        said = command.communicate(timeout=60)[1]
    assert (target.communicate()[1], command.returncode) == ("", 2)
    assert " 5000" in table_of_kept(said)


def test_a_full_disk_keeps_the_recording(start, tmp_path):
    (tmp_path / "t.json").symlink_to("/dev/full")
    result = attach(start(), "-o", tmp_path / "t.json", check=False)
    assert (result.returncode, "serve_forever (" in table_of_kept(result.stderr)) == (2, True)


def test_a_process_that_ends_during_the_report_leaves_no_folder(start, tmp_path):
    target = start(BUSY)
    with held_in_export(target, tmp_path / "t.json") as (command, pipe):
        target.communicate()
        pipe.read()
        command.communicate(timeout=60)
    assert (command.returncode, os.listdir(tmp_path / "temporary")) == (0, [])


def test_a_folder_that_only_the_process_can_see_is_brought_here(start, tmp_path, monkeypatch):
    target = start()
    (theirs := tmp_path / "temporary/tickline-1/inner").mkdir(parents=True)
    (theirs / "file").write_text("events")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "isdir", lambda path: False)
        remote = RemoteFolder(str(theirs.parent), str(theirs), target.pid, os.geteuid())
    target.communicate()
    taken = remote.take_over()
    assert (Path(taken.temporary).parent, theirs.parent.exists()) == (tmp_path, False)
    assert Path(taken.path, "file").read_text() == "events"


def test_nothing_is_imported_or_settled_on_the_programs_behalf(start, tmp_path):
    source = """
        import os, sys, tickline
        tickline.listen()
        loaded = set(sys.modules)
        print("ready", flush=True)
        sys.stdin.readline()
        print(sorted(set(sys.modules) - loaded))
        import tempfile, threading
        os.environ["TMPDIR"] = sys.path[0]
        print(threading.Thread().daemon, tempfile.gettempdir())
        print(threading.current_thread() is threading.main_thread())
    """
    target = start(source=source)
    attach(target, duration="50ms")
    assert target.communicate("\n") == (f"[]\nFalse {tmp_path}\nTrue\n", "")


def test_code_that_runs_on_our_threads_does_not_leave_them_listed(start):
    hook = "lambda event, _: event == 'os.mkdir' and threading.current_thread()"
    target = start(f"tickline.listen(); sys.addaudithook({hook})")
    attach(target, duration="50ms")
    target.wait_until("threading.active_count() == 3")


def test_it_gives_way_to_a_profile_of_the_programs_own(start):
    target = start()
    with attached(target) as command:
        assert target.ask("(own := tickline.profile()).start()") == "None"
        assert "started a profile of its own" in command.communicate(timeout=60)[1]
    refused = attach(target, check=False)
    assert (refused.returncode, "already has a profile" in refused.stderr) == (2, True)
    assert target.ask("own.stop()") == "None"
    attach(target)


def test_a_process_that_is_not_listening(start):
    source = "import time\nprint('ready', flush=True)\ndef nap(): time.sleep(0.01)\nwhile 1: nap()"
    target = start(source=source)
    result = attach(target, check=False)
    if hasattr(sys, "remote_exec") and "Permission" not in result.stderr:
        assert "nap (" in result.stdout, result.stderr
    else:
        assert (result.returncode, "tickline.listen()" in result.stderr) == (2, True)
    assert target.poll() is None


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["999999999"], "there is no process"),  # above the highest pid that Linux gives
        (["self"], "is not a process id"),
        (["0"], "is not a process id"),
        (["999999999", "--duration", "10"], "give a number and s"),
        (["999999999", "--duration", "0s"], "above 0"),
        (["999999999", "-o", "t.txt"], "t.txt"),
    ],
)
def test_bad_input_gets_one_line(words, said):
    result = python(*ATTACH[1:], *words, check=False)
    assert (result.returncode, result.stderr.count("\n"), said in result.stderr) == (2, 1, True)


def test_another_user_is_refused(start):
    target = start()
    code = f"""if True:
        import os
        from tickline._cli.attach.reaching import connect
        if os.geteuid() == 0:
            os.seteuid(65534)
            print(connect({target.pid})[1].receive(30)["error"])
        else:
            print("another user cannot be tried")
    """
    assert "another user" in python("-c", code).stdout
    assert target.ask("_recorder.active()") == "None"


SERVER = """
    import socket, sys
    import tickline, uvicorn

    def render(count):
        return str(sum(square(x) for x in range(count))).encode()

    def square(x):
        return x * x

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": render(50_000)})

    tickline.listen()
    listener = socket.create_server(("127.0.0.1", 0))
    print("ready", listener.getsockname()[1], sep="\\n", flush=True)
    config = uvicorn.Config(app, loop="asyncio", lifespan="off", log_level="error")
    uvicorn.Server(config).run([listener])
"""


def test_a_server_under_load_answers_every_request(start, tmp_path):
    pytest.importorskip("uvicorn")
    target = start(source=SERVER)
    connection = http.client.HTTPConnection("127.0.0.1", int(target.stdout.readline()), timeout=60)
    answers, done = [], threading.Event()

    def load():
        with contextlib.closing(connection):
            while not done.is_set():
                connection.request("GET", "/")
                answers.append(connection.getresponse().read())

    client = threading.Thread(target=load)
    client.start()
    try:
        attach(target, "-o", tmp_path / "t.json", duration="2s")
        assert client.is_alive()
    finally:
        done.set()
        client.join()
    assert set(answers) == {str(sum(x * x for x in range(50_000))).encode()}
    assert 0 < bare_counts(tmp_path / "t.json")["render"] <= len(answers)
    assert any("square" in x for x in tickline.load(tmp_path / "t.json").metadata["muted_calls"])


TRAINING = """
    import tickline, torch

    def train_step():
        optimizer.zero_grad()
        model(torch.ones(64, 64)).sum().backward()
        optimizer.step()

    torch.set_num_threads(1)
    model = torch.nn.Linear(64, 64)
    optimizer = torch.optim.SGD(model.parameters(), 1e-9)
    tickline.listen()
    print("ready", flush=True)
    while True:
        train_step()
"""


def test_a_training_loop_gives_its_operators_and_steps(start, tmp_path):
    pytest.importorskip("torch")
    target = start(source=TRAINING)
    # Under the default budget, a fast machine leaves out some steps' operators.
    report = attach(target, "--max-overhead", "off", "-o", tmp_path / "t.json")
    assert "steady steps" in report.stdout
    found = bare_counts(tmp_path / "t.json")
    assert abs(found["aten::addmm"] - found["Optimizer.step#SGD.step"]) <= 1
    assert target.poll() is None


def test_every_thread_is_sampled_where_it_already_is(start, tmp_path):
    target = start()
    assert "Time by line" in attach(target, "-o", tmp_path / "t.json").stdout
    rows = {
        row.function: row for row in reversed(tickline.summarize(tmp_path / "t.json", by="line"))
    }
    assert (rows["stuck"].callee, *rows["stuck"].states) == ("Event.wait", "lock")
    assert rows["tick"].states["sleep"] > 0
    assert "Time by line" not in attach(target, "--sample-hz", "0").stdout


def test_a_process_that_is_too_stuck_to_answer_is_not_taken_for_a_child(tmp_path):
    with tickline.profile(capture_dir=tmp_path), tickline.span("stuck"):
        Report(said := io.StringIO(), "own", None).show(str(tmp_path), os.getpid(), 0, None)
    assert "is still recording" in said.getvalue()
    assert "child processes" not in said.getvalue()
