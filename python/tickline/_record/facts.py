"""What a process says about itself in its recording, so that a capture file stands alone."""

import json
import os
import sys
import warnings
from typing import Any

from tickline import _recorder
from tickline._model.errors import TicklineWarning
from tickline._model.note_catalog import message_for
from tickline._model.paths import PACKAGE_FOLDER

_MOST_NOTED = 100

# False during `tickline attach`: the program did not ask for that, and should print nothing new.
warnings_are_wanted = True

_noted: tuple[object, set[str]] = None, set()  # a pid and a run, and the messages noted in it


def publish(recording: _recorder.Recording | None = None, **facts: Any) -> None:
    """By default to the active recording, if there is one."""
    if recording := recording or _recorder.active():
        recording.add_fact(json.dumps(facts))


def publish_note(code: str, count: int = 1, /, **fields: object) -> None:
    """Store the catalog's note of this code. A negative count takes an earlier note back."""
    if count:
        publish(notes=[[code, count, message_for(code, **fields)]])


def note_once(code: str, /, **fields: object) -> None:
    """Store a note whose cause may recur with every thread or task, without filling the budget."""
    global _noted
    if recording := _recorder.active():
        if _noted[0] != (place := (os.getpid(), recording.run)):
            _noted = place, set()
        message = message_for(code, **fields)
        if message not in _noted[1] and len(_noted[1]) < _MOST_NOTED:
            _noted[1].add(message)
            publish_note(code, **fields)


def warn_and_note(code: str, /, **fields: object) -> None:
    """Warn the user now, and store a note for later. A child process only stores the note."""
    publish_note(code, **fields)
    if _recorder.followed_settings() is None:
        warn(message_for(code, **fields))


def warn(message: str) -> None:
    """Issue a warning that points at the nearest caller outside tickline."""
    if not warnings_are_wanted:
        return
    package = os.path.join(PACKAGE_FOLDER, "")
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TicklineWarning, stacklevel=level)
