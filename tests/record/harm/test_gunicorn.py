"""A real server, whose master forks, restarts and scales its workers by signals."""

import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import pytest

import tickline
from support.recording import counts, spans, write_script

pytest.importorskip("gunicorn", reason="needs gunicorn; make test-all installs it")

APPLICATION = """
    import os, time, tickline

    def application(environment, respond):
        with tickline.span("request"):
            time.sleep(0.05)
        respond("200 OK", [])
        return [str(os.getpid()).encode()]
"""
# A worker that has only just been forked has not yet set up its signals.
SETTINGS = """
    import os
    post_worker_init = lambda worker: open(f"ready/{worker.pid}", "w").close()
    child_exit = lambda server, worker: os.unlink(f"ready/{worker.pid}")
"""


@pytest.mark.parametrize("kind", ["sync", "gevent"])
def test_every_request_is_recorded_through_scaling_and_restarts(tmp_path, kind):
    write_script(tmp_path, APPLICATION, "site_app.py")
    write_script(tmp_path, SETTINGS, "gunicorn.conf.py")
    (ready := tmp_path / "ready").mkdir()

    def workers(count, other_than=()):
        deadline = time.monotonic() + 60
        while len(found := {int(p.name) for p in ready.iterdir()}) != count or found & {
            *other_than
        }:
            assert time.monotonic() < deadline
            assert server.poll() is None, Path(log.name).read_text()
            time.sleep(0.02)
        return found

    def request(_):
        connection = HTTPConnection(*listener.getsockname(), timeout=60)
        connection.request("GET", "/", headers={"Connection": "close"})
        with connection.getresponse() as response:
            return int(response.read())

    with socket.create_server(("127.0.0.1", 0)) as listener, open(tmp_path / "log", "w") as log:
        run = [sys.executable, "-m", "tickline", "run", "--max-overhead", "off"]
        run += ["-o", "trace.json", "-m", "gunicorn"]
        options = ["-b", f"fd://{listener.fileno()}", "-w", "2", "-k", kind, "site_app"]
        environment = os.environ | {"HOME": str(tmp_path)}  # where it may put a control socket
        server = subprocess.Popen(
            run + options, cwd=tmp_path, stderr=log, pass_fds=[listener.fileno()], env=environment
        )
        try:
            served, alive = [], workers(2)
            for number, count in ((signal.SIGTTIN, 3), (signal.SIGTTOU, 2), (signal.SIGHUP, 2)):
                server.send_signal(number)
                alive = workers(count, alive if number == signal.SIGHUP else ())
                with ThreadPoolExecutor(6) as clients:
                    served += clients.map(request, range(12))
            server.terminate()
            assert server.wait(60) == 0
        finally:
            server.kill()
            server.wait()

    trace = tickline.load(tmp_path / "trace.json")
    requests = spans(trace, "request")
    assert sorted(span["pid"] for span in requests) == sorted(served)
    assert min(span["duration_ns"] for span in requests) >= 45_000_000
    assert counts(trace)["application (site_app.py:4)"] == 36
    assert {note.code for note in trace.notes} <= {"clipped_spans"}
