"""Figures as the report's sentences give them."""

from tickline._text.cells import printable

_NAME_WIDTH = 240


def percent(part: float, whole: float) -> str:
    """Never rounds to all or to nothing what is neither."""
    share = 100 * part / whole if whole else 0
    if 0 < share < 1:
        return "<1%"
    return ">99%" if 99 < share < 100 else f"{share:.0f}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def shown(name: str, width: int = _NAME_WIDTH) -> str:
    """C++ names run to thousands of characters, and tend to differ at both ends."""
    text = printable(name)
    tail = width // 4
    return text if len(text) <= width else f"{text[: width - tail - 1]}…{text[-tail:]}"
