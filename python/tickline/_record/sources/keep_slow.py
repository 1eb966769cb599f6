"""Has a flight recorder save the stretch around each slow request or step."""

import os

from tickline import _recorder
from tickline._model.errors import WriteError
from tickline._record.facts import publish
from tickline._record.sources.base import Source

_BUDGETS = 4  # the saved files may take this many times `max_bytes`


class KeepSlow(Source):
    def prepare(self) -> None:
        folder = self.settings.kept_dir
        try:
            os.makedirs(folder, exist_ok=True)
            reason = "" if os.access(folder, os.W_OK | os.X_OK) else "Permission denied"
        except OSError as error:
            reason = str(error.strerror)
        if reason:
            raise WriteError(f"cannot save into {folder!r}: {reason}; choose another capture_dir")

    def start(self) -> None:
        self.undo.callback(_recorder.stop_keeping_slow)
        self.continue_in_child()

    def continue_in_child(self) -> None:
        settings = self.settings
        publish(metadata={"keep_slow_ns": settings.keep_slow_ns})
        folder, room = os.fsencode(settings.kept_dir), _BUDGETS * settings.budget
        _recorder.keep_slow(folder, settings.keep_slow_ns, min(room, 2**63))
