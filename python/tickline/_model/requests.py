"""The names that a server's requests and their turns have in a trace.

A turn is one stretch for which a thread worked on a request. That of a task is named by where the
task then awaits.
"""

import re
from typing import NamedTuple

# A request's route is known only at its end, so one that never ended has this name.
UNFINISHED_REQUEST = "unfinished request"
NO_ROUTE = "(no route)"

LAST_TURN = "task finishes"
THREAD_TURN = "request on a thread"  # the whole of a WSGI request
POOL_TURN = "pool work"

EVERYTHING = 999_999_999  # as the line that an await needs

_AWAITS = "awaits "
_FRAME = re.compile(r"(.*) \((.*):(\d{1,9}), from (\d{1,9})(?:, needs (\d{1,9}|all))?\)", re.DOTALL)


class AwaitFrame(NamedTuple):
    function: str
    file: str
    line: int
    first_line: int  # of the function
    needs: int  # the line of the latest earlier `await` that this one must follow, or 0

    def __str__(self) -> str:
        needs = f", needs {'all' if self.needs == EVERYTHING else self.needs}" if self.needs else ""
        return f"{self.function} ({self.file}:{self.line}, from {self.first_line}{needs})"


class AwaitPlace(NamedTuple):
    frames: tuple[AwaitFrame, ...]  # the user's, the outermost first
    callee: str  # the library's coroutine that the last of them awaits; "" for a future or a task

    def __str__(self) -> str:
        return _AWAITS + " > ".join([*map(str, self.frames), self.callee or "a future"])

    @classmethod
    def of_turn(cls, name: str) -> "AwaitPlace":
        """A turn that ends in no await has no frames and no callee."""
        *frames, callee = name.removeprefix(_AWAITS).split(" > ")
        return cls(
            tuple(
                AwaitFrame(x[1], x[2], int(x[3]), int(x[4]), _needs_in(x[5]))
                for x in map(_FRAME.fullmatch, frames)
                if x
            ),
            callee if name.startswith(_AWAITS) and callee != "a future" else "",
        )


def _needs_in(text: str | None) -> int:
    return EVERYTHING if text == "all" else int(text or 0)
