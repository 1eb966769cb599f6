"""Names for threads that were renamed, or that only recorded from native code."""

from collections.abc import Iterable
from types import BuiltinFunctionType

from tickline import _recorder
from tickline._record.facts import publish
from tickline._record.import_hooks import imported
from tickline._record.patching import patch
from tickline._record.sources.base import Source

# A program may start any number of threads, and the catalog is never overwritten.
_MOST_SAMPLED_NAMES = 2000


class ThreadNames(Source):
    """Takes each thread's name when it ends, and those of live threads at a snapshot or a stop."""

    def start(self) -> None:
        self._published: dict[int, str] = {}
        loss = "some threads may have the wrong names"
        patch(self.undo, "threading", "Thread._delete", loss, before=self._name)
        self.undo.callback(self.flush)

    def flush(self) -> None:
        if threading := imported("threading"):
            self._name(threading._active.copy().values())

    def _name(self, threads: Iterable[object]) -> None:
        # Under gevent, many threads are greenlets that share one real thread and its id.
        if type((threading := imported("threading")).get_ident) is not BuiltinFunctionType:
            threads = [thread for thread in threads if thread is threading._main_thread]
        if not (recording := _recorder.active()):
            return
        names = {
            state["_native_id"]: state["_name"].encode(errors="backslashreplace")
            for state in map(_recorder.attributes_of, threads)
            if state.get("_native_id")
        }
        without_spans = recording.name_live_threads(names)
        if self.settings.sample_hz and len(self._published) < _MOST_SAMPLED_NAMES:
            only_sampled = {tid: names[tid].decode() for tid in without_spans}
            # Other threads may be ending too, so `_published` must not be iterated over.
            new = {tid: x for tid, x in only_sampled.items() if self._published.get(tid) != x}
            if new:
                self._published |= new
                publish(recording, threads=new)
