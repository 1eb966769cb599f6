"""`tickline doctor`"""

import argparse
import importlib.util
import os
import sys
import warnings
from typing import Any

from tickline import __version__, _recorder
from tickline._capture.cuda_source import describe_cuda
from tickline._capture.guard import describe
from tickline._capture.settings import Settings
from tickline._capture.torch_source import choose_route
from tickline._text.cells import printable
from tickline.profiler import ProfilerActivity, profile


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It also compiles the PyTorch bridge, so that no profile has to wait for that."


def execute(arguments: argparse.Namespace) -> int:
    checks = {
        "tickline": _release,
        "Clock": _clock,
        "Python calls": _calls,
        "Child processes": _children,
        "PyTorch": _torch,
        "CUDA": describe_cuda,  # after torch is imported, whose libcupti a profile would use
    }
    for subject, check in checks.items():
        print(f"{subject + ':':<17}{printable(check())}", flush=True)
    return 0


def _release() -> str:
    build = ", free-threaded" if "t" in sys.abiflags else ""
    return f"{__version__}, on Python {sys.version.split()[0]} ({os.uname().machine}{build})"


def _clock() -> str:
    if _recorder.uses_cycle_counter():
        return "the processor's cycle counter"
    if os.environ.get("TICKLINE_CLOCK") == "monotonic":
        return "CLOCK_MONOTONIC, as TICKLINE_CLOCK asks"
    return "CLOCK_MONOTONIC, which is slower; the kernel does not keep time by the cycle counter"


def _calls() -> str:
    if hasattr(sys, "monitoring"):
        return "traced through sys.monitoring"
    return "traced through the profile hook; Python 3.12 and later trace them at less cost"


def _children() -> str:
    address = _recorder.family_address()
    if address and os.path.exists(address.split()[0]):
        return "recorded, whether forked or spawned"
    return "recorded only if forked, since /proc or memfd_create is missing"


def _torch() -> str:
    if importlib.util.find_spec("torch") is None:
        return "not installed; everything else works without it"
    try:
        import torch
    except Exception as error:
        return f"installed, but it cannot be imported: {error!r}"
    release = getattr(torch, "__version__", "unknown release")
    route = choose_route(torch, Settings(), retry=True)
    if route.fallback_problem is not None:
        return f"{release}; {route.explain()}"
    way = (
        f"the bridge at {route.bridge.path}"
        if route.bridge
        else f"its own, slower profiler, because {route.bridge_problem}"
    )
    if problem := _why_no_operator(torch):
        return f"{release}; operators are not recorded ({problem}) when tried through {way}"
    return f"{release}, through {way}"


def _why_no_operator(torch: Any) -> str | None:
    try:
        trial = profile(activities=[ProfilerActivity.CPU], children=False)
        with warnings.catch_warnings(action="ignore"), trial:
            torch.ones(1)
        if any(row.key == "aten::ones" for row in trial.key_averages()):
            return None
    except Exception as error:
        return describe(error)
    return (
        "; ".join(note.message for note in trial.trace.notes if note.code != "empty") or "none came"
    )
