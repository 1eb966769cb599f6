"""The profile that `tickline run` and `tickline gate` keep around a program, inside its process."""

from __future__ import annotations

import atexit
import json
import os
import sys
from typing import Any

from tickline import _recorder
from tickline._model.errors import TicklineError
from tickline._record.capture_files import capture_files, disk_bytes
from tickline._record.facts import note_once
from tickline._record.guard import Guard
from tickline._record.session import Session
from tickline.profiler import profile

_COPY_BYTES = 1 << 30


def start(options: str) -> None:
    """`options` is JSON for the arguments of `OuterProfile`. A failure ends the process."""
    try:
        OuterProfile(**json.loads(options))
    except TicklineError as error:
        if sys.stderr:
            print(f"tickline: {error}", file=sys.stderr, flush=True)
        os._exit(2)


class OuterProfile:
    """Records from now until the process exits, except while a profile of the program's does."""

    def __init__(
        self,
        is_temporary: bool = False,
        imports: bool = False,
        is_supervised: bool = False,
        **options: Any,
    ) -> None:
        self._profile = profile(executors=True, children="all", **options)
        self._profile._settings = self._profile._settings._replace(
            imports=imports,
            is_budget_shared=is_temporary,
            is_supervised=is_supervised,
            servers=True,
        )
        self._is_temporary = is_temporary
        self._pid = os.getpid()
        self._is_interrupted = False
        atexit.register(self._finish)  # before the program's own handlers, and so run after them
        self._start()

    def suspend(self) -> None:
        if os.getpid() == self._pid and not self._is_interrupted:
            self._is_interrupted = True
            note_once("own_profile", pid=self._pid)
            with Guard("the recording did not stop"):
                self._stop()
            Session.outer = self

    def resume(self, captures: object) -> None:
        if os.getpid() == self._pid and self._is_interrupted and _recorder.active() is None:
            with Guard("recording did not resume after the program's own profile"):
                self._start()
                self._count_earlier_files()

    def _count_earlier_files(self) -> None:
        """The report reads those too, so they come out of the same budget."""
        if self._is_temporary and (recording := _recorder.active()):
            folder = os.path.dirname(os.fsdecode(recording.path))
            earlier = {*capture_files(folder)} - {*capture_files(folder, recording.run)}
            if tally := recording.children():
                tally.count_bytes(sum(map(disk_bytes, earlier)))

    def _start(self) -> None:
        Session.outer = None
        self._profile.start()
        Session.outer, self._is_interrupted = self, False

    def _finish(self) -> None:
        if os.getpid() == self._pid and not self._is_interrupted:
            _recorder.hide_calls(True)
            error, trace = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
            # pytest and interactive shells also leave there the exceptions that they have caught.
            if error is not None and trace and trace.tb_frame.f_back is None:
                note_death(error)
            with Guard("the recording did not stop"):
                self._stop()
        Session.outer = None

    def _stop(self) -> None:
        Session.outer = None
        _recorder.hide_calls(True)
        recording = _recorder.active()
        if not (recording and self._is_temporary) or os.path.exists(recording.path):
            self._profile.stop()
            return
        # Something has removed the temporary folder. Copy the capture back from its open
        # descriptor, so that there can be a report.
        try:
            removed = os.dup(recording.descriptor())
        finally:
            self._profile.stop()
        with open(removed, "rb") as source:
            os.makedirs(os.path.dirname(recording.path), 0o700, exist_ok=True)
            with open(recording.path, "xb") as copy:
                while os.sendfile(copy.fileno(), source.fileno(), copy.tell(), _COPY_BYTES):
                    pass


def note_death(error: BaseException) -> None:
    """Only the type of the uncaught exception is stored, since its message may hold a secret."""
    with Guard("how the program ended is missing"):
        if issubclass(type(error), Exception):  # Ctrl-C is an ordinary way to end a run
            note_once("program_died", error=type.__getattribute__(type(error), "__name__"))
