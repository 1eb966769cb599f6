"""Makes users' text safe to print in a terminal, and fits it to a width."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from os.path import commonprefix

_ELLIPSIS = "..."
_PARTIAL = "[partial]"
_LEAST_MARKED_WIDTH = 16  # for the mark, an ellipsis, and a number that tells cut names apart


def marked_partial(name: str) -> str:
    """The mark comes first, because a long name loses its end."""
    return f"{_PARTIAL} {name}"


def room_for_marks(names: Iterable[str], width: int) -> int:
    """`width`, unless cutting these names to it would cut a mark."""
    if width < _LEAST_MARKED_WIDTH and any(name.startswith(_PARTIAL) for name in names):
        return _LEAST_MARKED_WIDTH
    return width


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot move the cursor or start a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )


def pad(text: str, width: int, *, left: bool = False) -> str:
    """Fill `width` terminal columns, with the text on the left or the right."""
    filling = " " * (width - display_width(text))
    return text + filling if left else filling + text


def shorten_all(names: Iterable[str], width: int | None) -> dict[str, str]:
    """Cut each name to `width`, so that different names still look different."""
    shown = {name: printable(name) for name in names}
    if width is None:
        return shown
    room = max(width - len(_ELLIPSIS), 1)
    alike = defaultdict(list)
    for name, text in shown.items():
        if len(text) >= room:
            alike[text[:room]].append(name)
    for head, group in alike.items():
        texts = [shown[name] for name in group]
        cut = [head + _ELLIPSIS] if len(group) == 1 else _show_differences(texts, room)
        shown.update(zip(group, cut, strict=True))
    return shown


def _show_differences(texts: list[str], room: int) -> list[str]:
    head = texts[0][: room // 2]
    if texts[0].startswith(_PARTIAL) and len(head) < len(_PARTIAL) < room:
        head = _PARTIAL
    tail_room = room - len(head)
    shared = len(commonprefix(texts))  # noqa: RUF071 (these are not paths)
    tails = [text[min(shared, len(text) - tail_room) :] for text in texts]
    cut = [
        head + _ELLIPSIS + (tail if len(tail) <= tail_room else tail[: tail_room - 3] + _ELLIPSIS)
        for tail in tails
    ]
    if len(set(cut)) == len(cut):
        return cut
    # The names differ in more places than there is room to show, so number them instead.
    numbers = [f"#{number}" for number in range(1, len(cut) + 1)]
    return [text[: -len(mark)] + mark for text, mark in zip(cut, numbers, strict=True)]
