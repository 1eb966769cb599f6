"""Tracing Python calls: `sys.monitoring` from 3.12, and the profile hook before."""

import gc
import os
import sys
import sysconfig
from collections.abc import Callable
from contextlib import ExitStack

from tickline import _recorder
from tickline._capture.facts import note_once, warn_and_note
from tickline._capture.patching import patch
from tickline._capture.settings import Settings

# Not 0, 1 and 5, which debuggers, coverage tools and optimisers expect, nor at first cProfile's 2.
_TOOL_IDS = (4, 3, 2)

_last_wanted: object = None


def trace_calls(settings: Settings, undo: ExitStack) -> Callable[[], None]:
    """Returns what stops the tracing. That calls no traced code itself."""
    everywhere = settings.calls == "all" or settings.with_stack
    wanted = everywhere or settings.calls == "own", everywhere, settings.with_modules
    package = os.path.dirname(os.path.dirname(__file__))
    libraries = {sysconfig.get_path(key) for key in ("stdlib", "platstdlib", "purelib", "platlib")}
    libraries.add(os.path.dirname(os.__file__))
    ours, *roots = (os.fsencode(os.path.join(path, "")) for path in (package, *libraries))
    if not _recorder.prepare_calls(*wanted, ours, roots):
        warn_and_note("calls_untraced", "calls are not traced: other tools hold every code slot")
        return lambda: None
    unhook = _hook(wanted, undo)
    if settings.calls != "none":
        gc.callbacks.append(_recorder.on_collection)
    if settings.with_stack:
        _recorder.record_frames(True)

    def stop() -> None:
        if _recorder.on_collection in gc.callbacks:
            gc.callbacks.remove(_recorder.on_collection)
        unhook()
        if settings.with_stack:
            _recorder.record_frames(False)

    return stop


if sys.version_info >= (3, 12):

    def _hook(wanted: object, undo: ExitStack) -> Callable[[], None]:
        global _last_wanted
        monitoring = sys.monitoring
        tool = next((tool for tool in _TOOL_IDS if monitoring.get_tool(tool) is None), None)
        if tool is None:
            holders = ", ".join(str(monitoring.get_tool(tool)) for tool in _TOOL_IDS)
            warn_and_note("calls_untraced", f"calls are not traced: {holders} hold the hooks")
            return lambda: None
        callbacks = {
            getattr(monitoring.events, event): callback
            for event, callback in _recorder.monitoring_callbacks.items()
        }
        monitoring.use_tool_id(tool, "tickline")
        # Unwanted code has had its events turned off, and stays so even after the tool is freed.
        if _last_wanted not in (None, wanted):
            monitoring.restart_events()
        _last_wanted = wanted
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
            if not is_whole:
                message = f"another tool changed sys.monitoring's tool {tool}, so calls are missing"
                warn_and_note("calls_untraced", message)

        return unhook

else:

    def _hook(wanted: object, undo: ExitStack) -> Callable[[], None]:
        held = "calls are not traced on threads where another profiler holds sys.setprofile"

        def hook_new_thread(arguments: object) -> None:
            if not _recorder.hook_new_thread():
                note_once("calls_untraced", held)

        # Not threading.setprofile(): an audit hook can make that kill a thread before it has run.
        loss = "the calls of new threads may be missing"
        patch(undo, "threading", "Thread._set_ident", loss, after=hook_new_thread)
        patch(
            undo,
            "threading",
            "Thread._delete",
            loss,
            before=lambda _: _recorder.check_ending_thread(),
        )
        if not _recorder.hook_threads():
            warn_and_note("calls_untraced", held)

        def unhook() -> None:
            if not _recorder.unhook_threads():
                message = "another profiler took sys.setprofile, so calls are missing from then"
                warn_and_note("calls_untraced", message)

        return unhook
