"""What a time depends on besides the code."""

import functools
import itertools
import os
import sys
from contextlib import suppress


def this_machine() -> dict[str, str]:
    """Without the host's name, which differs between the identical runners of one CI service."""
    return {
        "cpu": _processor(),
        "cores": str(os.cpu_count()),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}{sys.abiflags}",
    }


@functools.cache
def _processor() -> str:
    fields: dict[str, str] = {}
    with suppress(Exception), open("/proc/cpuinfo") as file:  # an audit hook may raise anything
        for line in itertools.takewhile(str.strip, file):  # the first core's
            key, _, value = line.partition(":")
            fields[key.strip()] = value.strip()
    # A virtual machine's model name often leaves out the generation, and ARM has no name.
    keys = ("cpu family", "model", "CPU implementer", "CPU part")
    numbers = "/".join(fields[key] for key in keys if key in fields)
    return f"{fields.get('model name', os.uname().machine)} {numbers}".strip()
