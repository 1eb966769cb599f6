"""Names for threads that were renamed, or that only recorded from native code."""

import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

from tickline import _recorder
from tickline._capture.patching import wrap_method


def name_threads(recording: _recorder.Recording, threads: Iterable[threading.Thread]) -> None:
    # Its attributes and not its properties, which would show as calls.
    states = map(vars, threads)
    recording.name_live_threads(
        {
            state["_native_id"]: state["_name"].encode(errors="backslashreplace")
            for state in states
            if state.get("_native_id")
        }
    )


def name_threads_as_they_end(undo: ExitStack) -> None:
    def delete(original: Callable[..., Any], thread: threading.Thread) -> Any:
        if recording := _recorder.active():
            name_threads(recording, [thread])
        return original(thread)

    wrap_method(undo, "threading", "Thread._delete", delete)
