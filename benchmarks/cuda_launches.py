"""What recording adds to a kernel launch, and the wait for a table, beside torch.profiler."""

import importlib
import sys
import time
from functools import partial

from harness import in_fresh_process, interleave

LAUNCHES = 50_000
PROFILERS = {"tickline": "tickline.profiler", "torch.profiler": "torch.profiler"}


def measure(report, replicates):
    if problem := in_fresh_process(why_not):
        sys.exit(f"the CUDA benchmark needs an NVIDIA GPU and torch built for it: {problem}")
    # Each runs in its own process, since torch.profiler never releases CUPTI.
    runs = {name: partial(in_fresh_process, run, module) for name, module in PROFILERS.items()}
    results = interleave(runs, replicates)
    for name, result in results.items():
        report.figure(f"Added to a CUDA launch, {name}", result["added_ns"], "ns")
        report.figure(f"Left on a launch after stop, {name}", result["left_ns"], "ns")
        report.figure(f"Stop and table of {LAUNCHES:,} launches, {name}", result["table_ms"], "ms")
    ours, theirs = results.values()
    added = ours["added_ns"] / theirs["added_ns"]
    report.at_most("Time added to a launch, over torch.profiler's", added, 0.7)
    faster = theirs["table_ms"] / ours["table_ms"]
    report.at_least("Stop and table, faster than torch.profiler", faster, 50)


def why_not():
    try:
        import torch
    except ImportError:
        return "torch is not installed"
    if not (torch.version.cuda and torch.cuda.is_available()):
        return f"torch {torch.__version__} finds no CUDA device"
    return None


def run(module):
    import torch

    profiler = importlib.import_module(module)
    activities = [profiler.ProfilerActivity.CPU, profiler.ProfilerActivity.CUDA]
    tensor = torch.ones(16, device="cuda")

    def launch(count):
        started = time.perf_counter_ns()
        for _ in range(count):
            tensor.add_(1)
        torch.cuda.synchronize()
        return (time.perf_counter_ns() - started) / count

    launch(LAUNCHES)
    plain_ns = launch(LAUNCHES)  # before CUPTI is loaded, whose presence is part of the cost
    with profiler.profile(activities=activities) as warm_up:
        launch(100)
    warm_up.key_averages().table()

    with profiler.profile(activities=activities) as profile:
        profiled_ns = launch(LAUNCHES)
        stopping = time.perf_counter_ns()
    rows = profile.key_averages()
    rows.table(sort_by="self_cuda_time_total")
    table_ms = (time.perf_counter_ns() - stopping) / 1e6

    # A profiler that misses kernels would look fast.
    kernels = sum(row.count for row in rows if "elementwise_kernel" in row.key)
    if kernels != LAUNCHES:
        sys.exit(f"{module} recorded {kernels:,} of {LAUNCHES:,} kernels")
    left_ns = launch(LAUNCHES) - plain_ns
    return {"added_ns": profiled_ns - plain_ns, "left_ns": left_ns, "table_ms": table_ms}
