"""Output that every command shares."""

import io
import json
import sys
from collections.abc import Iterable
from typing import Any

from tickline._model.notes import Note
from tickline._text.grid import note_lines, wrapped
from tickline._text.terminal import width_of


def show(text: str, end: str = "\n") -> None:
    """Print an answer, with escapes for any characters that the terminal's encoding lacks."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    print(text, end=end, flush=True)


def show_json(value: Any) -> None:
    show(json.dumps(value, allow_nan=False))


def tell(message: str) -> None:
    """Print a line that is not part of the answer, and so goes to stderr."""
    print(*wrapped(message, width_of(sys.stderr)), sep="\n", file=sys.stderr)


def tell_notes(notes: Iterable[Note], warning: str | None = None) -> None:
    for line in note_lines(notes):
        tell(line)
    if warning:
        tell(f"Warning: {warning}")
