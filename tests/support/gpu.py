"""Running programs on a real GPU, each in a process of its own: torch never lets go of CUPTI."""

import importlib.util
import json
import os
import subprocess
import sys
import time
from collections import Counter

import pytest

import tickline
from support.recording import write_script
from tickline._record.sources.cuda.library import has_driver

# `make test-gpu` sets this. A missing GPU then fails each test, where it would otherwise skip it.
_DEADLINE = float(os.environ.get("TICKLINE_TEST_GPU_DEADLINE", 0))
_LONGEST_S = 90

NEEDS_GPU = [
    pytest.mark.gpu,
    pytest.mark.skipif(
        not (_DEADLINE or (has_driver() and importlib.util.find_spec("torch"))),
        reason="needs a GPU, and torch built for it",
    ),
]


def run_on_gpu(folder, source, *launcher, env=None):
    """Returns what it printed. That stays in the folder too, with its errors and its files."""
    assert has_driver(), "there is no NVIDIA driver"
    limit = min(_LONGEST_S, _DEADLINE - time.time()) if _DEADLINE else _LONGEST_S
    assert limit > 0, "the time for the GPU tests has run out"
    command = [sys.executable, "-X", "faulthandler", *launcher, write_script(folder, source)]
    with open(folder / "stdout.txt", "w") as out, open(folder / "stderr.txt", "w") as errors:
        options = {"cwd": folder, "env": os.environ | (env or {}), "timeout": limit}
        status = subprocess.run(command, stdout=out, stderr=errors, **options).returncode
    assert status == 0, (folder / "stderr.txt").read_text()
    return (folder / "stdout.txt").read_text()


def events_of(path, *categories):
    events = json.loads(path.read_text())["traceEvents"]
    return sorted((e for e in events if e.get("cat") in categories), key=lambda e: e["ts"])


def device_work(path):
    return Counter(
        (event["name"], event["args"].get("bytes"), str(event["args"].get("grid")))
        for event in events_of(path, "kernel", "gpu_memcpy", "gpu_memset")
    )


def kernels_named(path, part):
    return [event for event in events_of(path, "kernel") if part in event["name"]]


def device_time(path):
    """For each name on the host, the device time that is charged to it."""
    rows = tickline.summarize(tickline.load(path)).to_dict()["rows"]
    return Counter({row["name"]: row["device_ns"] for row in rows if row["side"] != "device"})


def cuda_notes(path):
    return [note.code for note in tickline.load(path).notes if note.code.startswith("cuda_")]
