"""Counts the Python subprocesses that a process starts and that record nothing."""

import os
import re
import sys
from contextlib import ExitStack

from tickline import _recorder
from tickline._record.capture_files import capture_files, pid_of
from tickline._record.facts import publish_note
from tickline._record.guard import Guard
from tickline._record.introspection import stored
from tickline._record.patching import Arguments, patch

_LOSS = "subprocesses that record nothing are not counted"
_PYTHON = re.compile(r"(.*/)?python[\d.]*t?")


def count_unrecorded_subprocesses(undo: ExitStack, folder: str, are_invited: bool) -> None:
    """Watch for subprocesses until `undo` closes, and then note those with no file in `folder`."""
    started: dict[int, list[int]] = {}  # by their parent, since a forked child inherits this
    run = (recording := _recorder.active()) and recording.run

    def remember(arguments: Arguments) -> None:
        popen, command = arguments[:2]
        if (
            (pid := stored(popen, "pid"))
            and stored(popen, "returncode") is None
            and _is_python(command)
        ):
            started.setdefault(os.getpid(), []).append(pid)

    def note() -> None:
        pids, recording = started.get(os.getpid()), _recorder.active()
        if not pids or not recording or recording.run != run:
            return
        with Guard(_LOSS):
            recorded = {pid_of(path) for path in capture_files(folder, run)}
            missed = sum(pid not in recorded for pid in pids)
            if tally := recording.children():
                missed = max(missed - tally.removed, 0)
            publish_note("unrecorded_children", missed, cause=_reason(are_invited))

    undo.callback(note)
    patch(undo, "subprocess", "Popen._execute_child", _LOSS, after=remember)


def _reason(are_invited: bool) -> str:
    if not are_invited:
        return 'children="all" would record them'
    if not _recorder.process_tree_address():
        return "their parent had closed tickline's descriptors or changed its user"
    return (
        "they had no tickline, were started with -I, -E, -S or an environment of their own, "
        "or were still starting"
    )


def _is_python(command: object) -> bool:
    first = command[0] if (type(command) is list or type(command) is tuple) and command else command
    is_path = stored(type(first), "__module__") in ("pathlib", "pathlib._local")
    if not (is_path or type(first) is str or type(first) is bytes):
        return False
    program = os.fsdecode(first)  # type: ignore[arg-type]
    return program == sys.executable or bool(_PYTHON.fullmatch(program))
