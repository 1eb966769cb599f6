"""Time added to a tiny operator, and from stop to a table, beside torch.profiler."""

import contextlib
import ctypes
import statistics
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import torch

import tickline
from harness import HERE, compile_cpp, in_fresh_process, interleave
from tickline._record.sources.torch.versions import include_folders

OPERATORS = 100_000
PROFILERS = {"tickline": tickline.profiler, "torch": torch.profiler}
TARGETS = {None: 0.40, "profile_memory": 0.50, "record_shapes": 0.55}  # of torch.profiler's cost
EVERY_OPTION = ("record_shapes", "profile_memory", "with_stack", "with_flops", "with_modules")


def per_operator(profiler, operator):
    x, y = torch.ones(1), torch.ones(1)
    with profiler():
        operator(x, y)
        began = time.perf_counter_ns()
        for _ in range(OPERATORS):
            operator(x, y)
        return (time.perf_counter_ns() - began) / OPERATORS


def slowdown(profiler, operator):
    """Measured against an unprofiled run just before, since the machine's speed drifts by more than
    the cost.
    """
    plain = per_operator(contextlib.nullcontext, operator)
    return {"plain": plain, "share": per_operator(profiler, operator) / plain - 1}


@cache
def floor_library():
    root = Path(torch.__file__).parent
    linking = "-shared", "-fPIC", f"-L{root / 'lib'}", "-ltorch_cpu", "-lc10"
    headers = [f"-isystem{include}" for include in include_folders(torch)]
    with tempfile.TemporaryDirectory() as folder:
        source = HERE / "cpp" / "empty_callbacks.cpp"
        return ctypes.CDLL(compile_cpp(f"{folder}/floor.so", *headers, source, *linking))


@contextlib.contextmanager
def empty_callbacks(inputs):
    floor_library().attach(inputs)
    yield
    floor_library().detach()


def measure_added(report, replicates, option):
    # add_ allocates nothing, so memory is also shown with an operator that does. Much of that
    # cost is in torch's allocator, under either profiler.
    operators = {"x.add_(y)": torch.Tensor.add_}
    if option == "profile_memory":
        operators["x.add(y)"] = torch.Tensor.add
    for name, operator in operators.items():
        profilers = {
            side: partial(module.profile, **({option: True} if option else {}))
            for side, module in PROFILERS.items()
        }
        profilers["empty callbacks"] = partial(empty_callbacks, option == "record_shapes")
        runs = {side: partial(slowdown, profiler, operator) for side, profiler in profilers.items()}
        result = interleave(runs, 3 * replicates)
        plain = statistics.median(each["plain"] for each in result.values())
        work = f"added to {name}" + (f", {option}" if option else "")
        for side, each in result.items():
            report.figure(f"{side}: {work}", each["share"] * plain, "ns")
        ratio = result["tickline"]["share"] / result["torch"]["share"]
        if operator is torch.Tensor.add_:
            report.at_most(f"{work}, against torch.profiler", ratio, TARGETS[option])


def stop_and_table(side, options):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4)
    optimizer, batch = torch.optim.AdamW(model.parameters()), torch.randn(2, 10, 32)

    def step():
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    step()
    with PROFILERS[side].profile(**dict.fromkeys(options, True)) as profile:
        for _ in range(30):
            step()
        began = time.perf_counter()
    rows = profile.key_averages()
    rows.table(sort_by="self_cpu_time_total")
    seconds = time.perf_counter() - began
    operators = sum(row.count for row in rows if "::" in row.key)
    assert operators >= 100_000, operators
    return {"seconds": seconds, "operators": operators}


def measure_tables(report, replicates):
    for options, work, bound in (((), "", 100), (EVERY_OPTION, ", every option on", 30)):
        result = interleave(
            {side: partial(in_fresh_process, stop_and_table, side, options) for side in PROFILERS},
            replicates,
        )
        for side, figures in result.items():
            events = f"{figures['operators']:,.0f} operators{work}"
            report.figure(f"{side}: stop plus table, {events}", figures["seconds"] * 1e3, "ms")
        ratio = result["torch"]["seconds"] / result["tickline"]["seconds"]
        report.at_least(
            f"operators: stop plus table, faster than torch.profiler{work}", ratio, bound
        )
