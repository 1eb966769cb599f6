"""One recording on behalf of `tickline attach`, which ends whatever becomes of that command."""

from __future__ import annotations

import os
import shutil
import sysconfig
from _thread import RLock
from contextlib import suppress
from typing import Any

from tickline import _recorder
from tickline._model.lazy import import_named
from tickline._record import facts
from tickline._record.attaching.channel import Channel
from tickline._record.machine import this_machine
from tickline._record.session import Session
from tickline._record.settings import Settings, checked_threshold
from tickline._record.sources.registry import SOURCES
from tickline._record.sources.running import Sources
from tickline._record.stacks import running_threads
from tickline._record.temporary_folder import budget_in, make_temporary_folder

_FRAMES_KEPT, _THREADS_KEPT = 40, 200
_BUSY = "already has a profile; attach once that has stopped"


class Attachment:
    """It gives way to a profile that the program starts meanwhile, as a Background does."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._lock = RLock()
        self._session: Session | None = None

    def run(
        self,
        seconds: float,
        calls: Any,
        max_overhead: float | None,
        exporting: bool,
        sample_hz: float,
        keep_slow: str | None = None,
    ) -> None:
        if _recorder.active() or Session.outer:
            return self._channel.send(error=_BUSY)
        temporary, folder = make_temporary_folder()
        try:
            settings = Settings(
                calls,
                executors=True,
                max_bytes=budget_in(temporary, exporting=exporting),
                on_full="overwrite",
                capture_dir=folder,
                cuda="if used",
                max_overhead=max_overhead,
                open_frames=True,
                is_budget_shared=True,
                sample_hz=sample_hz,
                servers=True,
            )
            if keep_slow:
                settings = settings._replace(max_bytes=None, is_budget_shared=False)
                settings = settings.keeping_slow(checked_threshold(keep_slow))
            if self._record(settings.checked(), seconds, temporary):
                # `attach` takes the folder over by renaming it. If it dies first, this removes it.
                while self._channel.receive(None) is not None:
                    pass
        finally:
            shutil.rmtree(temporary, ignore_errors=True)

    def _record(self, settings: Settings, seconds: float, temporary: str) -> bool:
        try:
            facts.warnings_are_wanted = False
            sources = Sources(settings)
            sources.prepare()  # which may have to compile the bridge to torch
            with self._lock:
                if _recorder.active() or Session.outer:
                    self._channel.send(error=_BUSY)
                    return False
                Session.outer = self
                self._session = Session(sources, os.urandom(8).hex(), _metadata(settings))
            tree = _recorder.process_tree_address()
            folder = settings.kept_dir or settings.capture_dir
            self._channel.send(temporary=temporary, folder=folder, pid=os.getpid(), tree=tree)
            with suppress(TimeoutError):
                self._channel.receive(seconds)
            return True
        finally:
            self._stop()

    def _stop(self, **message: Any) -> None:
        with self._lock:
            session, self._session = self._session, None
            try:
                if session:
                    session.stop()
                    self._channel.send(stopped=True, **message)
            finally:
                facts.warnings_are_wanted = True
                if Session.outer is self:
                    Session.outer = None

    def suspend(self) -> None:
        with self._lock:
            if self._session:
                self._stop(why="started a profile of its own")

    def resume(self, captures: object) -> None:
        """An attachment that gave way is over."""


def import_sources() -> None:
    """Import the sources that need no library, and what they need of a server."""
    for entry in SOURCES:
        if not entry.library or entry.library.startswith("tickline."):
            import_named(entry.location)
    sysconfig.get_paths()  # which imports its data, as tracing calls would


def _after_fork() -> None:
    facts.warnings_are_wanted = True
    if isinstance(Session.outer, Attachment):
        Session.outer = None


os.register_at_fork(after_in_child=_after_fork)


def _metadata(settings: Settings) -> dict[str, Any]:
    threads = [
        {
            "name": thread.name,
            "stack": [
                f"{code.co_qualname} ({os.path.basename(code.co_filename)}:{line})"
                for code, line in thread.frames[-_FRAMES_KEPT:]
                if not code.co_qualname.startswith("Thread._bootstrap")
            ],
        }
        for thread in sorted(running_threads(), key=lambda thread: thread.tid)[:_THREADS_KEPT]
    ]
    metadata = {"machine": this_machine(), "threads_at_start": threads}
    return metadata | ({} if settings.calls == "none" else {"traced_calls": settings.calls})
