"""How much memory this process can count on."""

import os
import resource
from collections.abc import Iterator

from tickline._record.control_groups import memory_limits, read_text


def memory_limit() -> int:
    """The least of the machine's memory, a container's limit and what `ulimit` leaves."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([machine, *memory_limits(), *_room_under_ulimits()])


def _room_under_ulimits() -> Iterator[int]:
    for kind, field in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            pages = read_text("/proc/self/statm").split()
            yield limit - (int(pages[field]) * resource.getpagesize() if pages else 0)
