"""Real servers on loopback, with the sites in sites/, and clients that time them."""

import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

SITES = Path(__file__).with_name("sites")
TICKLINE = [sys.executable, "-m", "tickline"]
# For each: its site, its server and that one's options.
STACKS = {
    "fastapi-asyncio": ("fastapi_site", "uvicorn", "--loop asyncio --http h11"),
    "fastapi-uvloop": ("fastapi_site", "uvicorn", "--loop uvloop --http httptools"),
    "flask": ("flask_site", "gunicorn", "--workers 2"),
    "flask-one-worker": ("flask_site", "gunicorn", "--workers 1"),
    "django": ("django_site", "gunicorn", "--threads 4"),
}
# For each planted problem: a path that has it, and the findings that name its cause.
PROBLEMS = {
    "rows": ("/rows", {"repeated_calls"}),
    "index": ("/index/77", set()),
    "blocking": ("/blocking", {"event_loop_blocked"}),
    "awaits": ("/awaits", {"serial_waits"}),
    "client": ("/client", {"repeated_calls"}),
    "rare": ("/rare", {"slow_requests"}),
}


def planted_line(stack, problem):
    """The file and the line, or None if this stack's site does not have the problem."""
    for name in (f"{STACKS[stack][0]}.py", "shop.py"):
        for number, line in enumerate((SITES / name).read_text().splitlines(), 1):
            if line.endswith(f"# planted: {problem}"):
                return name, number
    return None


def make_databases(folder):
    for name in ("shop.db", "fixed.db"):
        with closing(sqlite3.connect(folder / name)) as db, db:
            db.execute("CREATE TABLE author (id INTEGER PRIMARY KEY, name)")
            db.execute("CREATE TABLE book (id INTEGER PRIMARY KEY, title, author_id)")
            db.execute("CREATE TABLE sale (id INTEGER PRIMARY KEY, customer, total)")
            db.executemany("INSERT INTO author VALUES (?, 'A')", [(x,) for x in range(100)])
            db.executemany("INSERT INTO book VALUES (?, 'B', ?)", [(x, x) for x in range(100)])
            db.executemany(
                "INSERT INTO sale VALUES (?, ?, 1)", [(x, x // 5) for x in range(200_000)]
            )
            if name == "fixed.db":
                db.execute("CREATE INDEX by_customer ON sale (customer)")


class Connection:
    """A client that adds little time of its own. It connects again if the server has closed."""

    def __init__(self, port):
        self._port, self._socket = port, None

    def get(self, path):
        """Returns how many nanoseconds the response took."""
        self.open()
        began = time.perf_counter_ns()
        self.send(path)
        return self.receive() - began

    def open(self):
        if not self._socket:
            self._socket = socket.create_connection(("127.0.0.1", self._port), timeout=120)

    def send(self, path):
        self.open()
        self._socket.sendall(f"GET {path} HTTP/1.1\r\nHost: site\r\n\r\n".encode())

    def receive(self):
        """Returns when the response was complete."""
        received = b""
        while not _is_complete(received):
            received += (more := self._socket.recv(65536))
            assert more, received
        ended = time.perf_counter_ns()
        assert received.startswith(b"HTTP/1.1 200"), received
        if b"connection: close" in received.lower():
            self.close()
        return ended

    def close(self):
        if self._socket:
            self._socket.close()
        self._socket = None


def _is_complete(response):
    head, end, body = response.partition(b"\r\n\r\n")
    length = head.lower().partition(b"content-length: ")[2].partition(b"\r\n")[0]
    return bool(end) and (len(body) >= int(length) if length else body.endswith(b"0\r\n\r\n"))


def ask(port, path, count, clients=1):
    """Each request's time, as its client saw it."""

    def one_client(_):
        with closing(Connection(port)) as connection:
            return [connection.get(path) for _ in range(count // clients)]

    with ThreadPoolExecutor(clients) as pool:
        return [took for times in pool.map(one_client, range(clients)) for took in times]


@contextmanager
def backend():
    """The address of a service that answers every request after 2 ms."""

    def answer(connection):
        with connection, suppress(OSError):
            while connection.recv(65536):
                time.sleep(0.002)
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=answer, args=listener.accept()[:1], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        listener.shutdown(socket.SHUT_RDWR)


class Server:
    """For a `with` block. `folder` has the databases, and `run` the options of that command."""

    def __init__(self, stack, folder, run=None, **variables):
        site, server, options = STACKS[stack]
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.port, number = listener.getsockname()[1], listener.fileno()
            where = f"--fd {number} --no-access-log" if server == "uvicorn" else f"-b fd://{number}"
            command = [sys.executable] if run is None else [*TICKLINE, "run", *map(str, run)]
            command += ["-m", server, f"{site}:app", *options.split(), *where.split()]
            variables |= {"SITE_FOLDER": folder, "PYTHONPATH": SITES, "HOME": folder}
            self._log = Path(folder, f"server-{self.port}.log")
            with self._log.open("w") as log:
                self.process = subprocess.Popen(
                    command,
                    cwd=folder,
                    env=os.environ | {key: str(value) for key, value in variables.items()},
                    stdout=log,
                    stderr=log,
                    pass_fds=[number],
                )
        self._workers = int(options.split()[1]) if options.startswith("--workers") else 1

    def __enter__(self):
        try:
            self._await_workers()
        except BaseException as error:
            self.__exit__()
            error.add_note(self.output)
            raise
        return self

    def _await_workers(self):
        """A worker of gunicorn's keeps its connection until the client sends something."""
        connections = [Connection(self.port) for _ in range(self._workers)]
        for connection in connections[1:]:
            connection.open()
        for connection in connections:
            with closing(connection):
                connection.get("/hello")

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(120)
        finally:
            self.process.kill()

    @property
    def output(self):
        return self._log.read_text()

    @contextmanager
    def attached(self, *options):
        """`tickline attach` records for the length of the block. Its text is then in the list."""
        command = [
            *TICKLINE,
            "attach",
            str(self.process.pid),
            "--duration",
            "600s",
            *map(str, options),
        ]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **pipes) as attach:
            try:
                assert "Recording" in (said := attach.stderr.readline()), said
                time.sleep(0.5)  # for the other workers to join
                yield (printed := [])
                time.sleep(0.01)  # a request ends just after its client has the response
                attach.terminate()  # a job in the background ignores SIGINT
                printed += attach.communicate(timeout=120)
                assert attach.returncode == 0, printed
            finally:
                attach.kill()
