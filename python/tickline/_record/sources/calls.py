"""Traces Python calls, through `sys.monitoring` from Python 3.12 and the profile hook on 3.11."""

import functools
import gc
import os
import sys
import sysconfig
from collections.abc import Callable
from contextlib import ExitStack

from tickline import _recorder
from tickline._model.paths import PACKAGE_FOLDER
from tickline._record.facts import note_once, publish_note, warn_and_note
from tickline._record.patching import patch
from tickline._record.sources.base import Source, Trial
from tickline._record.sources.call_cost import avoidable_call_ns
from tickline._record.stacks import running_threads

# Debuggers, coverage tools and optimisers expect the ids 0, 1 and 5. cProfile wants 2, so that is
# tried last.
_TOOL_IDS = (4, 3, 2)

_MIDWAY = " during the profile, so the calls after that are missing"

_Untraced = Callable[[str], None]  # is told why some calls are not traced


class Calls(Source):
    _unhook: Callable[[], None] | None = None

    @classmethod
    def describe(cls, trial: Trial) -> str:
        if hasattr(sys, "monitoring"):
            return "traced through sys.monitoring"
        return "traced through the profile hook; Python 3.12 and later trace them at less cost"

    def start(self) -> None:
        settings = self.settings
        everywhere = settings.calls == "all" or settings.with_stack
        own = everywhere or settings.calls == "own"
        wanted = own, everywhere, settings.with_modules, own and settings.imports
        _set_code_roots()
        if not _recorder.prepare_calls(*wanted, settings.named_calls):
            self._untraced("other tools hold every slot on code objects")
            return
        watching = bool(settings.max_overhead or settings.open_frames)
        if watching:
            _recorder.watch_calls(
                settings.max_overhead or 0, avoidable_call_ns(), settings.open_frames
            )
        if settings.max_overhead and not hasattr(sys, "monitoring"):
            note_once("overhead_out_of_reach")
        self._unhook = _hook(watching, self.undo, self._untraced)
        if settings.calls != "none":
            gc.callbacks.append(_recorder.on_collection)
        if settings.with_stack:
            _recorder.record_frames(True)

    def stop(self) -> None:
        # The hook goes first, because unwinding `undo` calls code that would be traced.
        try:
            if self._unhook:
                if _recorder.on_collection in gc.callbacks:
                    gc.callbacks.remove(_recorder.on_collection)
                self._unhook()
                if self.settings.with_stack:
                    _recorder.record_frames(False)
                if self.settings.open_frames:
                    for thread in running_threads():
                        codes = [code for code, _ in thread.frames]
                        _recorder.record_idle_thread(thread.tid, codes)
        finally:
            super().stop()

    def _untraced(self, cause: str) -> None:
        """Names are traced in case they turn out to be functions, so that alone gets no warning."""
        tell = warn_and_note if self.settings.asks_for_calls else publish_note
        tell("calls_untraced", cause=cause)


def is_library_file(path: str) -> bool:
    """Whether `calls="own"` leaves out the functions of this file."""
    _set_code_roots()
    return _recorder.is_library_file(os.fsencode(path))


@functools.cache
def _set_code_roots() -> None:
    folders = {sysconfig.get_path(key) for key in ("stdlib", "platstdlib", "purelib", "platlib")}
    libraries = [_as_prefix(folder) for folder in {*folders, os.path.dirname(os.__file__)}]
    _recorder.set_code_roots(_as_prefix(PACKAGE_FOLDER), libraries)


def _as_prefix(folder: str) -> bytes:
    return os.fsencode(os.path.join(folder, ""))


if sys.version_info >= (3, 12):

    def _hook(watching: bool, undo: ExitStack, untraced: _Untraced) -> Callable[[], None]:
        monitoring = sys.monitoring
        tool = next((tool for tool in _TOOL_IDS if monitoring.get_tool(tool) is None), None)
        if tool is None:
            holders = ", ".join(str(monitoring.get_tool(tool)) for tool in _TOOL_IDS)
            untraced(f"{holders} hold the hooks")
            return lambda: None
        by_name = _recorder.watching_callbacks if watching else _recorder.monitoring_callbacks
        callbacks = {getattr(monitoring.events, name): each for name, each in by_name.items()}
        monitoring.use_tool_id(tool, "tickline")
        # The events that a tool has turned off stay off for the next holder of its id. So they are
        # turned on again both when we take the id and when we free it.
        monitoring.restart_events()
        try:
            for event, callback in callbacks.items():
                monitoring.register_callback(tool, event, callback)
        except Exception:  # an audit hook has refused
            monitoring.free_tool_id(tool)
            raise
        monitoring.set_events(tool, sum(callbacks))

        def unhook() -> None:
            is_whole = monitoring.get_tool(tool) == "tickline"
            if is_whole:
                is_whole = monitoring.get_events(tool) == sum(callbacks)
                monitoring.set_events(tool, 0)
                for event, callback in callbacks.items():
                    is_whole &= monitoring.register_callback(tool, event, None) is callback
                monitoring.free_tool_id(tool)
            monitoring.restart_events()
            if not is_whole:
                untraced(f"another tool changed sys.monitoring's tool {tool}{_MIDWAY}")

        return unhook

else:

    def _hook(watching: bool, undo: ExitStack, untraced: _Untraced) -> Callable[[], None]:
        held = "another profiler holds sys.setprofile on some threads"

        def hook_new_thread(arguments: object) -> None:
            if not _recorder.hook_this_thread():
                note_once("calls_untraced", cause=held)

        # threading.setprofile() is not used, because an audit hook that refuses it would kill each
        # new thread before it has run.
        loss = "the calls of new threads may be missing"
        patch(undo, "threading", "Thread._set_ident", loss, after=hook_new_thread)
        patch(
            undo,
            "threading",
            "Thread._delete",
            loss,
            before=lambda _: _recorder.check_ending_thread(),
        )
        if not _recorder.hook_threads(watching):
            untraced(held)

        def unhook() -> None:
            if not _recorder.unhook_threads():
                untraced(f"another profiler took sys.setprofile{_MIDWAY}")

        return unhook
