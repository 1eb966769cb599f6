"""Which user has the other end of a TCP connection on this machine."""

from __future__ import annotations

import socket
import struct
from contextlib import suppress

Address = tuple[str, int]

# The kernel's tables can skip a row if connections come and go while they are read.
_ATTEMPTS = 3
# An IPv6 socket can reach an IPv4 address, and is then listed with this before each address.
_PREFIXES = {"/proc/net/tcp": b"", "/proc/net/tcp6": bytes(10) + b"\xff\xff"}


def user_at(peer: Address, ours: Address) -> int | None:
    """None if the kernel does not list that end, as when it is Windows's, seen from WSL."""
    for table, prefix in [*_PREFIXES.items()] * _ATTEMPTS:
        ends = [_as_listed(prefix, address) for address in (peer, ours)]
        with suppress(OSError), open(table) as rows:
            for row in map(str.split, rows):
                # A socket that has been closed has no inode, and is listed as root's.
                if row[1:3] == ends and row[9] != "0":
                    return int(row[7])
    return None


def _as_listed(prefix: bytes, address: Address) -> str:
    host, port = address
    words = struct.iter_unpack("=I", prefix + socket.inet_aton(host))
    return "".join(f"{word:08X}" for (word,) in words) + f":{port:04X}"
