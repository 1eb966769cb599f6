"""`tickline.asgi` and `tickline.wsgi`, which make each request of an application a span."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from tickline import _recorder
from tickline._model.requests import THREAD_TURN
from tickline._record.serving.awaits import name_of_await
from tickline._record.serving.routes import name_of_asgi, name_of_wsgi
from tickline._record.sources.code_roots import set_code_roots
from tickline._recorder import Request, begin_request, running_strand, serve_asgi, ticks

_SERVER_ERROR = 500

# The request and the strand that a thread or a greenlet works for, outside an event loop.
strand_on_thread: ContextVar[tuple[Request, int] | None] = ContextVar("tickline", default=None)


def current_strand() -> tuple[Request, int] | None:
    return running_strand() or strand_on_thread.get()


class _Wrapper:
    __module__ = "tickline"

    def __init__(self, app: Callable[..., Any]) -> None:
        if not callable(app):
            kind = type(self).__name__
            raise TypeError(
                f"{kind}() needs an {kind.upper()} application, not {type(app).__name__}"
            )
        self.app = app

    def __getattr__(self, name: str) -> Any:
        """So that `app = tickline.asgi(app)` leaves `app.state` and the like as they were."""
        return getattr(object.__getattribute__(self, "app"), name)


class asgi(_Wrapper):
    """An ASGI application that runs `app`, and records its requests while a profile is on."""

    __module__ = "tickline"

    async def __call__(self, scope: Any, receive: Any, send: Any) -> Any:
        return await serve_asgi(self.app, None, scope, receive, send)


class wsgi(_Wrapper):
    """A WSGI application that runs `app`, and records its requests while a profile is on."""

    __module__ = "tickline"

    def __call__(self, environ: Any, start_response: Any) -> Any:
        start = ticks()
        if strand_on_thread.get() or running_strand() or not (request := begin_request(start)):
            return self.app(environ, start_response)
        response = _Response(request, start, environ, start_response)
        token = strand_on_thread.set((request, 0))
        try:
            body = self.app(environ, response.start)
        except BaseException:
            response.fail()
            raise
        finally:
            strand_on_thread.reset(token)
        return response.ending_with(body)


class _Response:
    __slots__ = ("_began", "_environ", "_name", "_request", "_start_response", "_status")

    def __init__(self, request: Request, began: int, environ: Any, start_response: Any) -> None:
        self._request, self._began = request, began
        self._environ, self._start_response = environ, start_response
        self._name, self._status = "", 0

    def start(self, status: Any, *arguments: Any, **keywords: Any) -> Any:
        code = status[:3] if type(status) is str else ""
        self._name, self._status = name_of_wsgi(self._environ), int(code) if code.isdecimal() else 0
        return self._start_response(status, *arguments, **keywords)

    def fail(self) -> None:
        self._status = self._status or _SERVER_ERROR
        self.finish()

    def finish(self) -> None:
        self._request.record_turn(THREAD_TURN, self._began, 0, 0)
        self._request.finish(self._name or name_of_wsgi(self._environ), self._status)

    def ending_with(self, body: Any) -> Any:
        """What to give the server, so that the request ends once that has been sent."""
        file_wrapper = self._environ.get("wsgi.file_wrapper")
        if type(body) is not file_wrapper:
            return (_SizedBody if hasattr(type(body), "__len__") else _Body)(body, self)
        # A server sends a file faster if it recognises its own wrapper, so that must stay.
        with suppress(AttributeError):
            body.close = _Body(_Closing(getattr(body, "close", None)), self).close
            return body
        self.finish()
        return body


class _Closing:
    def __init__(self, close: Callable[[], object] | None) -> None:
        self.close = close


class _Body:
    __slots__ = ("_body", "_response")

    def __init__(self, body: Any, response: _Response) -> None:
        self._body: Iterable[bytes] = body
        self._response = response

    def __iter__(self) -> Iterator[bytes]:
        try:
            # `yield from` would close the body, which is for the server to do.
            for chunk in self._body:  # noqa: UP028
                yield chunk
        except Exception:
            self._response.fail()
            raise
        self._response.finish()

    def close(self) -> None:
        self._response.finish()
        if close := getattr(self._body, "close", None):
            close()


class _SizedBody(_Body):
    """Some servers work out a missing Content-Length if the body has one chunk."""

    __slots__ = ()

    def __len__(self) -> int:
        assert isinstance(self._body, Sized)
        return len(self._body)


set_code_roots()
_recorder.set_request_namers(name_of_asgi, name_of_await)
