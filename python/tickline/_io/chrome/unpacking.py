"""A file's text as pieces of UTF-8, however it was compressed or encoded."""

from __future__ import annotations

import codecs
import json
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from queue import SimpleQueue
from threading import Thread
from typing import IO

from tickline._model.errors import ReadError

# Small enough to stay in the cache from reading to scanning; chosen with benchmarks/reading.py.
PIECE_BYTES = 256 << 10

# Real traces expand 10 to 50 times, and gzip can reach 1,000.
MAX_EXPANSION = 200
ALWAYS_UNPACKED_BYTES = 1 << 30

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW = 16 + zlib.MAX_WBITS
_GZIP_LAYERS = 2  # a server may compress a .gz once more
_HEAD_BYTES = 512


class TextSource:
    """It can be iterated over once. Its attributes then describe the file's packing."""

    def __init__(self, file: IO[bytes], on_progress: Callable[[int], None] | None) -> None:
        self._file = file
        self._on_progress = on_progress
        self._bytes_read = 0
        self.is_gzip = False
        self.is_cut_off = False  # the gzip stream ended early
        self.encoding = "utf-8"
        self.head = b""  # how it starts once unpacked, before any decoding

    def __iter__(self) -> Iterator[bytes]:
        pieces = self._peek(self._read())
        for _ in range(_GZIP_LAYERS):
            if self.head.startswith(_GZIP_MAGIC):
                self.is_gzip = True
                pieces = self._peek(self._gunzip(pieces))
        if self.is_gzip:
            pieces = _made_ahead(pieces)
        encoding = json.detect_encoding(self.head)
        if encoding.startswith("utf-8"):
            return pieces
        self.encoding = encoding
        return self._recode(pieces)

    def _read(self) -> Iterator[bytes]:
        while piece := self._file.read(PIECE_BYTES):
            self._bytes_read += len(piece)
            if self._on_progress:
                self._on_progress(self._bytes_read)
            yield piece

    def _peek(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        first = b""
        while len(first) < _HEAD_BYTES and (piece := next(pieces, None)) is not None:
            first += piece
        self.head = first[:_HEAD_BYTES]
        return chain([first], pieces)

    def _gunzip(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        inflater = zlib.decompressobj(_GZIP_WINDOW)
        unpacked = 0
        for packed in pieces:
            while True:
                if inflater.eof:
                    # Another member may follow, or the zeros that pad a tape block.
                    if not (packed := packed.lstrip(b"\0")):
                        break
                    inflater = zlib.decompressobj(_GZIP_WINDOW)
                try:
                    piece = inflater.decompress(packed, PIECE_BYTES)
                except zlib.error as error:
                    raise ReadError(f"its gzip data is damaged ({error}); copy it again") from None
                unpacked += len(piece)
                self._check_expansion(unpacked)
                yield piece
                packed = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
                if not packed and len(piece) < PIECE_BYTES:
                    break
        self.is_cut_off |= not inflater.eof

    def _check_expansion(self, unpacked: int) -> None:
        if unpacked > max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * self._bytes_read):
            raise ReadError(
                f"it unpacks to over {ALWAYS_UNPACKED_BYTES >> 20:,} MiB and over {MAX_EXPANSION} "
                "times its size, which no real trace does; if you trust it, gunzip it first"
            )

    def _recode(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        # A lone surrogate is let through as bad UTF-8, for the scanner to repair and count.
        decoder = codecs.getincrementaldecoder(self.encoding)("surrogatepass")
        try:
            for piece in pieces:
                yield decoder.decode(piece).encode(errors="surrogatepass")
        except UnicodeDecodeError:
            raise ReadError("it is binary data, not Chrome trace JSON") from None


def _made_ahead(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Unpack the next pieces on another thread while one is scanned. Both release the GIL."""
    wanted: SimpleQueue[bool] = SimpleQueue()
    made: SimpleQueue[bytes | Exception | None] = SimpleQueue()

    def make() -> None:
        try:
            while wanted.get():
                made.put(next(pieces, None))
        except Exception as error:
            made.put(error)

    thread = Thread(target=make, name="tickline gunzip", daemon=True)
    thread.start()
    try:
        wanted.put(True)
        wanted.put(True)
        while (piece := made.get()) is not None:
            if isinstance(piece, Exception):
                raise piece
            wanted.put(True)
            yield piece
    finally:
        wanted.put(False)
        thread.join()
