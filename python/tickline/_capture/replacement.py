"""Notes that a process has replaced itself with exec, which ends its recording without a stop."""

import os
from contextlib import ExitStack

from tickline._capture.facts import publish_note
from tickline._capture.patching import Arguments, patch


def note_replacement(undo: ExitStack) -> None:
    loss = "a process that replaces itself will not be noted"
    # The other forms call these two. Either returns only if it has failed.
    for name in ("execv", "execve"):
        patch(undo, "os", name, loss, before=_note, after=lambda arguments: _note(arguments, -1))
    if (ours := os.execve) not in os.supports_fd:
        os.supports_fd.add(ours)
        undo.callback(os.supports_fd.discard, ours)


def _note(arguments: Arguments, count: int = 1) -> None:
    message = f"process {os.getpid()} replaced itself with exec, and its recording ends there"
    publish_note("replaced_itself", message, count)
