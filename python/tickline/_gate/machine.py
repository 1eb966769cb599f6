"""What a time depends on besides the code."""

import os
import platform
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any


def this_machine() -> dict[str, str]:
    """Without the host's name, which differs between the identical runners of one CI service."""
    return {
        "cpu": _processor(),
        "cores": str(os.cpu_count()),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}{sys.abiflags}",
    }


def machine_of(metadata: Mapping[str, Any]) -> dict[str, str]:
    """As much as a trace says of where it was recorded."""
    stated = metadata.get("machine")
    machine = {str(k): str(v) for k, v in stated.items()} if isinstance(stated, dict) else {}
    if "cpu" not in machine and "host_name" in metadata:
        machine["host"] = str(metadata["host_name"])
    devices = metadata.get("deviceProperties")
    if isinstance(devices, list) and devices and isinstance(devices[0], dict):
        machine["gpu"] = str(devices[0].get("name"))
    return machine


def differences(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    shared = (key for key in one if key in other)
    return [f"{key} {one[key]} against {other[key]}" for key in shared if one[key] != other[key]]


def _processor() -> str:
    fields: dict[str, str] = {}
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines():
            key, _, value = line.partition(":")
            fields[key.strip()] = value.strip()
    # A virtual machine's model name often leaves out the generation, and ARM has no name.
    keys = ("cpu family", "model", "CPU implementer", "CPU part")
    numbers = "/".join(fields[key] for key in keys if key in fields)
    return f"{fields.get('model name', platform.machine())} {numbers}".strip()
