"""Whether two sides were timed on like machines."""

from collections.abc import Mapping
from typing import Any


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
