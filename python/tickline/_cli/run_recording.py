"""The profile that `tickline run` and `tickline gate` keep around a program, inside its process."""

from __future__ import annotations

import atexit
import json
import os
import sys
from typing import Any

from tickline import _recorder
from tickline._capture.guard import Guard
from tickline._capture.session import Session, note_own_profile
from tickline._model.errors import TicklineError
from tickline.profiler import profile

_COPY_BYTES = 1 << 30


def start(order: str) -> None:
    """`order` is JSON for the arguments of `OuterProfile`. A failure ends the process."""
    try:
        OuterProfile(**json.loads(order))
    except TicklineError as error:
        if sys.stderr:
            print(f"tickline: {error}", file=sys.stderr, flush=True)
        os._exit(2)


class OuterProfile:
    """Records from now until the process exits, except while a profile of the program's does."""

    def __init__(self, is_temporary: bool = False, **options: Any) -> None:
        self._profile = profile(executors=True, children="all", **options)
        self._is_temporary = is_temporary
        self._pid = os.getpid()
        self._is_interrupted = False
        atexit.register(self._finish)  # before the program's own handlers, and so run after them
        self._resume()

    def make_way(self) -> None:
        if os.getpid() == self._pid and not self._is_interrupted:
            self._is_interrupted = True
            note_own_profile()
            with Guard("the recording did not stop"):
                self._stop()
            Session.outer = self

    def take_over(self, captures: object) -> None:
        if os.getpid() == self._pid and self._is_interrupted and _recorder.active() is None:
            with Guard("recording did not resume after the program's own profile"):
                self._resume()

    def _resume(self) -> None:
        Session.outer = None
        self._profile.start()
        Session.outer, self._is_interrupted = self, False

    def _finish(self) -> None:
        if os.getpid() == self._pid and not self._is_interrupted:
            with Guard("the recording did not stop"):
                self._stop()
        Session.outer = None

    def _stop(self) -> None:
        Session.outer = None
        _recorder.mute_calls(True)
        recording = _recorder.active()
        if not (recording and self._is_temporary) or os.path.exists(recording.path):
            self._profile.stop()
            return
        # A cleaner of temporary folders has been by. The report needs the file back.
        try:
            removed = os.dup(recording.descriptor())
        finally:
            self._profile.stop()
        with open(removed, "rb") as source:
            os.makedirs(os.path.dirname(recording.path), 0o700, exist_ok=True)
            with open(recording.path, "xb") as copy:
                while os.sendfile(copy.fileno(), source.fileno(), copy.tell(), _COPY_BYTES):
                    pass
