"""Records the requests of uvicorn and gunicorn, whose application need not have been wrapped."""

from __future__ import annotations

from functools import partial
from typing import Any

from tickline._record.import_hooks import when_imported
from tickline._record.patching import Arguments, patch
from tickline._record.sources.base import Source
from tickline._recorder import with_arrival

_LOSS = "some requests are missing"
_UVICORN_PROTOCOLS = ("h11", "httptools", "zttp", "zttp_h2")
# Each is a module of gunicorn's, a class in it, and the methods that call the application.
_WSGI_WORKERS = (
    ("sync", "SyncWorker", ("handle_request",)),
    ("gthread", "ThreadWorker", ("handle_request", "handle_http2_request")),
    ("base_async", "AsyncWorker", ("handle_request", "handle_http2_request")),
)


class Servers(Source):
    def start(self) -> None:
        for server, hook in (("uvicorn", self._hook_uvicorn), ("gunicorn", self._hook_gunicorn)):
            self.undo.callback(when_imported(server, hook, _LOSS))

    def _hook_uvicorn(self, _: object) -> None:
        """It calls `run_asgi` as it reads a request, which may be long before its task runs."""
        load_wrappers()
        for protocol in _UVICORN_PROTOCOLS:
            module = f"uvicorn.protocols.http.{protocol}_impl"
            patch(self.undo, module, "RequestResponseCycle.run_asgi", _LOSS, before=with_arrival)

    def _hook_gunicorn(self, _: object) -> None:
        apps = load_wrappers()
        wrap = partial(patch, self.undo, loss=_LOSS, optional=True)
        for module, worker, methods in _WSGI_WORKERS:
            before = partial(self._wrap_application, "wsgi", apps.wsgi, True)
            for method in methods:
                wrap(f"gunicorn.workers.{module}", f"{worker}.{method}", before=before)
        # There is one of these for each connection, which may keep its wrapper.
        before = partial(self._wrap_application, "app", apps.asgi, False)
        for method in ("_handle_http_request", "_handle_http2_request"):
            wrap("gunicorn.asgi.protocol", f"ASGIProtocol.{method}", before=before)

    def _wrap_application(
        self, key: str, wrapper: type, is_undone: bool, arguments: Arguments
    ) -> None:
        """A worker that is running has loaded its application, so it is wrapped at a request."""
        holder: dict[str, Any] = arguments[0].__dict__
        if type(app := holder[key]) is not wrapper:
            holder[key] = wrapper(app)
            if is_undone:
                self.undo.callback(holder.__setitem__, key, app)


def load_wrappers() -> Any:
    """Most programs serve nothing, and should not wait for this import."""
    from tickline._record.serving import apps

    return apps
