"""How much memory this process can count on."""

import functools
import os
import resource
from collections.abc import Iterator
from contextlib import suppress

# Where each version of control groups is mounted, and its file for the limit.
_CGROUP_FILES = {"": ("", "memory.max"), "memory": ("/memory", "memory.limit_in_bytes")}


def memory_limit() -> int:
    """The least of the machine's memory, a container's limit and what `ulimit` leaves."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([machine, *container_limits(), *_room_under_ulimits()])


@functools.cache
def container_limits(root: str = "") -> list[int]:
    """Those of this process's control group, and of each group above it."""
    limits = []
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        controller, _, group = line.partition(":")[2].partition(":")
        if controller in _CGROUP_FILES:
            mount, name = _CGROUP_FILES[controller]
            parts = group.rstrip("/").split("/")
            for depth in range(1, len(parts) + 1):
                text = _read(f"{root}/sys/fs/cgroup{mount}{'/'.join(parts[:depth])}/{name}")
                limits += [int(text)] if text.isdecimal() else []
    return limits


def _room_under_ulimits() -> Iterator[int]:
    for kind, field in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            pages = _read("/proc/self/statm").split()
            yield limit - (int(pages[field]) * resource.getpagesize() if pages else 0)


def _read(path: str) -> str:
    with suppress(Exception), open(path, "rb") as file:  # an audit hook may raise anything
        return os.fsdecode(file.read()).strip()
    return ""
