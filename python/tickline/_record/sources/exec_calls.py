"""Notes that a process has replaced itself with exec, which ends its recording without a stop."""

import os

from tickline._record.facts import publish_note
from tickline._record.patching import Arguments, patch
from tickline._record.sources.base import Source


class ExecCalls(Source):
    def start(self) -> None:
        loss = "a process that replaces itself with exec will not be noted"
        # The other exec functions call these two. They return only if they have failed, and the
        # note is then taken back.
        for name in ("execv", "execve"):
            patch(self.undo, "os", name, loss, before=_note, after=lambda given: _note(given, -1))
        if (ours := os.execve) not in os.supports_fd:
            os.supports_fd.add(ours)
            self.undo.callback(os.supports_fd.discard, ours)


def _note(arguments: Arguments, count: int = 1) -> None:
    publish_note("replaced_itself", count, pid=os.getpid())
