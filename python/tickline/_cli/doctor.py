"""`tickline doctor`"""

import argparse
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

from tickline import __version__, _recorder
from tickline._model.lazy import import_named
from tickline._model.trace import Trace
from tickline._record.sources.registry import SOURCES
from tickline._text.grid import wrapped
from tickline._text.terminal import width_of
from tickline.profiler import ProfilerActivity, profile

_INDENT = 17


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It also compiles the PyTorch bridge, so that no profile has to wait for that."


def execute(arguments: argparse.Namespace) -> int:
    _say("tickline", _release())
    _say("Clock", _clock())
    _say("Child processes", _children())
    for entry in SOURCES:
        if entry.title:
            _say(entry.title, import_named(entry.location).describe(_trial))
    return 0


def _say(subject: str, answer: str) -> None:
    width = width_of(sys.stdout)
    lines = wrapped(answer, width and width - _INDENT)
    print(f"{subject + ':':<{_INDENT}}" + ("\n" + " " * _INDENT).join(lines), flush=True)


def _release() -> str:
    build = ", free-threaded" if "t" in sys.abiflags else ""
    return f"{__version__}, on Python {sys.version.split()[0]} ({os.uname().machine}{build})"


def _clock() -> str:
    if _recorder.uses_cycle_counter():
        return "the processor's cycle counter"
    if os.environ.get("TICKLINE_CLOCK") == "monotonic":
        return "CLOCK_MONOTONIC, as TICKLINE_CLOCK asks"
    return "CLOCK_MONOTONIC, which is slower; the kernel does not keep time by the cycle counter"


def _children() -> str:
    address = _recorder.process_tree_address()
    if address and os.path.exists(address.split()[0]):
        return "recorded, whether forked or spawned"
    return "recorded only if forked, since /proc or memfd_create is missing"


def _trial(work: Callable[[], object], **options: Any) -> Trace:
    recording = profile(activities=[ProfilerActivity.CPU], children=False, **options)
    with warnings.catch_warnings(action="ignore"), recording:
        work()
    return recording.trace
