"""Makes the inputs of bulk.py. They are seeded, so every run reads the same events."""

import json
import random
from pathlib import Path

TABLE_NAMES = 1_000_000
DIFF_NAMES = 200_000
RANKS = 1_000

_STEPS = 5
_LAYERS = 8


def _event(name, category, start, duration, pid=1, tid=1, **args):
    event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid}
    return event | {"ts": start, "dur": duration} | ({"args": args} if args else {})


def _write(path, events, **members):
    Path(path).write_text(json.dumps({**members, "traceEvents": list(events)}))


def _in_pairs(names, rng):
    """Each name and category once, with every second span inside the one before it."""
    for index, (name, category) in enumerate(names):
        start, is_inner = 1000 * (index // 2), index % 2
        duration = rng.uniform(1, 400) if is_inner else rng.uniform(500, 900)
        yield _event(name, category, start + is_inner, round(duration, 3))


def write_named_trace(path):
    """A program that puts the id of a request into the name of every span."""
    names = ((f"request {index}", "user_annotation") for index in range(TABLE_NAMES))
    _write(path, _in_pairs(names, random.Random(0)))


def record_named_capture(folder):
    from tickline import profile, span

    with profile(capture_dir=folder):
        for index in range(0, TABLE_NAMES, 2):
            with span(f"request {index}"), span(f"request {index + 1}"):
                pass


def write_diff_sides(folder):
    """Half of the names are functions, whose lines move. One name in twenty is on one side only."""

    def name(index, side):
        own = f"{index}.{side}" if index % 40 < 2 else index
        if index % 2:
            place = f"app/part_{index % 500}.py:{index % 900 + side}"
            return f"handle_{own} ({place})", "python_function"
        return f"request {own}", "user_annotation"

    Path(folder).mkdir()
    for side, file in enumerate(("before.json", "after.json")):
        names = (name(index, side) for index in range(DIFF_NAMES))
        _write(Path(folder, file), _in_pairs(names, random.Random(side)))


def _training_steps(rng):
    for step in range(_STEPS):
        start = 1000 * step
        yield _event(f"ProfilerStep#{step}", "user_annotation", start, 1000)
        yield _event("enumerate(DataLoader)#__next__", "user_annotation", start + 1, 50)
        for layer in range(_LAYERS + 1):
            at, link = start + 100 + 80 * layer, {"correlation": 100 * step + layer}
            operator, kernel = ("aten::mm", "gemm")
            if layer == _LAYERS:
                operator, kernel = ("c10d::allreduce_", "ncclDevKernel_AllReduce")
            yield _event(operator, "cpu_op", at, 30)
            yield _event("cudaLaunchKernel", "cuda_runtime", at + 5, 10, **link)
            yield _event(
                kernel, "kernel", at + 20, rng.randint(40, 70), 0, 7, device=0, stream=7, **link
            )
        yield _event("Optimizer.step#SGD.step", "user_annotation", start + 900, 80)


def write_small_ranks(folder):
    Path(folder).mkdir()
    for rank in range(RANKS):
        info = {"rank": rank, "world_size": RANKS}
        events = _training_steps(random.Random(rank))
        _write(Path(folder, f"rank-{rank}.json"), events, distributedInfo=info)
