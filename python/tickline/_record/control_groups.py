"""The limits that a container, or any other control group, sets on this process."""

import functools
import os
from collections.abc import Iterator
from contextlib import suppress


@functools.cache
def memory_limits(root: str = "") -> list[int]:
    """In bytes."""
    texts = (
        read_text(f"{folder}/{'memory.limit_in_bytes' if is_version_1 else 'memory.max'}")
        for folder, is_version_1 in _folders("memory", root)
    )
    return [int(text) for text in texts if text.isdecimal()]


@functools.cache
def cpu_quotas(root: str = "") -> list[float]:
    """In cores."""
    quotas = []
    for folder, is_version_1 in _folders("cpu", root):
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if is_version_1 else ["cpu.max"]
        quota, _, period = " ".join(read_text(f"{folder}/{x}") for x in names).partition(" ")
        if quota.isdecimal() and period.isdecimal() and int(period):
            quotas.append(int(quota) / int(period))
    return quotas


def _folders(controller: str, root: str) -> Iterator[tuple[str, bool]]:
    """Those of this process's group and of each group above it, and whether that is cgroup v1."""
    for line in read_text(f"{root}/proc/self/cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            mount = f"{root}/sys/fs/cgroup" + (f"/{controller}" if controllers else "")
            parts = group.rstrip("/").split("/")
            for depth in range(1, len(parts) + 1):
                yield mount + "/".join(parts[:depth]), bool(controllers)


def read_text(path: str) -> str:
    with suppress(Exception), open(path, "rb") as file:  # an audit hook may raise anything
        return os.fsdecode(file.read()).strip()
    return ""
