"""The sources that one recording uses, driven together and kept from harming the program."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from tickline import _recorder
from tickline._model.lazy import import_named
from tickline._record.guard import Guard
from tickline._record.import_hooks import imported, when_imported
from tickline._record.settings import Settings
from tickline._record.sources.base import Source
from tickline._record.sources.registry import SOURCES, Entry


class Sources:
    # Those that have started. A process has one active recording, and so one set of them.
    current: Sources | None = None

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.run: int | None = None  # of the recording that they feed
        self.undo = ExitStack()  # for the owner's own patches, which are undone after the sources
        wanted = (entry for entry in SOURCES if entry.is_wanted(settings))
        self._entries = sorted(wanted, key=lambda entry: entry.is_innermost)
        self._made: dict[Entry, Source] = {}

    def prepare(self) -> None:
        for entry in self._available():
            with Guard(entry.loss):
                self._source(entry)
            if source := self._made.get(entry):
                source.prepare()

    def warm_up(self) -> None:
        for entry in self._available():
            with Guard(entry.loss):
                self._source(entry).warm_up()

    def start(self, run: int) -> None:
        self.run, Sources.current = run, self
        for entry in self._entries:
            if entry.library:
                start = partial(self._start_untraced, entry)
                self.undo.callback(when_imported(entry.library, start, entry.loss))
            else:
                with Guard(entry.loss, warns=True):
                    self._source(entry).start()

    def set_paused(self, activity: str, paused: bool) -> None:
        self._tell_each(lambda source: source.set_paused(activity, paused))

    def continue_in_child(self) -> None:
        self._tell_each(lambda source: source.continue_in_child())

    def flush(self) -> None:
        self._tell_each(lambda source: source.flush())

    def stop(self) -> None:
        if Sources.current is self:
            Sources.current = None
        entries, self._entries = self._entries, []
        self._stop_in_reverse(entries)

    def _available(self) -> list[Entry]:
        return [entry for entry in self._entries if not entry.library or imported(entry.library)]

    def _source(self, entry: Entry) -> Source:
        if entry not in self._made:
            self._made[entry] = import_named(entry.location)(self.settings)
        return self._made[entry]

    def _start_untraced(self, entry: Entry, library: object) -> None:
        # The program may import the library late, when its calls are already being traced.
        _recorder.hide_calls(True)
        try:
            if entry in self._entries:  # which is empty once they have begun to stop
                self._source(entry).start()
        finally:
            _recorder.hide_calls(False)

    def _tell_each(self, tell: Callable[[Source], None]) -> None:
        for entry, source in list(self._made.items()):
            with Guard(entry.loss, warns=True):
                tell(source)

    def _stop_in_reverse(self, entries: list[Entry]) -> None:
        """Stop every source even if one raises. An ExitStack's own calls would be traced."""
        guard = Guard("tickline could not undo one of its hooks", warns=True)
        if not entries:
            with guard:
                self.undo.close()
            return
        try:
            with guard:
                if source := self._made.pop(entries[-1], None):
                    source.stop()
        finally:
            self._stop_in_reverse(entries[:-1])
