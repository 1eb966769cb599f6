"""A profile's side of its child processes: where they record, and collecting what they did."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from tickline import _recorder
from tickline._capture.patching import wrap_method
from tickline._capture.settings import Settings
from tickline._model.notes import Note
from tickline._model.paths import StrPath
from tickline._recorder import Capture, CaptureError

SUFFIX = ".tickline"

_STARTUP = os.path.join(os.path.dirname(__file__), "startup")
_ADDRESS_VARIABLE = "TICKLINE_PARENT"  # read by startup/sitecustomize.py


def capture_files(folder: StrPath, run: int | None = None) -> list[str]:
    """Of one run, or of all. A folder that is not there has none."""
    prefix = "" if run is None else f"{run:016x}-"
    try:
        # Asked first: free-threaded Python loses an error's kind if a signal arrives just then.
        names = os.listdir(folder) if os.path.isdir(folder) else []
    except FileNotFoundError:
        return []
    wanted = (name for name in sorted(names) if name.startswith(prefix) and name.endswith(SUFFIX))
    return [os.path.join(folder, name) for name in wanted if not name.startswith(".")]


class Children:
    """Without a `capture_dir` they use a temporary folder, which the first of them makes."""

    def __init__(self, settings: Settings) -> None:
        self._through_environment = settings.children == "all"
        self._is_temporary = settings.capture_dir is None
        self.folder = os.fspath(settings.capture_dir or _unused_temporary_path())
        self._subprocesses: list[int] = []

    def watch_subprocesses(self, undo: ExitStack) -> None:
        wrap_method(undo, "subprocess", "Popen._execute_child", self._execute_child)
        if self._through_environment:
            _set_variable(undo, _ADDRESS_VARIABLE, _recorder.family_address())
            path = os.pathsep.join(filter(None, [_STARTUP, os.environ.get("PYTHONPATH")]))
            _set_variable(undo, "PYTHONPATH", path)

    def unrecorded(self, run: int) -> Note:
        files = capture_files(self.folder, run) if self._subprocesses else []
        recorded = {pid_of(path) for path in files}
        reason = (
            "they had no tickline, were started with -I, -E, -S or an environment of their own, "
            "or were still starting"
            if self._through_environment
            else 'children="all" would record them'
        )
        missed = sum(pid not in recorded for pid in self._subprocesses)
        return Note("unrecorded_children", missed, f"Python subprocesses are missing: {reason}")

    def collect(self, own: Capture) -> list[Capture]:
        """The children's captures, up to the same moment as ours. Waits for none of them."""
        captures = []
        paths = [path for path in capture_files(self.folder, own.run) if pid_of(path) != own.pid]
        for path in map(os.fsencode, paths):
            with suppress(CaptureError):  # just created, or just taken back
                capture = Capture(path)
                capture.cut_at(own.cutoff)
                if own.stop and capture.is_live:
                    capture.mark_stopped(path, own.stop)
                captures.append(capture)
        if own.stop and self._is_temporary:
            for path in map(os.fsencode, paths):
                with suppress(OSError):
                    os.unlink(path)
            with suppress(OSError):
                os.rmdir(self.folder)
        return sorted(captures, key=lambda capture: capture.pid)

    def _execute_child(
        self, original: Callable[..., Any], popen: Any, args: Any, /, *rest: Any, **keywords: Any
    ) -> Any:
        result = original(popen, args, *rest, **keywords)
        if _is_python(args):
            self._subprocesses.append(popen.pid)
        return result


def run_of(path: str) -> str:
    return os.path.basename(path).partition("-")[0]


def pid_of(path: str) -> int | None:
    """A file is named RUN-PID-RANDOM."""
    fields = os.path.basename(path).split("-")
    return int(fields[1]) if len(fields) == 3 and fields[1].isdecimal() else None


def _unused_temporary_path() -> str:
    # Not tempfile's: asking it costs an import and a write, in every profile that has no children.
    candidates = (*map(os.environ.get, ("TMPDIR", "TEMP", "TMP")), "/tmp", "/var/tmp")
    parent = next((path for path in candidates if path and os.access(path, os.W_OK)), ".")
    return os.path.abspath(os.path.join(parent, f"tickline-{os.urandom(12).hex()}"))


def _is_python(args: Any) -> bool:
    first = args[0] if isinstance(args, list | tuple) and args else args
    program = os.fsdecode(first) if isinstance(first, str | bytes | os.PathLike) else ""
    return program == sys.executable or bool(re.fullmatch(r"(.*/)?python[\d.]*t?", program))


def _set_variable(undo: ExitStack, key: str, value: str) -> None:
    before = os.environ.get(key)
    os.environ[key] = value

    def restore() -> None:
        if os.environ.get(key) != value:
            return  # the program has set it since
        if before is None:
            del os.environ[key]
        else:
            os.environ[key] = before

    undo.callback(restore)
