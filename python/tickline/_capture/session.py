"""One recording, from start to stop, with the hooks that feed it."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tickline import _recorder
from tickline._capture import facts
from tickline._capture.children import Children
from tickline._capture.hooks import Hooks
from tickline._capture.settings import Settings
from tickline._model.errors import StateError, WriteError
from tickline._recorder import Capture

_running: set[Session] = set()


class Session:
    """Starts recording when it is made. Any thread may stop it."""

    def __init__(self, settings: Settings, profile_id: str, metadata: Mapping[str, Any]) -> None:
        self._pid = os.getpid()
        self._children = Children(settings) if settings.children else None
        self._recording = _start(settings, self._children)
        if Hooks.current:
            Hooks.current.remove()  # an ancestor's, which a profile of our own replaces
        self._hooks = Hooks(self._recording.run)
        _running.add(self)
        try:
            self.publish(
                process=facts.process_name(),
                profile=profile_id,
                job=facts.job_id(),
                metadata=dict(metadata),
            )
            if self._children:
                self._children.watch_subprocesses(self._hooks.undo)
            self._hooks.install(settings)
        except BaseException:
            self.stop()
            raise

    def publish(self, **new_facts: Any) -> None:
        facts.publish(self._recording, **new_facts)

    def set_paused(self, paused: bool) -> None:
        self._recording.set_paused(paused)

    def snapshot(self, steps: Sequence[int] = ()) -> list[Capture]:
        """What has been recorded so far, this process's first; nothing in a forked child."""
        self._publish_latest(steps)
        return self._with_children(self._recording.snapshot())

    def stop(self, steps: Sequence[int] = ()) -> list[Capture]:
        _running.discard(self)
        if os.getpid() != self._pid:
            return []  # a forked child records for as long as its parent does
        try:
            self._hooks.remove()
            self._publish_latest(steps)
            if self._children and (missed := self._children.unrecorded(self._recording.run)).count:
                facts.publish_note(missed, self._recording)
        finally:
            captures = self._with_children(self._recording.stop())
        return captures

    def _with_children(self, own: Capture | None) -> list[Capture]:
        if own is None:
            return []
        return [own, *(self._children.collect(own) if self._children else ())]

    def _publish_latest(self, steps: Sequence[int]) -> None:
        if steps:
            self.publish(metadata={"profiled_steps": steps})
        # A thread may have been renamed, or have recorded only from native code.
        if threading := sys.modules.get("threading"):
            self._recording.name_live_threads(
                {
                    thread.native_id: thread.name.encode(errors="backslashreplace")
                    for thread in threading.enumerate()
                    if getattr(thread, "native_id", None)
                }
            )


def _start(settings: Settings, children: Children | None) -> _recorder.Recording:
    folder = os.fsencode(settings.capture_dir or "")
    try:
        if folder:
            os.makedirs(folder, exist_ok=True)
        recording = _recorder.start(
            settings.budget,
            settings.on_full == "overwrite",
            bool(settings.thread_time),
            folder,
            os.fsencode(children.folder if children else ""),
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
