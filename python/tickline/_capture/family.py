"""Keeps a child process in touch with its ancestors' profiles.

`import tickline` sets this up, because a worker may be started long before any profile is. Until
one is, nothing more is imported.
"""

from __future__ import annotations

import os
import sys

from tickline import _recorder
from tickline._capture.guard import Guard
from tickline._capture.imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Evaluated by a spawned child as it unpickles its Process. It may have another interpreter, and
# must not fail for lack of tickline.
_ACCEPT = (
    "__import__('importlib.util').util.find_spec('tickline') and "
    "__import__('tickline._capture.family', fromlist=['join']).join(address)"
)

_LOSS = "child processes may be missing, or have only their marked spans"

_watching_pipes = False


class _Invitation:
    """Rides in the settings that multiprocessing hands from each process to its children."""

    def __reduce__(self) -> tuple[object, ...]:
        if not (address := _recorder.family_address()):
            with Guard(_LOSS):
                from tickline._capture.facts import note_once

                cause = "their parent had closed tickline's descriptors or changed its user"
                note_once("children_lost", f"spawned child processes are missing: {cause}")
        return eval, (_ACCEPT, {"address": address})


def set_up() -> None:
    os.register_at_fork(after_in_child=_after_fork)
    when_imported("multiprocessing.process", _invite_children, _LOSS)


def join(address: str) -> object:
    """Become a child of the process that gave this address."""
    if _recorder.join_family(address):
        _settle_in()
    return _Invitation()


def catch_up() -> None:
    """Start or stop recording for an ancestor, if it has started or stopped."""
    settings = _recorder.followed_settings()
    if settings is not None or "tickline._capture.hooks" in sys.modules:
        with Guard(_LOSS):
            from tickline._capture.following import follow

            follow(settings)


def _invite_children(processes: Any) -> None:
    processes.current_process()._config["tickline"] = _Invitation()


def _after_fork() -> None:
    _recorder.resume_after_fork()
    _settle_in()


def _settle_in() -> None:
    global _watching_pipes
    if not _watching_pipes:
        _watching_pipes = True
        when_imported("multiprocessing.connection", _catch_up_on_each_message, _LOSS)
    catch_up()
    if (settings := _recorder.followed_settings()) is not None:
        with Guard("the files of child processes that have ended are not being removed"):
            from tickline._capture.ended_children import make_room

            make_room(settings)


def _catch_up_on_each_message(connections: Any) -> None:
    """An idle worker learns of a profile with its next task, in time to trace all of it."""
    from contextlib import ExitStack

    from tickline._capture.patching import patch

    never_closed, path = ExitStack(), "Connection._recv_bytes"
    patch(never_closed, connections.__name__, path, _LOSS, after=lambda _: catch_up())
