"""The socket between `tickline attach` and a process. Each message is a line of JSON.

It is a Unix socket in the abstract namespace, so it has no file and no port, and ends with its
process. It uses `_socket`, which gevent and eventlet leave alone.
"""

from __future__ import annotations

import _socket
import fcntl
import json
import os
import resource
import struct
from contextlib import suppress
from typing import Any

_LOWEST_DESCRIPTOR = 768  # as in csrc/core/own_file.cpp
_LONGEST_MESSAGE = 1 << 20
_CREDENTIALS = struct.Struct("iII")


def address_of(pid: int | str) -> str:
    """A process's start time tells it from one with the same pid in another container."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        started = int(file.read().rpartition(b")")[2].split()[19])
    with open(f"/proc/{pid}/status", "rb") as file:
        own_pids = [line.split()[-1] for line in file if line.startswith((b"Pid:", b"NSpid:"))]
    return f"\0tickline-{int(own_pids[-1])}-{started}"


class Channel:
    """The program may close any descriptor and reuse its number, so each use checks it first."""

    def __init__(self, descriptor: int) -> None:
        """Takes over the descriptor, and moves it to a number that the program will hardly use."""
        lowest = min(_LOWEST_DESCRIPTOR, resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 4)
        try:
            self._descriptor = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, lowest)
        finally:
            os.close(descriptor)
        self._inode = os.fstat(self._descriptor).st_ino
        self._unread = b""

    @classmethod
    def new(cls) -> Channel:
        return cls(_socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM).detach())

    @property
    def is_open(self) -> bool:
        with suppress(OSError):
            return os.fstat(self._descriptor).st_ino == self._inode
        return False

    def call(self, method: str, *arguments: Any, timeout: float | None = None) -> Any:
        """Call a socket's method. No socket object is kept, since it would close the descriptor."""
        if not self.is_open:
            raise ConnectionAbortedError("the socket has been closed")
        socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, self._descriptor)
        try:
            socket.settimeout(timeout)
            return getattr(socket, method)(*arguments)
        finally:
            socket.detach()

    def peer(self) -> tuple[int, int]:
        """The pid and the user at the other end, as the kernel knows them."""
        option = _socket.SOL_SOCKET, _socket.SO_PEERCRED, _CREDENTIALS.size
        pid, user, _ = _CREDENTIALS.unpack(self.call("getsockopt", *option))
        return pid, user

    def send(self, **message: Any) -> None:
        """A peer that has gone is noticed by the next `receive`."""
        with suppress(OSError):
            line = json.dumps(message).encode() + b"\n"
            self.call("sendall", line, _socket.MSG_NOSIGNAL, timeout=1)

    def receive(self, timeout: float | None) -> dict[str, Any] | None:
        """The next message, or None once the peer has gone. Raises TimeoutError."""
        while b"\n" not in self._unread:
            try:
                more = self.call("recv", 4096, timeout=timeout)
            except TimeoutError:
                raise
            except OSError:
                return None
            if not more or len(self._unread) > _LONGEST_MESSAGE:
                return None
            self._unread += more
        line, _, self._unread = self._unread.partition(b"\n")
        return dict(json.loads(line))

    def finish(self, timeout: float) -> None:
        """Say that there is no more, and give the peer time to tidy up and close its end."""
        with suppress(OSError):
            self.call("shutdown", _socket.SHUT_WR)
            while self.receive(timeout) is not None:
                pass

    def close(self) -> None:
        if self.is_open:
            os.close(self._descriptor)
        self._descriptor = -1
