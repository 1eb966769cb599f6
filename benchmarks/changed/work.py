"""The work that these programs do. `CHANGED` is set in the run that has the real change."""

import hashlib
import os
import time

CHANGED = os.environ.get("CHANGED") == "1"
_BLOCK = bytes(1 << 16)


def either(before, after):
    return after if CHANGED else before


def compute(milliseconds):
    """Use this much CPU time in Python, however fast the machine is at the moment."""
    end = time.thread_time() + milliseconds / 1000
    while time.thread_time() < end:
        pass


def count(times):
    """A fixed amount of Python code, which holds the GIL."""
    for _ in range(times):
        pass


def compute_without_gil(milliseconds):
    end = time.thread_time() + milliseconds / 1000
    while time.thread_time() < end:
        hashlib.sha256(_BLOCK)


def pause(milliseconds):
    """Wait as for a disk or a network."""
    time.sleep(milliseconds / 1000)
