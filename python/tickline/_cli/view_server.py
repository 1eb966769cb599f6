"""Serves one file on loopback, to one origin."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

LOOPBACK = "127.0.0.1"

_POLL_SECONDS = 0.05


class FileServer(ThreadingHTTPServer):
    """Threaded, because a browser opens spare connections and leaves them silent."""

    def __init__(self, port: int, origin: str) -> None:
        self.origin = origin
        self.file = ""
        self.delivered = Event()
        super().__init__((LOOPBACK, port), _Handler)

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.server_port}/{self.name}"

    @property
    def name(self) -> str:
        # The UI unquotes its own address once, so the name keeps only what needs no quoting.
        return re.sub(r"[^A-Za-z0-9._-]", "_", os.path.basename(self.file))

    def serve_until_delivered(self) -> None:
        Thread(target=self.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
        try:
            self.delivered.wait()
        finally:
            self.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: FileServer

    def handle(self) -> None:
        with suppress(ConnectionError):  # the tab was closed, and may be opened again
            super().handle()

    def do_GET(self) -> None:
        if not self._admits():
            return
        with open(self.server.file, "rb") as file:
            size = str(os.fstat(file.fileno()).st_size)
            self._answer({"Content-Type": "application/octet-stream", "Content-Length": size})
            shutil.copyfileobj(file, self.wfile)
        self.server.delivered.set()

    def do_OPTIONS(self) -> None:
        """A browser asks before it lets a public page reach a private address."""
        if self._admits():
            self._answer({"Access-Control-Allow-Private-Network": "true", "Content-Length": "0"})

    def _admits(self) -> bool:
        if self.headers["Origin"] != self.server.origin:
            self.send_error(HTTPStatus.FORBIDDEN, "Only the Perfetto UI may ask")
        elif self.path != f"/{self.server.name}":
            self.send_error(HTTPStatus.NOT_FOUND)
        else:
            return True
        return False

    def _answer(self, headers: dict[str, str]) -> None:
        self.send_response(HTTPStatus.OK)
        always = {"Access-Control-Allow-Origin": self.server.origin, "Cache-Control": "no-store"}
        for key, value in (always | headers).items():
            self.send_header(key, value)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing: the UI probes this port for other services, which would look like errors."""
