# expect: code=serial_waits
"""Requests, "Blocking or non-blocking?": it has no non-blocking I/O of its own."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

from fix import either


class Slow(BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.02)
        self.send_response(204)
        self.end_headers()


def ask(number):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(f"http://127.0.0.1:{server.server_port}/{number}").ok  # at fault


server = ThreadingHTTPServer(("127.0.0.1", 0), Slow)
threading.Thread(target=server.serve_forever, daemon=True).start()
with ThreadPoolExecutor(4) as pool:
    print(sum(either(map, pool.map)(ask, range(50))))
