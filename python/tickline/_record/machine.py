"""Describes this machine, so that the gate can tell whether two sides' times are comparable."""

import functools
import itertools
import os
import sys
from contextlib import suppress


def this_machine() -> dict[str, str]:
    """The host's name is left out, because it differs between identical runners of a CI service."""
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
