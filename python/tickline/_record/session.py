"""One recording, from start to stop, with the hooks that feed it."""

from __future__ import annotations

import atexit
import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from tickline import _recorder
from tickline._model.errors import StateError, TicklineError, WriteError
from tickline._record import facts
from tickline._record.guard import Guard
from tickline._record.identity import distributed_info, process_name
from tickline._record.launcher import job_facts
from tickline._record.processes import (
    ended_children,  # noqa: F401
    following_parent,
)
from tickline._record.processes.children import Children
from tickline._record.processes.subprocesses import count_unrecorded_subprocesses
from tickline._record.settings import Settings
from tickline._record.sources.running import Sources
from tickline._record.sources.torch import compiled
from tickline._recorder import Capture

_running: set[Session] = set()


class Background(Protocol):
    """Records whenever no profile does, since a process has only one recording at a time."""

    def suspend(self) -> None:
        """Stop recording, because a profile is about to start."""

    def resume(self, captures: list[Capture]) -> None:
        """Record again. `captures` are those of the profile that has just stopped."""


class Session:
    """Starts recording when it is made. Any thread may stop it.

    An empty `profile_id` marks the recording that ExecutionTraceObserver starts when no profile
    is running.
    """

    observer: Background | None = None  # a running ExecutionTraceObserver
    outer: Background | None = None  # the profile of `tickline run`

    def __init__(self, sources: Sources, profile_id: str, metadata: Mapping[str, Any]) -> None:
        settings = sources.settings
        sources.prepare()
        self._sources = sources
        self._is_profile = bool(profile_id)
        for background in self._backgrounds():
            background.suspend()
        if _recorder.followed_settings() is not None:
            facts.note_once("own_profile", pid=os.getpid())
        self._pid = os.getpid()
        self._given = metadata
        self._children = Children(settings) if settings.children or settings.sample_hz else None
        try:
            self._recording = _start(settings, self._children)
        except TicklineError:
            self._resume_backgrounds([])
            raise
        if Sources.current:
            Sources.current.stop()  # they fed a parent's profile, which this one replaces
        _running.add(self)
        try:
            self.publish(profile=profile_id, **job_facts())
            with Guard("this process's name or rank is missing"):
                self.publish(process=process_name(), metadata=distributed_info())
            self.publish(metadata=dict(metadata))
            if self._children and settings.children:
                following_parent.watch_workers(sources.undo)
                with Guard("Python subprocesses are missing"):
                    self._children.invite_subprocesses(sources.undo)
                count_unrecorded_subprocesses(
                    sources.undo, self._children.folder, settings.children == "all"
                )
            sources.start(self._recording.run)
        except BaseException:
            self.stop()
            raise

    def publish(self, **new_facts: Any) -> None:
        facts.publish(self._recording, **new_facts)

    def set_paused(self, activity: str, paused: bool) -> None:
        if activity == "CPU":
            self._recording.set_paused(paused)
        self._sources.set_paused(activity, paused)

    def snapshot(self, steps: Sequence[int] = ()) -> list[Capture]:
        """What has been recorded so far, with this process's capture first."""
        self._sources.flush()
        self._publish_latest(steps)
        return self._with_children(self._recording.snapshot())

    def stop(self, steps: Sequence[int] = ()) -> list[Capture]:
        _running.discard(self)
        if os.getpid() != self._pid:
            return []  # a forked child records for as long as its parent does
        try:
            self._sources.stop()
            self._publish_latest(steps)
        finally:
            captures = self._with_children(self._recording.stop())
            self._resume_backgrounds(captures)
        return captures

    def _resume_backgrounds(self, captures: list[Capture]) -> None:
        for background in self._backgrounds():
            background.resume(captures)

    def _backgrounds(self) -> list[Background]:
        if not self._is_profile:
            return []
        return [background for background in (Session.outer, Session.observer) if background]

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
            if "distributedInfo" not in self._given and (info := distributed_info()):
                self.publish(metadata=info)
        if compiled.hides_spans:
            self.publish(compiled_spans=True)
        with Guard("child processes may be missing"):
            if (path := self._recording.path) and not os.path.exists(path):
                folder = os.path.dirname(os.fsdecode(path))
                facts.note_once("capture_removed", folder=folder)
            if self._children and self._sources.settings.children:
                self._children.note_losses(self._recording)


def _start(settings: Settings, children: Children | None) -> _recorder.Recording:
    folder = os.fsencode(settings.capture_dir or "")
    try:
        if folder and not os.path.isdir(folder):
            os.makedirs(folder, exist_ok=True)
        recording = _recorder.start(
            settings.budget,
            settings.on_full == "overwrite",
            bool(settings.thread_time),
            settings.budget_of_all,
            settings.budget_of_samples,
            folder,
            os.fsencode(children.folder if children else ""),
            settings.for_children(),
            bool(settings.children),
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
    Session.observer = Session.outer = None
    for session in list(_running):
        session.stop()
