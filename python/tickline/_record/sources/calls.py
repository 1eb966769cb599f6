"""Traces Python calls, through `sys.monitoring` from Python 3.12 and the profile hook on 3.11."""

import gc
import sys
from collections.abc import Callable
from contextlib import ExitStack

from tickline import _recorder
from tickline._record.facts import note_once, publish, publish_note, warn_and_note
from tickline._record.patching import patch
from tickline._record.settings import Settings
from tickline._record.sources.base import Source, Trial
from tickline._record.sources.call_cost import avoidable_call_ns, hook_costs_ns
from tickline._record.sources.code_roots import set_code_roots
from tickline._record.sources.sampling import is_sampled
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
        set_code_roots()
        if not _recorder.prepare_calls(*wanted, settings.named_calls):
            self._untraced("other tools hold every slot on code objects")
            return
        if _is_watching(settings):
            _recorder.watch_calls(
                settings.max_overhead or 0, avoidable_call_ns(), settings.open_frames
            )
        self._unhook = _hook(settings, self.undo, self._untraced)
        if settings.calls != "none":
            gc.callbacks.append(_recorder.on_collection)
        if settings.with_stack:
            _recorder.record_frames(True)

    def continue_in_child(self) -> None:
        if self._unhook and hook_was_removed():
            _hook_threads(self.settings)  # the child has a budget of its own

    def stop(self) -> None:
        # The hook goes first, because unwinding `undo` calls code that would be traced.
        try:
            if self._unhook:
                if _recorder.on_collection in gc.callbacks:
                    gc.callbacks.remove(_recorder.on_collection)
                self._unhook()
                if self.settings.with_stack:
                    _recorder.record_frames(False)
                if self.settings.open_frames and not hook_was_removed():
                    for thread in running_threads():
                        codes = [code for code, _ in thread.frames]
                        _recorder.record_idle_thread(thread.tid, codes)
        finally:
            super().stop()

    def _untraced(self, cause: str) -> None:
        """Names are traced in case they turn out to be functions, so that alone gets no warning."""
        tell = warn_and_note if self.settings.asks_for_calls else publish_note
        tell("calls_untraced", cause=cause)


def _is_watching(settings: Settings) -> bool:
    return bool(settings.max_overhead or settings.open_frames)


def hook_was_removed() -> bool:
    return sys.version_info < (3, 12) and _recorder.hook_was_removed()


def _hook_threads(settings: Settings) -> bool:
    """Install Python 3.11's hook. Under a budget it may remove itself, if samples can stand in."""
    needs_hook = settings.with_stack or settings.with_modules or settings.named_calls
    share = settings.max_overhead if is_sampled() and not needs_hook else None
    if settings.max_overhead and not share:
        publish(hook_stays_on=True)
    costs = hook_costs_ns() if share else (0, 0)
    return _recorder.hook_threads(_is_watching(settings), share or 0, *costs)


if sys.version_info >= (3, 12):

    def _hook(settings: Settings, undo: ExitStack, untraced: _Untraced) -> Callable[[], None]:
        monitoring = sys.monitoring
        tool = next((tool for tool in _TOOL_IDS if monitoring.get_tool(tool) is None), None)
        if tool is None:
            holders = ", ".join(str(monitoring.get_tool(tool)) for tool in _TOOL_IDS)
            untraced(f"{holders} hold the hooks")
            return lambda: None
        watching = _is_watching(settings)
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

    def _hook(settings: Settings, undo: ExitStack, untraced: _Untraced) -> Callable[[], None]:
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
        if not _hook_threads(settings):
            untraced(held)

        def unhook() -> None:
            if not _recorder.unhook_threads():
                untraced(f"another profiler took sys.setprofile{_MIDWAY}")

        return unhook
