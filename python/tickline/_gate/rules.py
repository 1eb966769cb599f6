"""What the gate checks, from pyproject.toml and from flags."""

from __future__ import annotations

import difflib
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tickline._gate.scopes import Scope, scopes_of
from tickline._model.errors import ArgumentError
from tickline._text.units import parse_time

TABLE = "[tool.tickline.gate]"
DEFAULT_MAX_TIME = 60 * 10**9


@dataclass(frozen=True)
class Rules:
    """Shares are fractions, and times are nanoseconds."""

    threshold: float | None = 0.1  # None leaves the total out
    limits: Mapping[str, float | None] = field(default_factory=dict)  # None takes the threshold
    exact_count: Sequence[str] = ()
    exact_bytes: Sequence[str] = ()
    floor: int = 0
    max_time: int | None = None  # None is DEFAULT_MAX_TIME, or longer if a verdict needs that
    confidence: float = 0.95
    drift: float | None = None
    calls: str = "own"
    allow: Sequence[str] = ()
    stated: Set[str] = frozenset()  # the keys that were given, and so are not just defaults

    @property
    def scopes(self) -> list[Scope]:
        return scopes_of(self.limits)

    @property
    def exact_patterns(self) -> list[str]:
        return [*self.exact_count, *self.exact_bytes]

    @property
    def gates_time(self) -> bool:
        return self.threshold is not None or bool(self.limits)

    def updated(self, given: Mapping[str, Any], source: Callable[[str], str]) -> Rules:
        """Names add to those already here. `source` says where a key was given, for errors."""
        changes: dict[str, Any] = {}
        for key, value in given.items():
            if key not in PARSERS:
                raise ArgumentError(f"{source(key)} is unknown; {_suggestion(key)}")
            try:
                parsed = PARSERS[key](value)
            except ArgumentError as error:
                raise ArgumentError(f"{source(key)}: {error}") from None
            name = key.replace("-", "_")
            if isinstance(parsed, dict):
                parsed = {**getattr(self, name), **parsed}
            elif isinstance(parsed, list):
                parsed = list(dict.fromkeys([*getattr(self, name), *parsed]))
            changes[name] = parsed
        return replace(self, stated={*self.stated, *given}, **changes)


def project_rules(folder: Path) -> Rules:
    """From the nearest pyproject.toml that has the table, here or above within the repository."""
    for parent in (folder, *folder.parents):
        path = parent / "pyproject.toml"
        if path.is_file() and (table := _table_in(path)) is not None:
            break
        if (parent / ".git").exists():
            return Rules()
    else:
        return Rules()
    return Rules().updated(table, lambda key: f"{key!r} in {TABLE} of {path}")


def _table_in(path: Path) -> dict[str, Any] | None:
    try:
        tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool")
    except (OSError, ValueError) as error:
        raise ArgumentError(f"cannot read {path}: {error}") from None
    ours = tools.get("tickline") if isinstance(tools, dict) else None
    if ours is None:
        return None
    if not isinstance(ours, dict) or set(ours) != {"gate"} or not isinstance(ours["gate"], dict):
        raise ArgumentError(f"[tool.tickline] of {path} may hold only the table {TABLE}")
    return ours["gate"]


def _suggestion(key: str) -> str:
    if close := difflib.get_close_matches(key, PARSERS, 1):
        return f"did you mean {close[0]!r}?"
    return f"the keys are {', '.join(PARSERS)}"


def _share(value: object) -> float:
    # The sign is required, because a bare 0.1 could mean 10% or 0.1%.
    if not isinstance(value, str) or not re.fullmatch(r"\+?\d{1,9}(\.\d+)? ?%", value):
        raise ArgumentError(f"{value!r} is not a percentage; write it with its sign, as in 10%")
    return float(value[:-1]) / 100


def _threshold(value: object) -> float | None:
    return None if value == "off" else _share(value)


def _confidence(value: object) -> float:
    if not 0.5 <= (share := _share(value)) <= 0.999999:
        raise ArgumentError(f"{value} is not from 50% to 99.9999%")
    return share


def _time(value: object) -> int:
    return parse_time(str(value))


def _max_time(value: object) -> int:
    """A time, in which a bare number means seconds."""
    text = str(value)
    if not (time := parse_time(f"{text}s" if text[-1:].isdecimal() else text)):
        raise ArgumentError("it must be above 0")
    return time


def _limits(value: object) -> dict[str, float | None]:
    if not isinstance(value, dict):
        raise ArgumentError('it must be a table, as in limits = { load = "5%" }')
    return {name: None if limit is None else _share(limit) for name, limit in value.items()}


def _names(value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise ArgumentError(f"{value!r} is not a list of strings")
    return value


def _calls(value: object) -> str:
    if value not in ("none", "own", "all"):
        raise ArgumentError(f"{value!r} is not none, own or all")
    return str(value)


PARSERS: dict[str, Callable[[Any], Any]] = {
    "threshold": _threshold,
    "limits": _limits,
    "exact-count": _names,
    "exact-bytes": _names,
    "floor": _time,
    "max-time": _max_time,
    "confidence": _confidence,
    "drift": _share,
    "calls": _calls,
    "allow": _names,
}
