"""A profile's side of its child processes: where they record, and collecting what they did."""

from __future__ import annotations

import os
from contextlib import ExitStack, suppress

from tickline import _recorder
from tickline._capture.capture_files import capture_files, pid_of
from tickline._capture.facts import publish_note
from tickline._capture.settings import Settings
from tickline._recorder import Capture, CaptureError, Recording

STARTUP_FOLDER = os.path.join(os.path.dirname(__file__), "startup")
_ADDRESS_VARIABLE = "TICKLINE_PARENT"  # read by startup/sitecustomize.py


class Children:
    """Without a `capture_dir` they use a temporary folder, which the first of them makes."""

    def __init__(self, settings: Settings) -> None:
        self._through_environment = settings.children == "all"
        self._is_temporary = settings.capture_dir is None
        self.folder = os.fspath(settings.capture_dir or _unused_temporary_path())
        self._noted: dict[str, int] = {}

    def invite_subprocesses(self, undo: ExitStack) -> None:
        if self._through_environment:
            _set_variable(undo, _ADDRESS_VARIABLE, _recorder.family_address())
            _set_variable(undo, "PYTHONPATH", with_startup(os.environ.get("PYTHONPATH")))

    def note_losses(self, recording: Recording) -> None:
        """Of children whose files could not be made, are gone, or cannot be read."""
        if (tally := recording.children()) is None:
            message = "child processes are missing: too many related processes were profiling"
            self._note(message, 1)
            return
        message = f"child processes are missing: they could not write in {self.folder!r}"
        self._note(f"{message} ({os.strerror(tally.cause)})", tally.refused)
        # In this order, a child that starts or makes way meanwhile is not taken for a lost one.
        joined = tally.joined
        readable = sum(os.access(path, os.R_OK) for path in self._paths(recording.run))
        message = f"child processes are missing: their files in {self.folder!r} were removed"
        lost = max(joined - readable - tally.made_way, 0)
        self._note(f"{message} or cannot be read", lost)

    def collect(self, own: Capture) -> list[Capture]:
        """The children's captures, up to the same moment as ours. Waits for none of them."""
        captures = []
        paths = self._paths(own.run)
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

    def _note(self, message: str, total: int) -> None:
        """Notes add up, so each snapshot adds only what is new since the last."""
        publish_note("children_lost", message, total - self._noted.get(message, 0))
        self._noted[message] = total

    def _paths(self, run: int) -> list[str]:
        with suppress(OSError):  # which `note_losses` counts
            return [path for path in capture_files(self.folder, run) if pid_of(path) != os.getpid()]
        return []


def with_startup(python_path: str | None) -> str:
    """A PYTHONPATH that has Python run our sitecustomize."""
    others = [path for path in (python_path or "").split(os.pathsep) if path != STARTUP_FOLDER]
    return os.pathsep.join([STARTUP_FOLDER, *others]) if python_path else STARTUP_FOLDER


def _unused_temporary_path() -> str:
    # Not tempfile's: asking it costs an import and a write, in every profile that has no children.
    candidates = (*map(os.environ.get, ("TMPDIR", "TEMP", "TMP")), "/tmp", "/var/tmp")
    parent = next((path for path in candidates if path and os.access(path, os.W_OK)), ".")
    with suppress(OSError):  # the current folder may have been removed
        parent = os.path.abspath(parent)
    return os.path.join(parent, f"tickline-{os.urandom(12).hex()}")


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
