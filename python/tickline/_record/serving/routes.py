"""Makes the names of routes, and bounds their number. route_name.cpp finds a request's pattern."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tickline._model.requests import NO_ROUTE
from tickline._record.guard import Guard

_METHODS = frozenset(
    {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "QUERY"}
)
_MOST_NAMES, _LONGEST_PATTERN = 2000, 300
_GUARD = Guard("some requests lack their route")

names: dict[tuple[str | None, str | None], str] = {}  # by method and pattern


def new_name(method: str | None, pattern: str | None) -> str:
    """A client chooses the method, and a careless application may make a pattern for each path."""
    if method not in _METHODS:
        method = "OTHER"
    if not pattern or ((method, pattern) not in names and len(names) >= _MOST_NAMES):
        pattern = None
    return names.setdefault((method, pattern), f"{method} {pattern or NO_ROUTE}"[:_LONGEST_PATTERN])


def under_mounts(scope: dict[str, Any], route: object, pattern: str | None) -> str | None:
    """Starlette's root path has grown by what the mounts matched, which may hold values."""
    with _GUARD:
        mounted = scope["root_path"][len(scope["app_root_path"]) :]
        prefix = "".join(_mount_patterns(scope["router"].routes, mounted))
        is_mount = pattern is None or hasattr(route, "routes")
        return f"{prefix}/{{path}}" if is_mount else f"{prefix}{pattern}"
    return None


def _mount_patterns(routes: list[Any], mounted: str) -> Iterator[str]:
    for mount in routes:
        is_mount = hasattr(mount, "routes") and hasattr(mount, "path_regex")
        if is_mount and (match := mount.path_regex.match(f"{mounted}/")):
            yield mount.path
            if match["path"]:
                yield from _mount_patterns(mount.routes, f"/{match['path']}"[:-1])
            return
    yield "/*"
