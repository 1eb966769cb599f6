"""The parent's part in recording child processes: their folder, and collecting their files."""

from __future__ import annotations

import os
from contextlib import ExitStack, suppress

from tickline import _recorder
from tickline._record.capture_files import capture_files, pid_of
from tickline._record.facts import publish_note
from tickline._record.settings import Settings
from tickline._record.temporary_folder import unused_temporary_path
from tickline._recorder import Capture, CaptureError, Recording

STARTUP_FOLDER = os.path.join(os.path.dirname(__file__), "startup")
_ADDRESS_VARIABLE = "TICKLINE_PARENT"  # read by startup/sitecustomize.py


class Children:
    """The children of one recording.

    Without a `capture_dir`, the first child or the sampler makes a temporary folder.
    """

    def __init__(self, settings: Settings) -> None:
        self._through_environment = settings.children == "all"
        self._is_temporary = settings.capture_dir is None
        self.folder = os.fspath(settings.capture_dir or unused_temporary_path())
        self._noted: dict[str, int] = {}

    def invite_subprocesses(self, undo: ExitStack) -> None:
        if self._through_environment:
            _set_variable(undo, _ADDRESS_VARIABLE, _recorder.process_tree_address())
            _set_variable(undo, "PYTHONPATH", with_startup(os.environ.get("PYTHONPATH")))

    def note_losses(self, recording: Recording) -> None:
        """Count the children whose files could not be made, are gone, or cannot be read."""
        if (tally := recording.children()) is None:
            self._note("too many related processes were profiling at once", 1)
            return
        reason = os.strerror(tally.cause)
        self._note(f"they could not write in {self.folder!r} ({reason})", tally.refused)
        # Read the count of files made before the listing, and that of files removed after it.
        # A child that makes or removes a file in between is then not taken for a lost one.
        joined = tally.joined
        readable = sum(os.access(path, os.R_OK) for path in self._paths(recording.run))
        lost = max(joined - readable - tally.removed, 0)
        self._note(f"their files in {self.folder!r} were removed or cannot be read", lost)

    def collect(self, own: Capture) -> list[Capture]:
        """The children's captures, up to the same moment as ours. Waits for none of them."""
        captures = []
        paths = self._paths(own.run)
        for path in map(os.fsencode, paths):
            # The file is still being created, or has just been removed.
            with suppress(CaptureError):
                capture = Capture(path)
                capture.cut_at_present(own.ns_per_tick)
                capture.cut_at(own.cutoff)
                if own.stop and capture.is_live:
                    capture.mark_stopped(path, own.stop)
                captures.append(capture)
        if own.stop and self._is_temporary:
            with suppress(OSError):
                for name in os.listdir(self.folder):
                    with suppress(OSError):
                        os.unlink(os.path.join(self.folder, name))
            with suppress(OSError):
                os.rmdir(self.folder)
        return sorted(captures, key=lambda capture: capture.pid)

    def _note(self, cause: str, total: int) -> None:
        """The counts of equal notes add up, so each snapshot stores only the increase."""
        publish_note("children_lost", total - self._noted.get(cause, 0), cause=cause)
        self._noted[cause] = total

    def _paths(self, run: int) -> list[str]:
        with suppress(OSError):  # `note_losses` reports this
            return [path for path in capture_files(self.folder, run) if pid_of(path) != os.getpid()]
        return []


def with_startup(python_path: str | None) -> str:
    """A PYTHONPATH that has Python run our sitecustomize."""
    others = [path for path in (python_path or "").split(os.pathsep) if path != STARTUP_FOLDER]
    return os.pathsep.join([STARTUP_FOLDER, *others]) if python_path else STARTUP_FOLDER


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
