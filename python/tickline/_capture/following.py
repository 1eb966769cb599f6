"""A child process's side of an ancestor's profile."""

import atexit
import os

from tickline import _recorder
from tickline._capture import facts
from tickline._capture.guard import describe
from tickline._capture.hooks import Hooks
from tickline._capture.naming import name_of_process
from tickline._capture.patching import patch
from tickline._capture.settings import Settings
from tickline._capture.subprocesses import count_unrecorded_subprocesses

_changing: dict[int, object] = {}  # by pid, since a lock held across a fork would stay held
_introduced: tuple[int, int] | None = None  # a pid and a run


def follow(settings: str | None) -> None:
    """Make the hooks match the active recording. `settings` are an ancestor's, if it is theirs."""
    global _introduced
    recording = _recorder.active()
    run = recording.run if recording else None
    # Installing hooks can receive a message or run a pending call, and so come back here.
    turn = object()
    if _changing.setdefault(os.getpid(), turn) is not turn:
        return
    try:
        # A forked child keeps its parent's hooks for as long as it records the same run.
        if Hooks.current and Hooks.current.run != run:
            Hooks.current.remove()
        if settings is None or recording is None or _introduced == (os.getpid(), run):
            return
        _introduced = os.getpid(), recording.run
        facts.publish(process=facts.process_name())
        if Hooks.current is None:
            folder = os.path.dirname(os.fsdecode(recording.path))
            _install(Hooks(recording.run), Settings.from_parent(settings), folder)
    except Exception as error:
        message = f"process {os.getpid()} records only its marked spans: {describe(error)}"
        facts.publish_note("child_hooks_failed", message)
    finally:
        _changing.clear()


def _install(hooks: Hooks, settings: Settings, folder: str) -> None:
    watch_workers(hooks)
    count_unrecorded_subprocesses(hooks.undo, folder, settings.children == "all")
    hooks.install(settings)


def watch_workers(hooks: Hooks) -> None:
    """Names each of multiprocessing's workers, and ends its hooks, as it leaves by os._exit."""
    patch(
        hooks.undo,
        "multiprocessing.process",
        "BaseProcess._bootstrap",
        "worker processes may have the wrong names",
        before=lambda arguments: facts.publish(process=name_of_process(arguments[0])),
        after=lambda arguments: _finish(),
    )


@atexit.register
def _finish() -> None:
    if Hooks.current and _recorder.followed_settings() is not None:
        Hooks.current.remove()
