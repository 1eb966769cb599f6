"""Names for threads that were renamed, or that only recorded from native code."""

from collections.abc import Iterable
from types import BuiltinFunctionType

from tickline import _recorder
from tickline._record.import_hooks import imported
from tickline._record.patching import patch
from tickline._record.sources.base import Source


class ThreadNames(Source):
    """Takes each thread's name when it ends, and those of live threads at a snapshot or a stop."""

    def start(self) -> None:
        loss = "some threads may have the wrong names"
        patch(self.undo, "threading", "Thread._delete", loss, before=_name)
        self.undo.callback(self.flush)

    def flush(self) -> None:
        if threading := imported("threading"):
            _name(list(threading._active.values()))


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
