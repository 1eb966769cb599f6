"""Figures and names, formatted for use inside sentences."""

from collections.abc import Sequence

from tickline._text.cells import printable

_NAME_WIDTH = 240
_MOST_NAMES = 12


def percent(part: float, whole: float) -> str:
    """A whole percentage, which reads 0% or 100% only if it is exactly that."""
    share = 100 * part / whole if whole else 0
    if 0 < share < 1:
        return "<1%"
    return ">99%" if 99 < share < 100 else f"{share:.0f}%"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def shown(name: str, width: int = _NAME_WIDTH) -> str:
    """Shorten a name in the middle, since long C++ names tend to differ at both ends."""
    text = printable(name)
    tail = width // 4
    return text if len(text) <= width else f"{text[: width - tail - 1]}…{text[-tail:]}"


def some_of(names: Sequence[str], most: int = _MOST_NAMES) -> str:
    """The first few distinct names in quotes, and how many more there are."""
    distinct = list(dict.fromkeys(names))
    text = ", ".join(f"'{shown(name, 100)}'" for name in distinct[:most])
    more = len(distinct) - most
    return f"{text} and {more:,} more" if more > 0 else text


def listed(numbers: Sequence[int]) -> str:
    """[1, 2, 3, 7] reads as 1-3, 7."""
    members = set(numbers)
    firsts = sorted(number for number in members if number - 1 not in members)
    lasts = sorted(number for number in members if number + 1 not in members)
    return ", ".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
