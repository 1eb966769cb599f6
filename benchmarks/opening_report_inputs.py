"""Makes the input of opening_report.py: a training job that is past every limit of a page."""

import json
import random
from collections.abc import Iterator
from typing import Any

from tickline._report.limits import Limits

Event = dict[str, Any]

_LIMITS = Limits()
_STEPS, _STEP_US = _LIMITS.steps, 10_000
_OPERATORS_A_STEP, _CALLS_A_STEP = 20, 200
_HOST, _DEVICE, _STREAM = 100, 0, 7
_A100 = {"id": 0, "name": "NVIDIA A100-SXM4-80GB", "numSms": 108, "totalGlobalMem": 84_990_623_744}


def write_job(path: str) -> None:
    chance = random.Random(0)
    events = [event for step in range(_STEPS) for event in _step(step, chance)]
    with open(path, "w") as file:
        json.dump({"deviceProperties": [_A100], "traceEvents": events}, file)


def _step(step: int, chance: random.Random) -> Iterator[Event]:
    start = step * _STEP_US
    yield _span("user_annotation", f"ProfilerStep#{step}", start, _STEP_US)
    for at in range(_OPERATORS_A_STEP):
        number = step * _OPERATORS_A_STEP + at
        yield from _operator(number, start + at * _STEP_US // _OPERATORS_A_STEP, chance)
    for at in range(_CALLS_A_STEP):
        thread = _HOST + 1 + (step * _CALLS_A_STEP + at) % (_LIMITS.tracks + 10)
        began = start + chance.uniform(0, _STEP_US / 2)
        yield _span("python_function", _long_name(chance), began, chance.uniform(5, 90), thread)


def _operator(number: int, start: float, chance: random.Random) -> Iterator[Event]:
    """A module that allocates, multiplies or copies on the device, and waits for the result."""
    side = 64 * chance.randrange(1, 64)
    inputs = {"Input Dims": [[side, side]] * 2, "Input type": ["float"] * 2}
    yield _span("python_function", f"nn.Module: Layer{number % 500}_0", start, 450)
    yield _span("cpu_op", "aten::mm", start + 1, 40, **inputs)
    yield _span("cuda_runtime", "cudaLaunchKernel", start + 2, 10, correlation=number + 1)
    yield _span("cuda_runtime", "cudaDeviceSynchronize", start + 50, 380)
    linked = {"device": _DEVICE, "stream": _STREAM, "correlation": number + 1}
    if number % 3:
        task = _span("kernel", _long_name(chance), start + 60, 360, **linked)
    else:
        copy = "Memcpy HtoD (Pinned -> Device)"
        task = _span("gpu_memcpy", copy, start + 60, 360, bytes=side * side, **linked)
    yield task | {"pid": _DEVICE, "tid": _STREAM}
    place = {"pid": _HOST, "tid": _HOST}
    for offset, size in ((5, side * side), (440, -side * side)):
        block = {"Bytes": size, "Addr": 1, "Device Type": 1, "Device Id": _DEVICE}
        yield {"ph": "i", "name": "[memory]", "ts": start + offset, "args": block, **place}
    yield {"ph": "i", "name": "tick", "ts": start + 460, **place}
    yield {"ph": "C", "name": "loss", "ts": start, "args": {"value": chance.random()}, **place}


def _span(
    category: str, name: str, start: float, length: float, thread: int = _HOST, **args: Any
) -> Event:
    times = {"ts": round(start, 3), "dur": round(length, 3)}
    place = {"pid": _HOST, "tid": thread}
    return {"ph": "X", "cat": category, "name": name, "args": args, **times, **place}


def _long_name(chance: random.Random) -> str:
    return f"void kernel_{chance.randrange(2 * _LIMITS.names)}<{'at::native::Functor, ' * 20}>"
