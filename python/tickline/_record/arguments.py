"""Converts the argument values that JSON cannot hold."""

import os
from enum import Enum
from typing import Any

from tickline._record.introspection import has_method, is_a, stored

# The `str` of these types is short, cheap and free of side effects. That of others may not be: a
# tensor's waits for its GPU.
_PLAIN_MODULES = frozenset({"datetime", "decimal", "fractions", "ipaddress", "uuid"})
_PLAIN_TYPES = frozenset({"builtins.complex", "builtins.range", "torch.device", "torch.dtype"})
_LONGEST_BYTES = 64


def describe(value: Any) -> object:
    """A number, a string, or a list of what `value` holds."""
    kind = type(value)
    name = stored(kind, "__name__")
    try:
        package = stored(kind, "__module__").partition(".")[0]
        if has_method(value, "__fspath__"):
            return os.fsdecode(value)
        if is_a(value, Enum):
            return f"{name}.{stored(value, '_name_')}"
        if package in _PLAIN_MODULES or f"{package}.{name}" in _PLAIN_TYPES:
            return str(value)
        if kind is bytes:
            return repr(value) if len(value) <= _LONGEST_BYTES else f"<{len(value)} bytes>"
        if kind is set or kind is frozenset:
            return list(value)
        if package in ("numpy", "torch"):
            return _describe_array(value, package)
    except Exception:
        pass  # an argument that cannot be described must not fail the program
    return f"<{name}>"


def _describe_array(value: Any, package: str) -> object:
    if package == "numpy" and value.shape == () and value.dtype.kind in "biuf":
        return {"b": bool, "f": float}.get(value.dtype.kind, int)(value)
    return f"<{type(value).__name__} {value.dtype} {list(value.shape)}>"
