"""Connects a process to the profiles of its ancestors.

A process tree shares one control block, in which a profile publishes its settings. `import
tickline` sets this up, because a worker may be started long before any profile is. Nothing more is
imported until a profile starts.
"""

from __future__ import annotations

import os
import sys

from tickline import _recorder
from tickline._record.guard import Guard
from tickline._record.import_hooks import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A spawned child evaluates this as it unpickles its Process. That child may run another
# interpreter, so this must not fail if tickline is missing there.
_ACCEPT = (
    "__import__('importlib.util').util.find_spec('tickline') and "
    "__import__('tickline._record.processes.process_tree', fromlist=['join']).join(address)"
)

_LOSS = "child processes may be missing, or have only their marked spans"

_watching_pipes = False


class _Invitation:
    """Makes a spawned child join our process tree when it is unpickled.

    It is kept in the configuration that multiprocessing passes from each process to its children.
    """

    def __reduce__(self) -> tuple[object, ...]:
        if not (address := _recorder.process_tree_address()):
            with Guard(_LOSS):
                from tickline._record.facts import note_once

                cause = "their parent closed tickline's descriptors or changed its user"
                note_once("children_lost", cause=cause)
        return eval, (_ACCEPT, {"address": address})


def set_up() -> None:
    os.register_at_fork(after_in_child=_after_fork)
    when_imported("multiprocessing.process", _invite_children, _LOSS)


def join(address: str) -> object:
    """Join the process tree whose control block is at this address."""
    if _recorder.join_process_tree(address):
        _become_child()
    return _Invitation()


def catch_up() -> None:
    """Start or stop recording for an ancestor, if it has started or stopped."""
    settings = _recorder.followed_settings()
    if settings is not None or "tickline._record.sources.running" in sys.modules:
        with Guard(_LOSS):
            from tickline._record.processes.following_parent import follow

            follow(settings)


def _invite_children(processes: Any) -> None:
    processes.current_process()._config["tickline"] = _Invitation()


def _after_fork() -> None:
    _recorder.resume_after_fork()
    _become_child()


def _become_child() -> None:
    global _watching_pipes
    if not _watching_pipes:
        _watching_pipes = True
        when_imported("multiprocessing.connection", _catch_up_on_each_message, _LOSS)
    catch_up()
    if (settings := _recorder.followed_settings()) is not None:
        with Guard("the files of child processes that have ended are not being removed"):
            from tickline._record.processes.ended_children import make_room

            make_room(settings)


def _catch_up_on_each_message(connections: Any) -> None:
    """Check for a new profile at each message, so that a waiting worker records all of its next
    task.
    """
    from contextlib import ExitStack

    from tickline._record.patching import patch

    never_closed, path = ExitStack(), "Connection._recv_bytes"
    patch(never_closed, connections.__name__, path, _LOSS, after=lambda _: catch_up())
