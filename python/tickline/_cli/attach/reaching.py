"""Connects to a process's listener or, from Python 3.14, to one that it is made to open."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from tickline._model.errors import ArgumentError, StateError
from tickline._record.attaching.channel import Channel, address_of

# Injected code runs when the process's main thread next runs Python.
_INJECTION_SECONDS, _WORKER_SECONDS, _POLL_SECONDS = 10, 1, 0.02

# The script must stay until it has run, or the process would print an error. So if that is after we
# have given up, it does nothing but remove itself.
_SCRIPT = """
def run():
    import os, time
    try:
        if time.time() < {deadline!r}:
            {statement}
    except Exception as error:
        with open({failure!r}, "w") as file:
            file.write(f"{{type(error).__name__}}: {{error}}")
    finally:
        os.unlink({script!r})
        if time.time() >= {deadline!r}:
            os.rmdir({folder!r})
try:
    run()
except Exception:
    pass
"""


def connect(pid: int) -> tuple[int, Channel]:
    """The process that will record: this one or, if only its workers listen, one of those."""
    try:
        address = address_of(pid)
    except (OSError, ValueError, IndexError):
        raise ArgumentError(f"there is no process {pid}") from None
    if channel := _listener(pid, address):
        return pid, channel
    if worker := _listening_worker(pid):
        return worker
    advice = "call tickline.listen() in it when it starts"
    if not hasattr(sys, "remote_exec"):
        raise StateError(f"process {pid} is not listening: {advice}, or run both on Python 3.14")
    module = "__import__('tickline._record.attaching.listener', fromlist=['_'])"
    statement = f"{module}.listen_once({_INJECTION_SECONDS})"
    if (problem := _inject(pid, statement, _INJECTION_SECONDS)) is None:
        if channel := _listener(pid, address):
            return pid, channel
        problem = "it is in another network namespace"
    raise StateError(f"process {pid} is not listening, and cannot be made to ({problem}): {advice}")


def _listener(pid: int, address: str) -> Channel | None:
    channel = Channel.new()
    with suppress(OSError):
        channel.call("connect", address, timeout=1)
        if channel.peer()[0] == pid:  # anyone can take a name in the abstract namespace
            return channel
    channel.close()
    return None


def _listening_worker(master: int) -> tuple[int, Channel] | None:
    """The one with the lowest pid, so that every attachment chooses the same."""
    for worker in sorted(_descendants(master)):
        with suppress(OSError, ValueError, IndexError):  # it has ended
            if channel := _listener(worker, address_of(worker)):
                return worker, channel
    return None


def rouse_workers(root: int, recorder: int, tree: str) -> None:
    """Have a process's descendants start recording now, and not at their next span or task."""
    for worker in set(_descendants(root)) - {recorder}:
        with suppress(OSError, ValueError, IndexError):  # it has ended
            if channel := _listener(worker, address_of(worker)):
                with closing(channel):
                    channel.send(follow=tree)
            elif hasattr(sys, "remote_exec") and _is_busy_worker(worker, recorder):
                module = "__import__('tickline._record.processes.process_tree', fromlist=['_'])"
                _inject(worker, f"{module}.join({tree!r}); {module}.catch_up()", _WORKER_SECONDS)


def _is_busy_worker(worker: int, parent: int) -> bool:
    """multiprocessing's helpers sleep for as long as the program runs, and would never answer."""
    command = Path(f"/proc/{worker}/cmdline").read_bytes()
    is_same_python = os.path.samefile(f"/proc/{worker}/exe", f"/proc/{parent}/exe")
    return is_same_python and b"multiprocessing.resource_tracker" not in command


def _descendants(pid: int) -> Iterator[int]:
    children = defaultdict(list)
    for entry in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError, ValueError, IndexError):
            fields = Path("/proc", entry, "stat").read_bytes().rpartition(b")")[2].split()
            children[int(fields[1])].append(int(entry))
    pending = children.pop(pid, [])
    while pending:
        if (child := pending.pop()) != os.getpid():
            yield child
            pending += children.pop(child, [])


def _inject(pid: int, statement: str, seconds: float) -> str | None:
    """Have a process run one statement. Returns why it did not, or None."""
    folder = Path(tempfile.mkdtemp(prefix="tickline-"))
    script, failure, deadline = folder / "attach.py", folder / "failure", time.time() + seconds
    paths = {"script": str(script), "failure": str(failure), "folder": str(folder)}
    is_pending = False
    try:
        script.write_text(_SCRIPT.format(statement=statement, deadline=deadline, **paths))
        if os.geteuid() == 0:
            script.chmod(0o644)
            os.chown(folder, os.stat(f"/proc/{pid}").st_uid, -1)
        sys.remote_exec(pid, str(script))  # type: ignore[attr-defined, unused-ignore]
        is_pending = True
        while script.exists() and time.time() < deadline and os.path.exists(f"/proc/{pid}/exe"):
            time.sleep(_POLL_SECONDS)
        is_pending = script.exists() and os.path.exists(f"/proc/{pid}/exe")
        if script.exists():
            return (
                f"its main thread ran no Python for {seconds} s" if is_pending else "it has ended"
            )
        return failure.read_text() if failure.exists() else None
    except (OSError, RuntimeError) as error:
        return str(error)
    finally:
        if not is_pending:
            shutil.rmtree(folder, ignore_errors=True)
