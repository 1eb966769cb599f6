"""`tickline.asgi` and `tickline.wsgi`, which make each request of an application a span."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tickline import _recorder
from tickline._record.serving import routes
from tickline._record.serving.awaits import name_of_await
from tickline._record.sources.code_roots import set_code_roots
from tickline._recorder import serve_asgi, serve_wsgi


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
        return await serve_asgi(self.app, scope, receive, send)


class wsgi(_Wrapper):
    """A WSGI application that runs `app`, and records its requests while a profile is on."""

    __module__ = "tickline"

    def __call__(self, environ: Any, start_response: Any) -> Any:
        return serve_wsgi(self.app, environ, start_response)


set_code_roots()
_recorder.set_route_namers(routes.names, routes.new_name, routes.under_mounts)
_recorder.set_await_namer(name_of_await)
