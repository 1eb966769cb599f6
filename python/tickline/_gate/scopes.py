"""Which names each limit on time applies to."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from tickline._analysis.diff.names import matching


class Scope(NamedTuple):
    """The names that fit a pattern, except for those that have a narrower limit of their own."""

    pattern: str
    narrower: tuple[str, ...]

    def __str__(self) -> str:
        return self.pattern + (f" except {', '.join(self.narrower)}" if self.narrower else "")

    def members(self, names: Collection[str], functions: Collection[str]) -> list[str]:
        taken = {name for other in self.narrower for name in matching(other, names, functions)}
        return [name for name in matching(self.pattern, names, functions) if name not in taken]


def scopes_of(patterns: Collection[str]) -> list[Scope]:
    """`db.query` is narrower than `db.*`, and that than `*`. Limits that only overlap all apply."""

    def covers(wide: str, narrow: str) -> bool:
        return bool(matching(wide, [narrow], [narrow]))

    return [
        Scope(one, tuple(sorted(x for x in patterns if covers(one, x) and not covers(x, one))))
        for one in patterns
    ]
