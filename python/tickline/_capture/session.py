"""One recording, from start to stop, with the hooks that feed it."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from tickline import _recorder
from tickline._capture import facts
from tickline._capture.hooks import install_hooks
from tickline._capture.settings import Settings
from tickline._model.errors import StateError, WriteError
from tickline._recorder import Capture

_running: set[Session] = set()


class Session:
    """Starts recording when it is made. Any thread may stop it."""

    def __init__(self, settings: Settings, profile_id: str, metadata: Mapping[str, Any]) -> None:
        self._undo = ExitStack()
        self._recording = _start(settings)
        _running.add(self)
        try:
            self.publish(process=facts.process_name(), profile=profile_id, metadata=dict(metadata))
            install_hooks(settings, self._undo)
        except BaseException:
            self.stop()
            raise

    def publish(self, **new_facts: Any) -> None:
        facts.publish(self._recording, **new_facts)

    def set_paused(self, paused: bool) -> None:
        self._recording.set_paused(paused)

    def snapshot(self) -> list[Capture]:
        """What has been recorded so far; nothing in a forked child."""
        self._name_threads()
        own = self._recording.snapshot()
        return [own] if own else []

    def stop(self) -> list[Capture]:
        _running.discard(self)
        try:
            self._undo.close()
            self._name_threads()
        finally:
            own = self._recording.stop()
        return [own] if own else []

    def _name_threads(self) -> None:
        """A thread may have been renamed, or have recorded only from native code."""
        if threading := sys.modules.get("threading"):
            self._recording.name_live_threads(
                {
                    thread.native_id: thread.name.encode(errors="backslashreplace")
                    for thread in threading.enumerate()
                    if getattr(thread, "native_id", None)
                }
            )


def _start(settings: Settings) -> _recorder.Recording:
    folder = os.fsencode(settings.capture_dir or "")
    try:
        if folder:
            os.makedirs(folder, exist_ok=True)
        recording = _recorder.start(
            settings.budget,
            settings.on_full == "overwrite",
            bool(settings.thread_time),
            folder,
            b"",
            settings.for_children(),
        )
    except OSError as error:
        raise WriteError(
            f"cannot record into {settings.capture_dir!r}: {error.strerror}; "
            "choose another capture_dir"
        ) from error
    if recording is None:
        raise StateError(
            "another profile is already recording in this process (`tickline run` starts one too); "
            "stop it first"
        )
    return recording


@atexit.register
def _stop_at_exit() -> None:
    for session in list(_running):
        session.stop()
