"""What recording costs a model that is bound by the host: under a budget, and without one."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import torch

import tickline
from harness import HERE, interval_of
from host_bound_model import training_step
from torch_operators import empty_callbacks

MODEL = HERE / "host_bound_model.py"
SECONDS = 30
TURNS, STEPS_IN_TURN = 20, 10  # in each replicate of the comparison within one process
SECONDS_FOR_BYTES, SECONDS_FOR_EXACT_BYTES = 600, 30


def step_ns(seconds, *options):
    """The mean step of a fresh process, which is run by tickline if there are options."""
    runner = ["-m", "tickline", "run", *options] if options else []
    command = [sys.executable, *runner, MODEL, str(seconds)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def with_interval(report, work, ratios):
    low, high = interval_of([ratios])
    report.figure(f"{work}: 95% interval, low", 100 * low, "%")
    report.figure(f"{work}: 95% interval, high", 100 * high, "%")
    return work, statistics.median(ratios)


def measure_run(report, replicates):
    step_ns(0.1, "--")  # which compiles the bridge, if that is needed
    ratios, errors = [], []
    for turn in range(replicates):
        with tempfile.TemporaryDirectory() as folder:
            sides = {"plain": (), "run": ("--capture-dir", folder)}
            order = list(sides)[:: -1 if turn % 2 else 1]
            taken = {side: step_ns(SECONDS, *sides[side]) for side in order}
            steps = [step for step in tickline.steps(folder).steps if not step.warm_up]
        ratios.append(taken["run"] / taken["plain"])
        # The mean of another process, and not the steps from which the cost was estimated.
        corrected = statistics.mean(x.total_ns - x.overhead_ns for x in steps if x.detailed)
        errors.append(corrected / taken["plain"])
    python = "Python {}.{}".format(*sys.version_info)
    work = f"small transformer under tickline run, {python}"
    report.at_most(*with_interval(report, work, ratios), 1.04, stretch=1.02)
    work, ratio = with_interval(report, "a detailed step less our cost, over plain", errors)
    report.at_most(f"{work}: error", 100 * abs(ratio - 1), 5, "%")


def measure_every_operator(report, replicates):
    step = training_step()

    def median_step(recording):
        times = []
        with recording():
            for _ in range(1 + STEPS_IN_TURN):
                began = time.perf_counter_ns()
                step()
                times.append(time.perf_counter_ns() - began)
        return statistics.median(times[1:])

    sides = {
        "plain": nullcontext,
        "callbacks that read the clock": partial(empty_callbacks, False),
        "tickline": tickline.profile,
        "torch.profiler": torch.profiler.profile,
    }
    turns = [
        {side: median_step(sides[side]) for side in list(sides)[:: -1 if turn % 2 else 1]}
        for turn in range(TURNS * replicates)
    ]
    plain, floor, *_ = sides
    for side in list(sides)[1:]:
        ratio = statistics.median(turn[side] / turn[plain] for turn in turns)
        report.figure(f"small transformer, every operator, over plain: {side}", 100 * ratio, "%")
    ratios = [turn["tickline"] / turn[floor] for turn in turns]
    report.at_most(*with_interval(report, "every operator, over those callbacks", ratios), 1.04)


def measure_bytes(report):
    def bytes_an_hour(seconds, *options):
        with tempfile.TemporaryDirectory() as folder:
            step_ns(seconds, "--capture-dir", folder, *options)
            return sum(file.stat().st_size for file in Path(folder).iterdir()) * 3600 / seconds

    budgeted = bytes_an_hour(SECONDS_FOR_BYTES)
    exact = bytes_an_hour(SECONDS_FOR_EXACT_BYTES, "--max-overhead", "off", "--calls", "none")
    report.figure("small transformer, an hour under tickline run", budgeted / 1e6, "MB")
    report.figure("the same with every operator", exact / 1e6, "MB")
    report.at_least("small transformer: fewer bytes than with every operator", exact / budgeted, 20)
