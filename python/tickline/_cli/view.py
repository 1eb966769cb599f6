"""`tickline view`"""

import argparse
import os
import stat
import tempfile
import webbrowser
from threading import Thread
from urllib.parse import urlsplit

from tickline._cli.analyse import TRACE_HELP
from tickline._cli.printing import tell_notes
from tickline._cli.progress import ProgressBar
from tickline._cli.view_server import LOOPBACK, FileServer
from tickline._io.export import write_export
from tickline._io.formats import CHROME, PERFETTO
from tickline._io.lanes import has_crossing_spans
from tickline._io.opening import open_path, read_merged
from tickline._model.errors import ArgumentError, ReadError
from tickline._model.lacks import lacks_of
from tickline._model.trace import Timeline
from tickline._text.cells import printable

_PUBLIC_UI = "https://ui.perfetto.dev"
_PORT = 9001  # the one on loopback that the public UI's security policy is known to allow


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("trace", metavar="TRACE", help=TRACE_HELP)
    add("--no-browser", action="store_true", help="only print the address to open")
    add("--port", type=_port, default=_PORT, metavar="N", help="default: %(default)s")
    add("--ui", type=_ui, default=_PUBLIC_UI, metavar="URL", help="default: %(default)s")


def execute(arguments: argparse.Namespace) -> int:
    with _listen(arguments.port, arguments.ui) as server, tempfile.TemporaryDirectory() as scratch:
        server.file = _as_one_file(arguments.trace, scratch)
        address = f"{arguments.ui}/#!/?url={server.url}"
        port = server.server_port
        print(
            f"Serving {printable(arguments.trace)} to you alone. Open\n\n"
            f"    {address}\n\n"
            "Over SSH, first forward the port from the machine that has the browser:\n\n"
            f"    ssh -N -L {port}:{LOOPBACK}:{port} USER@HOST\n\n"
            "This ends once the trace is loaded, or on Ctrl-C.",
            flush=True,
        )
        if not arguments.no_browser and _has_browser():
            server.is_address_exposed = True
            # Some browsers' commands do not return until their window is closed.
            Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        server.serve_until_delivered()
    return 0


def _listen(port: int, ui: str) -> FileServer:
    parts = urlsplit(ui)
    # As a browser spells an origin: in lower case, and without the scheme's own port.
    host = parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
    try:
        return FileServer(port, f"{parts.scheme}://{host}")
    except OSError as error:
        raise ArgumentError(
            f"cannot listen on {LOOPBACK}:{port}: {error.strerror}; "
            "end whatever has it, such as another viewer, or pass --port"
        ) from error


def _as_one_file(path: str, scratch: str) -> str:
    """The file to serve, which is converted only if Perfetto would not show all of it."""
    source = open_path(path)
    with ProgressBar() as bar:
        if source.format is None or not source.format.is_for_viewer:
            whole, chosen = read_merged([source], bar.for_file), PERFETTO
        else:
            _check_servable(path)
            try:
                whole, chosen = read_merged([source], bar.for_file), CHROME
            except ReadError:
                return path  # Perfetto knows formats that we do not, its own among them
            if not _needs_repair(whole):
                return path
    file = os.path.join(scratch, os.path.basename(os.path.abspath(path)) + chosen.suffixes[0])
    written, warning = write_export(whole, file, chosen)
    tell_notes(written.notes, warning)
    return file


def _check_servable(path: str) -> None:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise ReadError(f"cannot serve {path!r}: it is not a plain file; save it to one")
        with open(path, "rb") as opened:
            head = opened.read(16)
    except OSError as error:
        raise ReadError(f"cannot read {path!r}: {error.strerror}") from error
    if not head:
        raise ReadError(f"cannot read {path!r}: it is empty")
    if head.lower().startswith(b"<!doctype html"):
        raise ReadError(f"{path!r} is a web page, not a trace; open it in a browser")


def _needs_repair(timeline: Timeline) -> bool:
    """Perfetto rejects a file that is not valid JSON, and drops spans that cross."""
    return lacks_of(timeline.notes).valid_json or has_crossing_spans(timeline)


def _has_browser() -> bool:
    """Without a display, Python would start a text browser, which cannot run the UI."""
    return any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def _ui(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.netloc or not text.isprintable():
        raise argparse.ArgumentTypeError(f"{text!r} is not an address such as {_PUBLIC_UI}")
    return text.rstrip("/")
