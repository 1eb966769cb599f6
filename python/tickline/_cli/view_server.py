"""Serves one file on loopback, to one user and one origin.

Every user of the machine can reach the port, and can claim any origin. So the address holds a
secret. Since `ps` shows the address of a browser that is opened on it, the kernel is also asked
whose connection it is. One that `ssh -L` forwards belongs to the user who logged in.
"""

from __future__ import annotations

import os
import re
import secrets
import shutil
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

from tickline._cli.local_peers import user_at
from tickline._cli.printing import tell

LOOPBACK = "127.0.0.1"

_POLL_SECONDS = 0.05
_REFUSED = (
    "Refused a request that did not come from your user. If it was yours, run the browser or log "
    "in over SSH as this user. For a browser outside this system, as with WSL, pass --no-browser."
)


class FileServer(ThreadingHTTPServer):
    """Threaded, because a browser opens spare connections and leaves them silent."""

    def __init__(self, port: int, origin: str) -> None:
        self.origin = origin
        self.file = ""
        self.delivered = Event()
        self.is_address_exposed = False  # whether it has been on a command line
        self._secret = secrets.token_hex(16)
        super().__init__((LOOPBACK, port), _Handler)

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.server_port}{self.path}"

    @property
    def path(self) -> str:
        # The UI unquotes its own address once, so the name keeps only what needs no quoting.
        name = re.sub(r"[^A-Za-z0-9._-]", "_", os.path.basename(self.file))
        return f"/{self._secret}/{name}"

    def serves(self, peer: tuple[str, int]) -> bool:
        user = user_at(peer, (LOOPBACK, self.server_port))
        if user is None:
            return not self.is_address_exposed
        # Root can read the file anyway, and runs the relays of WSL and of some SSH servers.
        return user in (0, os.getuid()) or str(user) == os.environ.get("SUDO_UID")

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
        elif not secrets.compare_digest(self.path.encode(), self.server.path.encode()):
            self.send_error(HTTPStatus.NOT_FOUND)
        elif not self.server.serves(self.client_address):
            tell(_REFUSED)
            self.send_error(HTTPStatus.FORBIDDEN, "Only the user who ran tickline view may ask")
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
