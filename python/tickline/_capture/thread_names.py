"""Names for threads that were renamed, or that only recorded from native code."""

from collections.abc import Iterable
from contextlib import ExitStack
from types import BuiltinFunctionType

from tickline import _recorder
from tickline._capture.imports import imported
from tickline._capture.patching import patch

_LOSS = "some threads may have the wrong names"


def name_live_threads() -> None:
    if threading := imported("threading"):
        _name(list(threading._active.values()))


def name_threads_as_they_end(undo: ExitStack) -> None:
    patch(undo, "threading", "Thread._delete", _LOSS, before=_name)


def _name(threads: Iterable[object]) -> None:
    # Under gevent, many threads are greenlets that share one real thread and its id.
    if type((threading := imported("threading")).get_ident) is not BuiltinFunctionType:
        threads = [thread for thread in threads if thread is threading._main_thread]
    if recording := _recorder.active():
        recording.name_live_threads(
            {
                state["_native_id"]: state["_name"].encode(errors="backslashreplace")
                for state in map(_recorder.attributes_of, threads)
                if state.get("_native_id")
            }
        )
