"""The width that output should fit."""

import os
from contextlib import suppress
from typing import TextIO

_NARROWEST = 30


def width_of(stream: TextIO | None) -> int | None:
    """None unless the stream is a terminal. As for other programs, COLUMNS overrides its width."""
    with suppress(OSError, ValueError):
        if stream and stream.isatty():
            given = os.environ.get("COLUMNS", "")
            width = int(given) if given.isdecimal() else os.get_terminal_size(stream.fileno())[0]
            return max(width or 80, _NARROWEST)
    return None
