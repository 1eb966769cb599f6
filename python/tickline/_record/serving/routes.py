"""Names a request by its method and the pattern of its route. No part of its path is ever used."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tickline._model.requests import NO_ROUTE
from tickline._record.guard import Guard

# An application, or tickline's hook on Django, may put the pattern into the scope or the environ.
ROUTE_KEY = "tickline.route"

_METHODS = frozenset(
    {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "QUERY"}
)
_MOST_NAMES, _LONGEST_PATTERN = 2000, 300
_GUARD = Guard("some requests lack their route")

_names: dict[tuple[object, object], str] = {}


def name_of_asgi(scope: dict[str, Any]) -> str:
    try:
        key = scope.get("method"), scope.get(ROUTE_KEY) or _starlette_pattern(scope)
        return _names.get(key) or _new_name(*key)
    except Exception:
        with _GUARD:
            raise
        return _new_name(None, None)


def name_of_wsgi(environ: dict[str, Any]) -> str:
    """Flask forgets its request once it has called `start_response`, so ask no later than that."""
    try:
        rule = getattr(environ.get("werkzeug.request"), "url_rule", None)
        key = environ.get("REQUEST_METHOD"), environ.get(ROUTE_KEY) or (rule and rule.rule)
        return _names.get(key) or _new_name(*key)
    except Exception:
        with _GUARD:
            raise
        return _new_name(None, None)


def _new_name(method: object, pattern: object) -> str:
    """A client chooses the method, and a careless application may make a pattern for each path."""
    if method not in _METHODS:
        method = "OTHER"
    if type(pattern) is not str or not pattern:
        pattern = None
    if (method, pattern) not in _names and len(_names) >= _MOST_NAMES:
        pattern = None
    return _names.setdefault(
        (method, pattern), f"{method} {pattern or NO_ROUTE}"[:_LONGEST_PATTERN]
    )


def _starlette_pattern(scope: dict[str, Any]) -> str | None:
    # In recent releases of FastAPI, the route of an included router lacks that router's prefix.
    included = scope.get("fastapi")
    route = (included and included.get("effective_route_context")) or scope.get("route")
    pattern: str | None = getattr(route, "path", None)
    if "app_root_path" not in scope:
        return pattern
    # The root path has grown by what the mounts matched, which may hold values.
    mounted = scope["root_path"][len(scope["app_root_path"]) :]
    prefix = "".join(_mount_patterns(scope["router"].routes, mounted))
    is_mount = pattern is None or hasattr(route, "routes")
    return f"{prefix}/{{path}}" if is_mount else f"{prefix}{pattern}"


def _mount_patterns(routes: list[Any], mounted: str) -> Iterator[str]:
    for mount in routes:
        is_mount = hasattr(mount, "routes") and hasattr(mount, "path_regex")
        if is_mount and (match := mount.path_regex.match(f"{mounted}/")):
            yield mount.path
            if match["path"]:
                yield from _mount_patterns(mount.routes, f"/{match['path']}"[:-1])
            return
    yield "/*"
