"""One recording, from start to stop, with the hooks that feed it."""

from __future__ import annotations

import atexit
import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from tickline import _recorder
from tickline._capture import (
    compiled,
    ended_children,  # noqa: F401 (a forked child may no longer be allowed to read our files)
    facts,
    following,
)
from tickline._capture.children import Children
from tickline._capture.guard import Guard
from tickline._capture.hooks import Hooks, prepare
from tickline._capture.settings import Settings
from tickline._capture.subprocesses import count_unrecorded_subprocesses
from tickline._capture.thread_names import name_live_threads
from tickline._model.errors import StateError, TicklineError, WriteError
from tickline._recorder import Capture

_running: set[Session] = set()


class Bystander(Protocol):
    """Records whenever no profile does, and otherwise reads the profile's recording."""

    def make_way(self) -> None: ...
    def take_over(self, captures: list[Capture]) -> None: ...


class Session:
    """Starts recording when it is made. Any thread may stop it.

    One without a `profile_id` is the bystander's own.
    """

    bystander: Bystander | None = None
    # The profile of `tickline run`, which the program's own profiles interrupt.
    outer: Bystander | None = None

    def __init__(self, settings: Settings, profile_id: str, metadata: Mapping[str, Any]) -> None:
        prepare(settings)
        self._is_profile = bool(profile_id)
        for other in self._others():
            other.make_way()
        if _recorder.followed_settings() is not None:
            note_own_profile()
        self._pid = os.getpid()
        self._given = metadata
        self._children = Children(settings) if settings.children else None
        try:
            self._recording = _start(settings, self._children)
        except TicklineError:
            self._hand_over([])
            raise
        if Hooks.current:
            Hooks.current.remove()  # an ancestor's, which a profile of our own replaces
        self._hooks = Hooks(self._recording.run)
        _running.add(self)
        try:
            self.publish(profile=profile_id, job=facts.job_id())
            with Guard("this process's name or rank is missing"):
                self.publish(process=facts.process_name(), metadata=facts.distributed_info())
            self.publish(metadata=dict(metadata))
            if self._children:
                undo, folder = self._hooks.undo, self._children.folder
                following.watch_workers(self._hooks)
                with Guard("Python subprocesses are missing"):
                    self._children.invite_subprocesses(undo)
                count_unrecorded_subprocesses(undo, folder, settings.children == "all")
            self._hooks.install(settings)
        except BaseException:
            self.stop()
            raise

    def publish(self, **new_facts: Any) -> None:
        facts.publish(self._recording, **new_facts)

    def toggle(self, enable: bool, activity: str) -> None:
        if activity == "CPU":
            self._recording.set_paused(not enable)
        for toggle in self._hooks.toggles:
            toggle(enable, activity)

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
        finally:
            captures = self._with_children(self._recording.stop())
            self._hand_over(captures)
        return captures

    def _hand_over(self, captures: list[Capture]) -> None:
        for other in self._others():
            other.take_over(captures)

    def _others(self) -> list[Bystander]:
        others = (Session.outer, Session.bystander) if self._is_profile else ()
        return [other for other in others if other]

    def _with_children(self, own: Capture | None) -> list[Capture]:
        if own is None:
            return []
        with Guard("child processes are missing"):
            return [own, *(self._children.collect(own) if self._children else ())]
        return [own]

    def _publish_latest(self, steps: Sequence[int]) -> None:
        if steps:
            self.publish(metadata={"profiled_steps": steps})
        with Guard("this process's rank is missing"):
            if "distributedInfo" not in self._given and (info := facts.distributed_info()):
                self.publish(metadata=info)
        if compiled.hides_spans:
            self.publish(compiled_spans=True)
        with Guard("some threads may have the wrong names"):
            name_live_threads()
        with Guard("child processes may be missing"):
            if (path := self._recording.path) and not os.path.exists(path):
                folder = os.path.dirname(os.fsdecode(path))
                message = f"the capture in {folder!r} was removed, or closed to this process"
                facts.note_once("capture_removed", message)
            if self._children:
                self._children.note_losses(self._recording)


def note_own_profile() -> None:
    message = f"process {os.getpid()} ran a profile of its own, and its events of that time are"
    facts.note_once("own_profile", f"{message} only in that one")


def _start(settings: Settings, children: Children | None) -> _recorder.Recording:
    folder = os.fsencode(settings.capture_dir or "")
    try:
        if folder and not os.path.isdir(folder):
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
        raise StateError("another profile is already recording in this process; stop it first")
    return recording


@atexit.register
def _stop_at_exit() -> None:
    Session.bystander = Session.outer = None
    for session in list(_running):
        session.stop()
