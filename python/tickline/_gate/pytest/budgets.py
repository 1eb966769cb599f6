"""Checks a test's trace against its tickline_budget markers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tickline._analysis.diff.names import matching
from tickline._analysis.diff.totals import Totals
from tickline._gate.pytest.functions import is_native_function
from tickline._model.errors import ArgumentError
from tickline._model.lacks import lacks_of
from tickline._model.notes import Note
from tickline._text.units import format_time, parse_time

_MEASURES = {
    "calls": "count",
    "bytes": "copied_bytes",
    "allocated": "allocated_bytes",
    "time": "total_ns",
}
_KEYS = (*_MEASURES, "queue_depth")
_MOST_LISTED = 3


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

    @property
    def may_name_function(self) -> bool:
        return self.name is not None and any(key in _MEASURES for key in self.limits)

    @property
    def allows_absence(self) -> bool:
        return self.limits.get("calls") == 0

    def breaches(self, totals: Totals, keys: Sequence[str], wall_ns: int) -> Iterator[str]:
        """`keys` are the spans and functions that the name stands for."""
        for key, limit in self.limits.items():
            used = self._used(key, totals, keys, wall_ns)
            spell = format_time if key == "time" else "{:,}".format
            if key == "allocated" and not totals.has_allocations:
                yield "allocations were not recorded, so their budget cannot be checked"
            elif muted := self._muted(key, totals, keys):
                yield f"max_overhead muted {muted[0]!r}, so its {key} budget cannot be checked"
            elif used is None and self.name and is_native_function(self.name):
                yield f"{self.name!r} is built in and cannot be traced; mark its calls with a span"
            elif used is None and not self.allows_absence:
                yield self._absence(key)
            elif used is None and (unseen := _unseen(totals)):
                yield f"{self._subject(())} may have run where it was not recorded: {unseen[0]}"
            elif used is not None and used > limit:
                subject = self._subject(() if key == "queue_depth" else keys)
                yield f"{subject} is over its {key} budget: {spell(used)} against {spell(limit)}"

    def _used(self, key: str, totals: Totals, keys: Sequence[str], wall_ns: int) -> int | None:
        if key == "queue_depth":
            depths = {queue.name: queue.max_depth for queue in totals.queues}
            return max((depths[name] for name in matching(self.name or "*", depths)), default=None)
        if self.name is None and key != "calls":
            return wall_ns if key == "time" else int(getattr(totals, _MEASURES[key]))
        if not keys:
            return None
        if key == "calls":
            return sum(totals.names[name].count for name in keys)
        return totals.within(keys, _MEASURES[key])

    def _muted(self, key: str, totals: Totals, keys: Sequence[str]) -> list[str]:
        if key == "queue_depth" or (self.name is None and key != "calls"):
            return []
        fitting = matching(self.name or "*", totals.partial, totals.partial)
        return [*fitting, *filter(totals.partial.__contains__, keys)]

    def _subject(self, keys: Sequence[str]) -> str:
        if self.name is None:
            return "the test"
        if not keys or self.name in keys:
            return repr(self.name)
        more = f" and {len(keys) - _MOST_LISTED} more" if len(keys) > _MOST_LISTED else ""
        return f"{self.name!r}, which is {', '.join(keys[:_MOST_LISTED])}{more},"

    def _absence(self, key: str) -> str:
        named = "" if self.name is None else f" named {self.name!r}"
        if key == "queue_depth":
            return f"the test used no queue{named}"
        if self.name is None:
            return "the test recorded no span"
        return f"the test recorded no span{named}, and no call of such a function"


def _unseen(totals: Totals) -> list[Note]:
    return [x for x in totals.notes if x.code == "unrecorded_children" or lacks_of([x]).operators]


def _limit(key: str, value: object) -> int:
    if key == "time":
        return parse_time(str(value))
    if type(value) is not int or value < 0:
        raise ArgumentError(f"tickline_budget's {key} must be a whole number, not {value!r}")
    return value
