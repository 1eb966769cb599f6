"""A child process's part in an ancestor's profile: it starts and stops recording with it."""

import atexit
import os
from contextlib import ExitStack

from tickline import _recorder
from tickline._record import facts
from tickline._record.guard import describe, is_from_signal_handler
from tickline._record.identity import distributed_info, process_name
from tickline._record.introspection import name_of_process
from tickline._record.launcher import job_facts
from tickline._record.patching import patch
from tickline._record.processes.subprocesses import count_unrecorded_subprocesses
from tickline._record.settings import Settings
from tickline._record.sources.running import Sources

_changing: dict[int, object] = {}  # a lock for each pid, since a real one could be inherited locked
_introduced: tuple[int, int] | None = None  # a pid and a run


def follow(settings: str | None) -> None:
    """Start or stop this process's sources to match the active recording.

    `settings` are those of an ancestor's profile, or None if no ancestor is recording.
    """
    global _introduced
    recording = _recorder.active()
    run = recording.run if recording else None
    # Starting a source can receive a message or run a pending call, which would enter this again.
    turn = object()
    if _changing.setdefault(os.getpid(), turn) is not turn:
        return
    try:
        # A forked child keeps the sources that it inherited for as long as it records the same run.
        if Sources.current and Sources.current.run != run:
            Sources.current.stop()
        if settings is None or recording is None or _introduced == (os.getpid(), run):
            return
        _introduced = os.getpid(), recording.run
        facts.publish(process=process_name(), parent=os.getppid())
        if rank := distributed_info():
            facts.publish(metadata=rank, **job_facts())
        if Sources.current is None:
            folder = os.path.dirname(os.fsdecode(recording.path))
            _start(Sources(Settings.from_parent(settings)), recording.run, folder)
        else:
            Sources.current.continue_in_child()
    except Exception as error:
        if is_from_signal_handler(error):
            raise
        facts.publish_note("child_hooks_failed", pid=os.getpid(), error=describe(error))
    finally:
        _changing.clear()


def _start(sources: Sources, run: int, folder: str) -> None:
    watch_workers(sources.undo)
    count_unrecorded_subprocesses(sources.undo, folder, sources.settings.children == "all")
    sources.start(run)


def watch_workers(undo: ExitStack) -> None:
    """Record each multiprocessing worker's name, and stop its sources before it calls os._exit."""
    patch(
        undo,
        "multiprocessing.process",
        "BaseProcess._bootstrap",
        "worker processes may have the wrong names",
        before=lambda arguments: facts.publish(process=name_of_process(arguments[0])),
        after=lambda arguments: _finish(),
    )


@atexit.register
def _finish() -> None:
    if Sources.current and _recorder.followed_settings() is not None:
        Sources.current.stop()
