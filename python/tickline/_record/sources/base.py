"""What every source of events can do."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from tickline._record.settings import Settings

if TYPE_CHECKING:
    from tickline._model.trace import Trace

# Runs a function under a profile of the CPU, and returns what was recorded. Its keywords are
# further options of the profile.
Trial = Callable[..., "Trace"]


class Source:
    """Records one kind of event on the program's behalf, for one recording.

    A subclass overrides the methods that it needs. If any of them but `prepare` raises, the trace
    gets a note and the program goes on. `stop` is called even if `start` failed or never ran.
    """

    def __init__(self, settings: Settings) -> None:
        """Change nothing here: the object may be dropped without being started or stopped."""
        self.settings = settings
        self.undo = ExitStack()  # which `stop` unwinds

    @classmethod
    def describe(cls, trial: Trial) -> str:
        """For `tickline doctor`: how this source works on this machine, or why it does not."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Do slow work before the recording starts. An error raised here reaches the caller."""

    def warm_up(self) -> None:
        """Pay one-time costs. This is called in each of a schedule's warm-up steps."""

    def start(self) -> None:
        """Begin to feed the active recording."""

    def continue_in_child(self) -> None:
        """Go on in a forked child, which has a recording of its own."""

    def set_paused(self, activity: str, paused: bool) -> None:
        """Pause or resume, if this source records the ProfilerActivity of that name."""

    def flush(self) -> None:
        """Put whatever is buffered into the recording, because a snapshot is about to be taken."""

    def stop(self) -> None:
        self.undo.close()
