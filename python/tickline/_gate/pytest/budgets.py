"""Checks a test's trace against its tickline_budget markers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tickline._analysis.diff.names import matching
from tickline._analysis.diff.totals import Totals
from tickline._model.errors import ArgumentError
from tickline._text.units import format_time, parse_time

_MEASURES = {
    "calls": "count",
    "bytes": "copied_bytes",
    "allocated": "allocated_bytes",
    "time": "total_ns",
}
_KEYS = (*_MEASURES, "queue_depth")


@dataclass(frozen=True)
class Budget:
    name: str | None  # None is the whole test
    limits: Mapping[str, int]

    @classmethod
    def of(cls, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Budget:
        limits = dict(kwargs)
        names = [*args, *([limits.pop("name")] if "name" in limits else [])]
        if len(names) > 1 or not all(isinstance(name, str) for name in names):
            raise ArgumentError("tickline_budget takes one name at most, and limits as keywords")
        if not limits or set(limits) - set(_KEYS):
            given = f", not {', '.join(sorted(set(limits) - set(_KEYS)))}" if limits else ""
            raise ArgumentError(f"tickline_budget takes some of {', '.join(_KEYS)}{given}")
        return cls(names[0] if names else None, {k: _limit(k, v) for k, v in limits.items()})

    def breaches(self, totals: Totals, wall_ns: int) -> Iterator[str]:
        subject = "the test" if self.name is None else repr(self.name)
        for key, limit in self.limits.items():
            used = self._used(key, totals, wall_ns)
            spell = format_time if key == "time" else "{:,}".format
            if key == "allocated" and not totals.has_allocations:
                yield "allocations were not recorded, so their budget cannot be checked"
            elif muted := self._muted(key, totals):
                yield f"max_overhead muted {muted[0]!r}, so its {key} budget cannot be checked"
            elif used is None and self.limits.get("calls") != 0:
                yield self._absence(key)
            elif used is not None and used > limit:
                yield f"{subject} is over its {key} budget: {spell(used)} against {spell(limit)}"

    def _used(self, key: str, totals: Totals, wall_ns: int) -> int | None:
        pattern = "*" if self.name is None else self.name
        if key == "queue_depth":
            depths = {queue.name: queue.max_depth for queue in totals.queues}
            return max((depths[name] for name in matching(pattern, depths)), default=None)
        if self.name is None and key != "calls":
            return wall_ns if key == "time" else int(getattr(totals, _MEASURES[key]))
        rows = [totals.names[name] for name in matching(pattern, totals.names, totals.functions)]
        return sum(getattr(row, _MEASURES[key]) for row in rows) if rows else None

    def _muted(self, key: str, totals: Totals) -> list[str]:
        if key == "queue_depth" or (self.name is None and key != "calls"):
            return []
        return matching(self.name or "*", totals.partial, totals.partial)

    def _absence(self, key: str) -> str:
        named = "" if self.name is None else f" named {self.name!r}"
        if key == "queue_depth":
            return f"the test used no queue{named}"
        return (
            f"the test recorded no span{named}; "
            'a plain function needs @pytest.mark.tickline_profile(calls="own")'
        )


def _limit(key: str, value: object) -> int:
    if key == "time":
        return parse_time(str(value))
    if type(value) is not int or value < 0:
        raise ArgumentError(f"tickline_budget's {key} must be a whole number, not {value!r}")
    return value
