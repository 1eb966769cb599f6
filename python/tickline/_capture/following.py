"""A child process's side of an ancestor's profile."""

import atexit
import os
from collections.abc import Callable
from typing import Any

from tickline import _recorder
from tickline._capture import facts
from tickline._capture.hooks import Hooks
from tickline._capture.patching import wrap_method
from tickline._capture.settings import Settings
from tickline._model.notes import Note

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
        if settings is None or run is None or _introduced == (os.getpid(), run):
            return
        _introduced = os.getpid(), run
        facts.publish(process=facts.process_name())
        hooks = Hooks.current or Hooks(run)
        wrap_method(hooks.undo, "multiprocessing.process", "BaseProcess._bootstrap", _bootstrap)
        hooks.install(Settings.from_parent(settings))
    except Exception as error:
        message = f"process {os.getpid()} records only its marked spans: {error}"
        facts.publish_note(Note("child_hooks_failed", 1, message))
    finally:
        _changing.clear()


def _bootstrap(original: Callable[..., Any], process: Any, /, *args: Any, **kwargs: Any) -> Any:
    facts.publish(process=str(process.name))
    try:
        return original(process, *args, **kwargs)
    finally:
        _finish()  # since multiprocessing leaves through os._exit


@atexit.register
def _finish() -> None:
    if Hooks.current and _recorder.followed_settings() is not None:
        Hooks.current.remove()
