"""Makes OpenTelemetry's spans tickline's, so that its instrumentations show queries and calls."""

from __future__ import annotations

import functools
import json
import sys
from collections.abc import Mapping
from types import CodeType, FrameType
from typing import Any
from urllib.parse import urlsplit

from tickline import _recorder
from tickline._model.errors import MissingExtraError
from tickline._model.kinds import Kind
from tickline._record.guard import Guard
from tickline._record.serving.statements import without_literals
from tickline._record.sources.code_roots import set_code_roots

try:
    from opentelemetry.sdk import trace as _sdk
    from opentelemetry.trace import SpanKind
except ImportError as error:
    raise MissingExtraError("tickline.opentelemetry", "opentelemetry") from error

__all__ = ["SpanProcessor"]

# A flight recorder never overwrites names, and a program may never end some of its spans.
_MOST_NAMES, _MOST_OPEN = 2000, 10_000
_OTHER_NAME = "other OpenTelemetry spans"
# These instrument a server. Their spans repeat the request's, and their names may hold its path.
_OF_SERVERS = ("asgi", "wsgi", "fastapi", "starlette", "flask", "django")
_GUARD = Guard("some of OpenTelemetry's spans are missing")

_own_files: dict[str, str] = {}


class SpanProcessor(_sdk.SpanProcessor):
    """Add it with `provider.add_span_processor(SpanProcessor())`. It records while a profile is on.

    A query is named by its statement without literals, and an HTTP call by its method and host.
    No other attribute is kept.
    """

    def __init__(self) -> None:
        set_code_roots()
        self._starts: dict[int, int] = {}
        self._names: set[str] = set()

    def on_start(self, span: _sdk.Span, parent_context: Any = None) -> None:
        if span.kind is not SpanKind.SERVER and _recorder.active():
            if len(self._starts) >= _MOST_OPEN:
                self._starts.clear()
            self._starts[span.context.span_id] = _recorder.ticks()

    def on_end(self, span: _sdk.ReadableSpan) -> None:
        if not span.context or (start := self._starts.pop(span.context.span_id, None)) is None:
            return
        with _GUARD:
            scope = span.instrumentation_scope.name if span.instrumentation_scope else ""
            if not {*scope.split(".")}.isdisjoint(_OF_SERVERS) and span.kind is SpanKind.INTERNAL:
                return
            call = _name_of_call(span.attributes or {})
            is_call = call or span.kind in (SpanKind.CLIENT, SpanKind.PRODUCER)
            kind, name = Kind.CLIENT_CALL if is_call else Kind.SPAN, call or span.name
            if len(self._names) < _MOST_NAMES:
                self._names.add(name)
            name = name if name in self._names else _OTHER_NAME
            _recorder.record_finished(kind, name, start, _users_line() if is_call else "")


def _name_of_call(attributes: Mapping[str, Any]) -> str:
    """Each attribute has one key in the stable conventions and another in the older ones."""

    def text(*keys: str) -> str:
        return str(next(filter(None, map(attributes.get, keys)), ""))

    system = text("db.system.name", "db.system")
    if statement := text("db.query.text", "db.statement"):
        return _cached_statement(statement[:4096], system)
    if method := text("http.request.method", "http.method"):
        host = text("server.address") or urlsplit(text("url.full", "http.url")).hostname
        return f"{method} {host or ''}{text('url.template')}".strip()
    return system and f"{system} {text('db.operation.name', 'db.operation') or 'call'}"


_cached_statement = functools.lru_cache(512)(without_literals)


def _users_line() -> str:
    """The arguments that say which line of the user's made the call."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if file := _own_file(frame.f_code):
            function = json.dumps(frame.f_code.co_qualname)
            return f'"file":{file},"line":{frame.f_lineno or 0},"function":{function}'
        frame = frame.f_back
    return ""


def _own_file(code: CodeType) -> str:
    """As JSON, or "" for a library's code."""
    if (known := _own_files.get(code.co_filename)) is None:
        file = _recorder.own_file_of(code)
        known = json.dumps(file.decode(errors="replace")) if file else ""
        if len(_own_files) < _MOST_NAMES:
            _own_files[code.co_filename] = known
    return known
