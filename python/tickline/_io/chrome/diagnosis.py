"""Says what a file is, when it is not a trace that can be read."""

from collections.abc import Collection

from tickline import _kernels
from tickline._io.chrome.unpacking import TextSource
from tickline._model.errors import NotATraceError, ReadError

# Of a string, an event, or a value beside the events. Real events stay under a megabyte.
LONGEST_VALUE = 256 << 20

_WANTED = "tickline reads Chrome trace JSON, as export_chrome_trace() writes it"
_UNPACK = "unpack it first, as only gzip is read directly"
_SIGNATURES = {
    b"PK\x03\x04": f"a zip archive; {_UNPACK}",
    b"\x28\xb5\x2f\xfd": f"compressed with zstd; {_UNPACK}",
    b"\xfd7zXZ": f"compressed with xz; {_UNPACK}",
    b"BZh": f"compressed with bzip2; {_UNPACK}",
    b"SQLite format 3": "an SQLite database, which is read only as a plain, unpacked file",
    b"\x80": f"a Python pickle or other binary data; {_WANTED}",
    b"version https://git-lfs": "a Git LFS pointer; fetch the file itself with git lfs pull",
}
_TAR_MAGIC = slice(257, 262)


def scan_failure(error: "_kernels.ScanError", source: TextSource, started: bool) -> ReadError:
    """`started` says that the text began as a JSON object or array."""
    cause, offset, expected = error
    place = f"byte {offset}"
    if source.encoding != "utf-8":
        place += " of its text as UTF-8"
    elif source.is_gzip:
        place += " of its unpacked text"
    if cause == "execution_trace":
        return NotATraceError(f"it is a PyTorch execution trace, which has no timings; {_WANTED}")
    if cause == "too_deep":
        return ReadError(f"its JSON nests over {_kernels.MAX_JSON_DEPTH} levels deep at {place}")
    if cause == "too_long":
        return ReadError(f"the string or value at {place} is over {LONGEST_VALUE >> 20} MiB long")
    if not started:
        return ReadError(f"it is {_describe(source)}")
    if expected == "the end of the file":
        return ReadError(f"more follows its JSON at {place}, as in JSON Lines or joined files")
    return ReadError(f"broken JSON at {place}: expected {expected}")


def no_events(scanner: _kernels.Scanner, source: TextSource, keys: Collection[str]) -> ReadError:
    """The error for a file that has no syntax error, but no event either."""
    if not scanner.has_started:
        blank = not scanner.ends_within_value and not source.is_cut_off
        return ReadError("it is empty" if blank else "it is cut off before its first event")
    if not scanner.is_complete:
        return ReadError("it is cut off before its first event")
    if scanner.is_bare_array:
        shape = 'a JSON array whose items have no "ph"'
    elif "traceEvents" in keys:
        shape = 'a JSON object whose "traceEvents" is not an array'
    elif "nodes" in keys and "schema" in keys:
        shape = "a PyTorch execution trace, which has no timings"
    else:
        found = ", ".join(repr(key[:30]) for key in list(keys)[:5]) or "nothing"
        shape = f'a JSON object with no "traceEvents" (it has {found})'
    return NotATraceError(f"it is {shape}; {_WANTED}")


def _describe(source: TextSource) -> str:
    head = source.head
    for signature, description in _SIGNATURES.items():
        if head.startswith(signature):
            return description
    if head[_TAR_MAGIC] == b"ustar":
        return f"a tar archive; {_UNPACK}"
    text = head.decode(source.encoding, "ignore").lstrip("\ufeff \t\r\n")
    if text.startswith("<"):
        language = "XML" if text.startswith("<?xml") else "HTML"
        return f"{language}, perhaps a page saved in place of a download; {_WANTED}"
    if "".join(text.split()).isprintable():
        return f"text that starts {text[:30]!r}, not a JSON object or array; {_WANTED}"
    if head.startswith(b"\n"):
        return f"binary data, perhaps a Perfetto or other protobuf trace; {_WANTED}"
    return f"binary data; {_WANTED}"
