"""Tracing Python calls: `sys.monitoring` from 3.12, and the profile hook before."""

import gc
import os
import sys
import sysconfig
import threading
from collections.abc import Callable

from tickline import _recorder
from tickline._capture.facts import warn_and_note

# Not 0, 1 and 5, which debuggers, coverage tools and optimisers expect, nor at first cProfile's 2.
_TOOL_IDS = (4, 3, 2)

_library_code_is_disabled = False


def trace_calls(*, everywhere: bool) -> Callable[[], None]:
    """Returns what stops the tracing. That calls no traced code itself."""
    package = os.path.dirname(os.path.dirname(__file__))
    libraries = {sysconfig.get_path(key) for key in ("stdlib", "platstdlib", "purelib", "platlib")}
    libraries.add(os.path.dirname(os.__file__))
    ours, *roots = (os.fsencode(os.path.join(path, "")) for path in (package, *libraries))
    if not _recorder.prepare_calls(everywhere, ours, roots):
        warn_and_note("calls_untraced", "calls are not traced: other tools hold every code slot")
        return lambda: None
    unhook = _hook(everywhere)
    gc.callbacks.append(_recorder.on_collection)

    def stop() -> None:
        if _recorder.on_collection in gc.callbacks:
            gc.callbacks.remove(_recorder.on_collection)
        unhook()

    return stop


if sys.version_info >= (3, 12):

    def _hook(everywhere: bool) -> Callable[[], None]:
        global _library_code_is_disabled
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
        if everywhere and _library_code_is_disabled:
            monitoring.restart_events()
        _library_code_is_disabled = not everywhere
        for event, callback in callbacks.items():
            monitoring.register_callback(tool, event, callback)
        monitoring.set_events(tool, sum(callbacks))

        def unhook() -> None:
            monitoring.set_events(tool, 0)
            for event in callbacks:
                monitoring.register_callback(tool, event, None)
            monitoring.free_tool_id(tool)

        return unhook

else:

    def _hook(everywhere: bool) -> Callable[[], None]:
        held_for_new_threads = threading.getprofile() is not None
        if not held_for_new_threads:
            threading.setprofile(_recorder.adopt_thread)
        if (taken := _recorder.hook_threads(True)) or held_for_new_threads:
            message = "calls are not traced on threads where another profiler holds sys.setprofile"
            warn_and_note("calls_untraced", message)

        def unhook() -> None:
            if _recorder.hook_threads(False) > taken:
                message = "another profiler took sys.setprofile, so later calls are missing"
                warn_and_note("calls_untraced", message)
            if threading.getprofile() is _recorder.adopt_thread:
                threading.setprofile(None)

        return unhook
